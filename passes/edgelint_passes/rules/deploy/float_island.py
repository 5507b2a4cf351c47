from collections.abc import Iterator

from edgelint_passes.analysis.quantization import ARM_MARK, is_marked_as_quantized
from edgelint_passes.ir import MOVES, Node, Op, Value
from edgelint_passes.ir.operators import VENDOR_NAMESPACES
from edgelint_passes.rules.rule import Context, Match, Rule, Variant
from edgelint_passes.targets.costs import Pattern

_COMPUTES_NOTHING = MOVES.union(
    (Op.QUANTIZE, Op.DEQUANTIZE, Op.ELIDED_VIEW, Op.DELEGATE, Op.ASSERT_METADATA, Op.DROPOUT)
)
_MAY_BE_REPORTED = (Op.CONVOLUTION, Op.RELU, Op.RELU6, Op.HARDTANH)  # by another rule already
_FUSED_INTO_ITS_INPUT = (Op.RELU, Op.RELU6, Op.HARDTANH, Op.CLAMP, Op.BATCH_NORM)


class FloatIsland(Rule):
    """A float operator between the quantized parts of a model, on a target that has only integers.

    The delegate ends before it and starts again after it, and it needs a float kernel on the
    microcontroller.

    It is an operator that the target has no integer form of, or that the quantizer left out: one
    without the mark of Arm's quantizers or, in a file without marks, one whose result is not
    quantized. In a lowered model it is any float kernel between a dequantize and a quantize.
    """

    name = "float-island"
    usual = Variant(Pattern.FLOAT_OPERATOR, only_where_stated=True)
    advice = (
        "write it with operators that the target's quantizer annotates, or move it out of the model"
    )

    def check_program(self, graph: Context) -> Iterator[Match]:
        nodes = list(graph)
        is_marked = any(ARM_MARK in str(node.meta.get("custom")) for node in nodes)
        for node in _between_conversions(nodes, graph):
            is_reported = node.op in _MAY_BE_REPORTED and node in graph.reported
            if node.op in _COMPUTES_NOTHING or is_reported:
                continue
            is_left_out = not is_marked_as_quantized(node) if is_marked else _feeds_floats(node)
            is_left_out |= bool(graph.target.why_not_quantized(node))
            if graph.program.is_lowered or is_left_out or _stays_a_float_kernel(node, graph):
                title = node.operator.title
                message = f"{title} computes {node.output.type} amid quantized operators"
                cause, advice = _cause(node, graph)
                message += f", as {cause}" if cause else ""
                yield self.match(node, message, advice=advice)


def _cause(node: Node, graph: Context) -> tuple[str | None, str | None]:
    if node.op is Op.BATCH_NORM and not node.input.made_by(Op.CONVOLUTION):
        advice = "put it right after its convolution, or make it a depthwise Conv2d of size 1"
        return "only a batch norm that follows a convolution is folded into it", advice
    return graph.target.why_not_quantized(node) or (None, None)


def _between_conversions(nodes: list[Node], graph: Context) -> list[Node]:
    after: set[Value] = set()
    for node in nodes:
        starts = node.op is Op.DEQUANTIZE and node.input not in graph.constants
        if starts or any(value in after for value in node.inputs):
            after.update(value for value in node.outputs if value.dtype.is_float)
    before: set[Value] = set()
    for node in reversed(nodes):
        if node.op in (Op.QUANTIZE, Op.DELEGATE) or any(value in before for value in node.outputs):
            before.update(value for value in node.inputs if value in after)
    return [node for node in nodes if node.outputs and node.output in before]


def _stays_a_float_kernel(node: Node, graph: Context) -> bool:
    operators = (n.operator for n in graph.forecast.on_cpu(node) if n.output.dtype.is_float)
    return any(x.op not in MOVES and x.namespace not in VENDOR_NAMESPACES for x in operators)


def _feeds_floats(node: Node) -> bool:
    """Whether its result reaches a float operator, with no quantize node in between."""
    origin, pending = node.meta.get("torch_fn"), node.output.readers
    for reader in pending:
        # The nodes of one decomposed operator, or a layer and its activation, are quantized as one.
        is_same_call = origin and reader.meta.get("torch_fn") == origin
        is_fused = reader.operator.functional_op in _FUSED_INTO_ITS_INPUT
        if reader.op in MOVES and len(pending) < 64:
            pending += reader.output.readers
        elif not (is_same_call or reader.op in _COMPUTES_NOTHING or is_fused):
            return True
    return False
