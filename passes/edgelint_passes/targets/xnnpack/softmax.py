"""XNNPACK's softmax of a tensor that it keeps channels-last.

Convolutions and pools give channels-last results, which stay so inside a delegate call until a view
or a product needs the usual order. The softmax does not ask for it. It normalizes what is last in
memory, so `conv(x).softmax(-1)` runs along the channels, and a permute between them does not help.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

from edgelint_passes.analysis.weights import PRODUCTS
from edgelint_passes.editing.edits import Edit, Insert, Precompute, Redirect, Remove, SetArgument
from edgelint_passes.ir import RESHAPES, Node, Op, Program, Value
from edgelint_passes.lowering.outcomes import Cause, Failure, Outcome

_ATTENTION = Op.SCALED_DOT_PRODUCT_ATTENTION
_MAKE_CHANNELS_LAST = frozenset(
    (Op.CONVOLUTION, Op.BATCH_NORM, Op.PRELU, Op.UPSAMPLE_BILINEAR2D, Op.MEAN, Op.MAX)
).union((Op.MAX_POOL, Op.AVG_POOL2D, Op.ADAPTIVE_AVG_POOL2D))
_RESET_THE_LAYOUT = RESHAPES | PRODUCTS | {_ATTENTION}
# Others may too. These are sure to, unless an operand is a number or has fewer dimensions.
_KEEP_THE_LAYOUT = frozenset(
    """
    abs add cat clamp clone dequantize div dropout exp gelu hardtanh leaky_relu maximum
    minimum mul neg pad permute quantize relu relu6 sigmoid silu slice softmax sub tanh
    """.split()  # noqa: SIM905
)


def channels_last_origin(value: Value, calls: Mapping[Node, int]) -> Node | None:
    """The node that surely makes the value channels-last inside its delegate call."""
    call = calls.get(value.producer) if value.producer else None

    def sources(result: Value) -> Sequence[Value]:
        maker = result.producer
        is_sure = maker and _keeps_the_layout(maker) and calls.get(maker) == call
        return maker.inputs if maker and is_sure else ()

    makers = (source.producer for source in _reached([] if call is None else [value], sources))
    origins = (maker for maker in makers if maker and maker.op in _MAKE_CHANNELS_LAST)
    return next((origin for origin in origins if calls.get(origin) == call), None)


def softmax_of_channels_last(node: Node, calls: Mapping[Node, int]) -> Failure | None:
    """The failure of a softmax whose scores are channels-last in its delegate call."""
    scores = _normalized_by(node)
    is_together = scores and scores.producer and calls.get(scores.producer) == calls[node]
    origin = channels_last_origin(scores, calls) if scores and is_together else None
    if origin is None:
        return None
    reason = (
        f"XNNPACK keeps the result of {origin.operator.title} channels-last, "
        "and this softmax then runs along the wrong dimension"
    )
    advice = "merge the leading dimensions for it: x.flatten(0, -2).softmax(-1).view_as(x)"
    if getattr(node, "origin", node).op is _ATTENTION:
        advice = "reshape the mask to three dimensions and back"
    return Failure(Outcome.WRONG_RESULTS, Cause.BACKEND, reason, advice)


class SoftmaxesAtRisk:
    """The softmaxes that a fix could bring into one call with a channels-last tensor."""

    def __init__(self, program: Program) -> None:
        nodes = program.nodes
        self._callers = {v: node for node in nodes for g in node.subgraphs for v in g.inputs}
        normalized = {node: scores for node in nodes if (scores := _normalized_by(node))}
        self._feeding = set(_reached(normalized.values(), self._sources))
        has_origin = any(map(_starts_channels_last, self._feeding))
        candidates = normalized.items() if has_origin else ()
        self._at_risk = {node: x for node, x in candidates if self._may_be_channels_last(x)}
        # A second reader can be all that keeps two calls apart, and any fix may move that one.
        on_the_way = _reached(self._at_risk.values(), self._sources)
        self._is_fragile = any(value.producer and value.readers[1:] for value in on_the_way)

    def grows_by(self, edits: Sequence[Edit]) -> bool:
        removed = {edit.node for edit in edits if type(edit) is Remove}
        if self._is_fragile and removed.isdisjoint(self._at_risk):
            return True
        fed = [value for edit in edits for value in self._newly_feeding(edit)]
        self._feeding.update(_reached(fed, self._sources))
        return any(map(self._may_be_channels_last, fed))

    def _newly_feeding(self, edit: Edit) -> Iterable[Value]:
        match edit:
            case Redirect(old, new) if old in self._feeding:
                return [new]
            case Insert(node, _):
                return filter(None, [_normalized_by(node)])
            case SetArgument(node, _, argument) if self._feeding.intersection(node.outputs):
                return [node.output, argument] if type(argument) is Value else [node.output]
            case Precompute(value):
                return [v for reader in value.readers for v in reader.outputs if v in self._feeding]
        return ()

    def _may_be_channels_last(self, value: Value) -> bool:
        return any(map(_starts_channels_last, _reached([value], self._sources)))

    def _sources(self, value: Value) -> Sequence[Value]:
        """The values whose layout it may have."""
        node = value.producer
        if node is None:
            return self._callers[value].inputs if value in self._callers else ()
        if node.subgraphs:
            return [value for graph in node.subgraphs for value in graph.output.inputs]
        return () if node.op in _RESET_THE_LAYOUT or node.op in _MAKE_CHANNELS_LAST else node.inputs


def _normalized_by(node: Node) -> Value | None:
    """The tensor of four dimensions whose layout decides what the node's softmax does."""
    scores: Value | None
    if node.op is Op.SOFTMAX and node.args["dim"] in (-1, 3):
        scores = node.input
    else:
        scores = node.args["attn_mask"] if node.op is _ATTENTION else None
    if scores is None or len(scores.shape) != 4 or not scores.dtype.is_float:
        return None
    return scores if (scores.shape[1], scores.shape[3]) != (1, 1) else None


def _starts_channels_last(value: Value) -> bool:
    if value.producer:
        return value.producer.op in _MAKE_CHANNELS_LAST
    return value.type.is_channels_last and not value.type.is_contiguous


def _keeps_the_layout(node: Node) -> bool:
    has_a_number = "other" in node.args and type(node.args["other"]) is not Value
    is_named = node.operator.name.removesuffix("_") in _KEEP_THE_LAYOUT
    return is_named and not has_a_number and all(len(value.shape) == 4 for value in node.inputs)


def _reached(starts: Iterable[Value], sources: Callable[[Value], Sequence[Value]]) -> list[Value]:
    """The values reachable through `sources`, among 4-D ones: only those can be channels-last."""
    found = [value for value in dict.fromkeys(starts) if len(value.shape) == 4]
    seen = set(found)
    for value in found:
        new = [source for source in sources(value) if source not in seen and len(source.shape) == 4]
        seen.update(new)
        found += dict.fromkeys(new)
    return found
