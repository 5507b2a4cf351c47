"""Whether a runtime check can fail."""

from typing import Any

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.ir import Node, Op, Size, Value, sizes
from edgelint_passes.ir.layouts import STRIDED

_MAX_DEPTH = 8


def metadata_holds(node: Node, graph: AnalysedGraph) -> bool:
    recorded, asked = node.input.type, node.args
    is_fixed = "reshapes" not in graph.aliasing[node.input].marks and recorded.is_static
    expected = {
        "size": list(recorded.shape) if is_fixed else None,
        "stride": list(recorded.strides) if is_fixed else None,
        "dtype": recorded.dtype,
        "device": recorded.device,
        "layout": STRIDED if recorded.strided else None,
    }
    return all(asked[name] is None or asked[name] == fact for name, fact in expected.items())


def always_holds(node: Node, graph: AnalysedGraph) -> bool:
    """Whether an `_assert_scalar`, `_assert_async` or `sym_constrain_range` always passes."""
    subject = next(iter(node.args.values()))
    if node.operator.title == "_assert_async":
        bounds = graph.range_of(subject)
        return subject.type.numel == 1 and not bounds.nan and (bounds.low > 0 or bounds.high < 0)
    if node.operator.title != "_assert_scalar":
        size = _input_size(subject, graph)
        low, high = sizes.UNBOUNDED if size is None else sizes.bounds(size)
        floor, ceiling = node.args["min"] or 0, node.args["max"]
        return bool(low >= floor and (ceiling is None or high <= ceiling))
    comparison = subject.producer if isinstance(subject, Value) else None
    if comparison is None or len(comparison.args) != 2:
        return subject is True
    left, right = (_input_size(operand, graph) for operand in comparison.args.values())
    if left is None or right is None:
        return False
    low, high = sizes.bounds(left - right)
    return {
        Op.SCALAR_EQ: low == high == 0,
        Op.SCALAR_NE: low > 0 or high < 0,
        Op.SCALAR_LT: high < 0,
        Op.SCALAR_LE: high <= 0,
        Op.SCALAR_GT: low > 0,
        Op.SCALAR_GE: low >= 0,
    }.get(comparison.op, False)


def _input_size(operand: Any, graph: AnalysedGraph, depth: int = 0) -> Size | None:
    """The operand's value, if it follows from the inputs' shapes alone.

    The recorded range of a data-dependent size is no proof: it comes from these very checks.
    """
    if isinstance(operand, int):
        return operand
    node = operand.producer if isinstance(operand, Value) else None
    if node is None or depth > _MAX_DEPTH or not graph.is_outermost:
        return None
    if node.op is Op.SYM_SIZE:
        return node.output.size if node.input.producer is None else None
    if not node.operator.name.startswith("scalar_"):
        return None
    operands = (_input_size(argument, graph, depth + 1) for argument in node.args.values())
    return None if None in operands else node.output.size
