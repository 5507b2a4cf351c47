from collections.abc import Iterator

from edgelint_passes.analysis.quantization import ARM_MARK
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.op import MOVES, Op
from edgelint_passes.ir.operators import VENDOR_NAMESPACES
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.match import Match, Variant
from edgelint_passes.rules.rule import Rule
from edgelint_passes.targets.costs import Pattern

_COMPUTES_NOTHING = MOVES | {
    Op.QUANTIZE,
    Op.DEQUANTIZE,
    Op.ELIDED_VIEW,
    Op.DELEGATE,
    Op.ASSERT_METADATA,
    Op.DROPOUT,
}
_FUSED_INTO_ITS_INPUT = (Op.RELU, Op.RELU6, Op.HARDTANH, Op.CLAMP, Op.BATCH_NORM)


class FloatIsland(Rule):
    """A float operator between the quantized parts of a model, on a target that has only integers.

    The delegate ends before it and starts again after it, and it needs a float kernel on the
    microcontroller.

    Where a file carries Arm's quantizer marks, it is an operator without one. Otherwise it is one
    whose result goes to another operator without being quantized, or that the target has no integer
    form of. In a lowered model it is any float kernel between a dequantize and a quantize.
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
            if node.op in _COMPUTES_NOTHING:
                continue
            if graph.program.is_lowered or (
                not _has_mark(node)
                if is_marked
                else _feeds_floats(node) or _stays_a_float_kernel(node, graph)
            ):
                yield self.match(
                    node,
                    f"{node.operator.title} computes {node.output.type} amid quantized operators",
                )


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
    plan = graph.forecast.plans.get(node)
    kernels = (part.operator for part in (plan.on_cpu if plan and not plan.is_unsure else ()))
    return any(each.op not in MOVES and each.namespace not in VENDOR_NAMESPACES for each in kernels)


def _has_mark(node: Node) -> bool:
    marks = str(node.meta.get("custom"))
    return (
        ARM_MARK in marks and "false" not in marks.partition(ARM_MARK)[2].partition("}")[0].lower()
    )


def _feeds_floats(node: Node) -> bool:
    """The parts of one decomposed operator, or a layer and its activation, are quantized as one."""
    origin, pending = node.meta.get("torch_fn"), node.output.readers
    for reader in pending:
        is_same_call = origin and reader.meta.get("torch_fn") == origin
        if reader.op in MOVES and len(pending) < 64:
            pending += reader.output.readers
        elif not (
            is_same_call
            or reader.op in _COMPUTES_NOTHING
            or reader.operator.functional_op in _FUSED_INTO_ITS_INPUT
        ):
            return True
    return False
