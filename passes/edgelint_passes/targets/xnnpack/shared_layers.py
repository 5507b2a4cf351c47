"""Two layers in one delegate call that share a tensor, which XNNPACK changes for the first.

It reshapes the weight of a 1-D convolution in place, and turns the bias of a quantized layer into
integers. Such a model works only while something on the CPU keeps the two calls apart.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise

from edgelint_passes.analysis import weights
from edgelint_passes.analysis.weights import is_stored, is_weight, layers_that_cannot_share
from edgelint_passes.editing.edits import Edit, Precompute, Redirect
from edgelint_passes.ir import Dialect, Node, Op, Program, Value
from edgelint_passes.lowering.outcomes import Failure, Outcome, crash

_ADVICE = "give each call a layer of its own, with copy.deepcopy"
_ALWAYS_SPLIT = ("layer_norm", "native_layer_norm", "group_norm", "native_group_norm", "rms_norm")
_NEVER_SPLIT = (Op.CLONE, Op.DROPOUT, Op.PERMUTE, Op.VIEW)


def shared_by_two_layers(node: Node, calls: Mapping[Node, int]) -> Failure | None:
    """The failure of a convolution that shares a tensor with an earlier one in its call."""
    _, weight, bias = weights.operands_of(node)

    def earlier(shared: Value | None) -> list[Node]:
        users = layers_that_cannot_share(shared) if shared and is_stored(shared) else []
        return [n for n in users if calls.get(n) == calls[node] and n.position < node.position]

    if node not in calls or weight.made_by(Op.DEQUANTIZE):
        return None
    if earlier(weight):
        reason = f"XNNPACK crashes on a second 1-D convolution with the weight {weight.state_name}"
        return crash(reason, _ADVICE)
    if bias and any(map(_is_statically_quantized, earlier(bias))):
        reason = f"it is not quantized, and XNNPACK quantizes {bias.state_name} for an earlier call"
        failure = crash(reason, f"{_ADVICE}, before you quantize")
        return failure._replace(outcome=Outcome.FAILS_TO_LOAD)
    return None


def _is_statically_quantized(layer: Node) -> bool:
    source, weight, _ = weights.operands_of(layer)
    dequant = source.made_by(Op.DEQUANTIZE)
    is_static = dequant and dequant.operator.full_name.endswith("per_tensor.default")
    return bool(is_static and weight.made_by(Op.DEQUANTIZE))


class Separators:
    """The nodes that may be all that keeps two such layers apart."""

    def __init__(self, program: Program) -> None:
        self._nodes: set[Node] = set()
        for value in program.state:
            layers = layers_that_cannot_share(value)
            if not layers[1:] or (len(value.shape) == 1 and not _may_be_quantized(program)):
                continue
            for first, second in pairwise(sorted(layers, key=lambda node: node.position)):
                between = _between(first, second)
                if not between and len(value.shape) == 3:  # what follows decides their calls
                    between = _reached([first, second], _users)
                if not any(node.operator.name in _ALWAYS_SPLIT for node in between):
                    self._nodes |= between

    def are_lost_by(self, edits: Sequence[Edit]) -> bool:
        for edit in edits:
            match edit:
                case Redirect(old, new) if _comes_to_share(old, new) or self._splits(old.producer):
                    return True
                case Redirect(old, new) if is_weight(new) and any(map(self._splits, old.users)):
                    return True  # a layer with a stored weight and bias joins the delegate
                case Precompute(value) if any(map(self._splits, value.users)):
                    return True
        return False

    def _splits(self, node: Node | None) -> bool:
        if node is None or node not in self._nodes or node.op in _NEVER_SPLIT:
            return False
        return node.op is not Op.CAST or node.input.dtype is not node.output.dtype


def _may_be_quantized(program: Program) -> bool:
    return program.dialect is not Dialect.EDGE or any(n.op is Op.DEQUANTIZE for n in program.graph)


def _between(first: Node, second: Node) -> set[Node]:
    end = second.position
    later = _reached([first], lambda node: (user for user in _users(node) if user.position <= end))
    ends = [second] if second in later else []
    found = _reached(ends, lambda n: (v.producer for v in n.inputs if v.producer in later))
    return found - {first, second} or found


def _comes_to_share(old: Value, new: Value) -> bool:
    dequantize = new.made_by(Op.DEQUANTIZE)
    source = dequantize.input if dequantize else new
    moved = layers_that_cannot_share(old) if is_stored(source) else []
    return bool(moved) and len({*moved, *layers_that_cannot_share(source)}) > 1


def _users(node: Node) -> Iterable[Node]:
    return (user for value in node.outputs for user in value.users)


def _reached(starts: list[Node], step: Callable[[Node], Iterable[Node | None]]) -> set[Node]:
    found, pending = set(starts), list(starts)
    while pending:
        new = set(filter(None, step(pending.pop()))) - found
        found |= new
        pending += new
    return found
