"""XNNPACK turns a 1-D convolution into a 2-D one, and crashes on some as it does.

It reshapes the weight in place, so no second convolution of the delegate call may have it. It also
reshapes the input, which may then have only one dynamic size.
"""

from collections.abc import Mapping, Sequence

from edgelint_passes.analysis.weights import is_stored, one_dimensional_convolutions_by
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.op import Op
from edgelint_passes.rewrite.edits import Edit, Precompute, Redirect
from edgelint_passes.targets.outcomes import Cause, Failure, Outcome
from edgelint_passes.targets.target import Veto


def has_two_dynamic_sizes(node: Node) -> bool:
    shape = node.input.shape if node.op is Op.CONVOLUTION else ()
    return len(shape) == 3 and sum(not isinstance(size, int) for size in shape) > 1


def failure(node: Node, calls: Mapping[Node, int]) -> Failure | None:
    weight = node.args["weight"]
    if node not in calls or len(weight.shape) != 3:
        return None
    if has_two_dynamic_sizes(node):
        reason = "XNNPACK crashes on a 1-D convolution whose input has two dynamic sizes"
        advice = "export with a fixed batch size"
        return Failure(Outcome.FAILS_TO_LOWER, Cause.BACKEND, reason, advice, (1, 6))
    sharing = one_dimensional_convolutions_by(weight) if is_stored(weight) else []
    if not any(calls.get(n) == calls[node] and n.position < node.position for n in sharing):
        return None
    reason = f"XNNPACK crashes on a second 1-D convolution with the weight {weight.state_name}"
    advice = "give each call a layer of its own, with copy.deepcopy, or use Conv2d"
    return Failure(Outcome.FAILS_TO_LOWER, Cause.BACKEND, reason, advice)


def veto(edits: Sequence[Edit]) -> Veto | None:
    """A convolution goes into the delegate once its weight and its bias are stored."""
    for edit in (each for each in edits if isinstance(each, Redirect | Precompute)):
        old, weight = edit[0], _stored_form(edit.new) if isinstance(edit, Redirect) else None
        if (weight or isinstance(edit, Precompute)) and any(map(has_two_dynamic_sizes, old.users)):
            return Veto("XNNPACK takes no 1-D convolution with two dynamic sizes")
        moved = one_dimensional_convolutions_by(old)
        if weight and moved and len({*moved, *one_dimensional_convolutions_by(weight)}) > 1:
            return Veto("XNNPACK would crash on two 1-D convolutions with one weight")
    return None


def _stored_form(value: Value) -> Value | None:
    dequantize = value.made_by(Op.DEQUANTIZE)
    source = dequantize.input if dequantize else value
    return source if is_stored(source) else None
