"""Whether a runtime check can fail."""

from typing import Any

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.ir import Node, Op, Size, Value, sizes
from edgelint_passes.ir.layouts import STRIDED

_MAX_DEPTH = 8


def metadata_holds(node: Node, graph: AnalysedGraph) -> bool:
    recorded, asked = node.input.type, node.args
    expected = {
        "size": list(recorded.shape) if recorded.is_static else None,
        "stride": list(recorded.strides) if recorded.is_static else None,
        "dtype": recorded.dtype,
        "device": recorded.device,
        "layout": STRIDED if recorded.strided else None,
    }
    is_never_written = "reshapes" not in graph.aliasing[node.input].marks
    return all(
        asked[name] is None
        or (asked[name] == fact and (is_never_written or name not in ("size", "stride")))
        for name, fact in expected.items()
    )


def always_holds(node: Node, graph: AnalysedGraph) -> bool:
    """For `_assert_scalar` and its kin."""
    subject = next(iter(node.args.values()))
    if node.operator.title == "_assert_async":
        found = graph.range_of(subject)
        return subject.type.numel == 1 and not found.nan and (found.low > 0 or found.high < 0)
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
    """Its value, if it follows from the inputs' shapes alone.

    The recorded range of a data-dependent size is no proof: it comes from these very checks.
    """
    if isinstance(operand, int):
        return operand
    node = operand.producer if isinstance(operand, Value) else None
    if node is None or depth > _MAX_DEPTH or not graph.is_outermost:
        return None
    if node.op is Op.SYM_SIZE:
        return node.output.size if node.input.producer is None else None
    known = node.operator.name.startswith("scalar_") and all(
        _input_size(argument, graph, depth + 1) is not None for argument in node.args.values()
    )
    return node.output.size if known else None
