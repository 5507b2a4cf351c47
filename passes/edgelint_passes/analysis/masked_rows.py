"""Whether attention can mask a whole row.

A row is open if its first column is, which holds with no mask, a finite one and a causal one.
"""

import math
from typing import Any

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.analysis.ranges import Range, before_wrapping, of_numbers, of_type
from edgelint_passes.ir import BOOL, RESHAPES, Node, Op, Value

_PRODUCTS = (Op.BMM, Op.MM, Op.MATMUL)
LARGEST_SCORE = 2.0**80  # stands for any product that does not overflow
_ELEMENTWISE = frozenset((Op.AND, Op.OR, Op.BITWISE_AND, Op.BITWISE_NOT, Op.BITWISE_OR)).union(
    (Op.LOGICAL_AND, Op.LOGICAL_NOT, Op.LOGICAL_OR),
    (Op.ADD, Op.MUL, Op.NEG, Op.RSUB, Op.SUB, Op.CLAMP, Op.MASKED_FILL, Op.WHERE),
    (Op.GE, Op.GT, Op.LE, Op.LT),
    (Op.ALIAS, Op.CAST, Op.CLONE, Op.DETACH, Op.EXPAND, Op.REPEAT),
)
_MAX_DEPTH = 48


def leaves_every_row_open(mask: Value, graph: AnalysedGraph) -> bool:
    """Whether an additive mask, or a boolean one that is true to attend, hides no whole row."""
    column = _FirstColumn(graph, None)(mask)
    return column.low > 0 if mask.dtype is BOOL else column.low > -math.inf


def have_no_closed_row(scores: Value, graph: AnalysedGraph) -> bool:
    """Whether no row of masked scores is all -inf. The query-key product is taken as finite."""
    product = scores
    while (step := product.producer) and step.op in (Op.ADD, Op.CAST, *RESHAPES, Op.ELIDED_VIEW):
        product = step.input
    is_a_product = step and step.op in _PRODUCTS and product.dtype.is_float
    return _FirstColumn(graph, product if is_a_product else None)(scores).low > -math.inf


class _FirstColumn:
    def __init__(self, graph: AnalysedGraph, product: Value | None) -> None:
        self._graph, self._product, self._depth = graph, product, 0
        self._known: dict[Value, Range] = {}

    def __call__(self, argument: Any) -> Range:
        if not isinstance(argument, Value) or not argument.shape or self._depth > _MAX_DEPTH:
            return self._graph.range_as_stored(argument)
        if argument not in self._known:
            self._depth += 1
            column = self._of(argument.recipe or argument)
            self._depth -= 1
            if not column or not (argument.dtype.is_float or column.fits(argument.dtype)):
                column = self._graph.range_as_stored(argument)
            self._known[argument] = column
        return self._known[argument]

    def _of(self, value: Value) -> Range | None:
        node, width = value.producer, value.shape[-1]
        if node is None:
            if value.is_loadable or value not in self._graph.constants or type(width) is not int:
                return None
            elements = self._graph.program.weights.elements(value)
            return of_numbers(elements[::width]) if elements else None
        if not self._graph.aliasing.is_never_written_after(value, node):
            return of_type(value.dtype)
        if value is self._product:
            largest = min(LARGEST_SCORE, value.dtype.high)
            return Range(-largest, largest)
        if node.op is Op.ARANGE:
            return self._graph.range_as_stored(node.args.get("start", 0))
        if node.op is Op.TRIU and self(node.args["diagonal"]).low > 0:
            return Range(0, 0)
        if _keeps_the_first_column(node):
            return self(node.input)
        return before_wrapping(node, self) if node.op in _ELEMENTWISE else None


def _keeps_the_first_column(node: Node) -> bool:
    if node.op in RESHAPES or node.op is Op.ELIDED_VIEW:
        return node.input.shape[-1:] == node.output.shape[-1:]
    if node.op is Op.SLICE:
        slices_columns = node.args["dim"] in (-1, len(node.input.shape) - 1)
        return not slices_columns or node.args["start"] in (0, None)
    diagonal = node.args["diagonal"] if node.op is Op.TRIL else None
    return isinstance(diagonal, int) and diagonal >= 0
