"""The smallest tensor that a mask is a broadcast, a copy or an additive form of."""

import math

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.analysis.ranges import Range
from edgelint_passes.ir import BOOL, Node, Op, Value

_ALWAYS, _ZERO, _BLOCKED = Range(1, 1), Range(0, 0), Range(-math.inf, -math.inf)


def source_mask_of(mask: Value, graph: AnalysedGraph) -> Value:
    """The tensor that a mask is made from. If boolean, it is true where an additive mask is 0."""
    while (node := mask.producer) and not mask.must_stay and graph.can_read_later(mask, node):
        inner = _inner(node, graph)
        if inner is None or not graph.can_read_later(inner, node):
            break
        mask = inner
    return mask


def hides_nothing(mask: Value, graph: AnalysedGraph) -> bool:
    return graph.range_as_stored(mask) == (_ALWAYS if mask.dtype is BOOL else _ZERO)


def _inner(node: Node, graph: AnalysedGraph) -> Value | None:
    if node.op in (Op.EXPAND, Op.CLONE, Op.ALIAS, Op.CAST):
        return node.input if node.input.dtype is node.output.dtype else None
    if node.op is Op.WHERE and len(node.args) == 3:
        _, *choices = node.args.values()
        return node.input if list(map(graph.range_of, choices)) == [_ZERO, _BLOCKED] else None
    is_both = node.op in (Op.AND, Op.BITWISE_AND, Op.LOGICAL_AND) and len(node.inputs) == 2
    if is_both and all(value.dtype is BOOL for value in node.inputs):
        for first, second in (node.inputs, node.inputs[::-1]):
            if graph.range_of(first) == _ALWAYS:
                return second
    return None
