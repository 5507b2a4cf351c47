"""What was added to attention scores that a lowered program computes, also inside a delegate."""

import math

from edgelint_passes.analysis.aliasing import NEVER
from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.analysis.attention_masks import source_mask_of
from edgelint_passes.analysis.delegates import definition, outside
from edgelint_passes.analysis.masked_rows import LARGEST_SCORE
from edgelint_passes.analysis.weights import PRODUCTS
from edgelint_passes.ir import BOOL, MOVES, DType, Node, Op, Value, sizes

_VIEWS = (Op.VIEW, Op.ELIDED_VIEW, Op.POINTING_VIEW)
_CHOOSING = MOVES | {Op.WHERE}  # each element of the result is one of an operand
_MAX_STEPS = 48


def masks_in(scores: Value, graph: AnalysedGraph) -> list[Value] | None:
    """The masks that may be -inf among the terms added to a product of queries and keys.

    None if the scores are no such sum, or if the sum can overflow to -inf.
    """
    masks: list[Value] = []
    value = scores
    for _ in range(_MAX_STEPS):
        node = definition(value).producer
        if node is None:
            break
        if node.op in PRODUCTS or node.op is Op.DEQUANTIZE:
            return _infinite_ones(masks, scores.dtype, graph)
        if _is_a_sum(node) and (terms := _terms_of(node.args["other"])) is not None:
            masks += terms
        elif not _keeps_the_rows(node):
            break
        value = node.input
    return None


def _terms_of(mask: Value) -> list[Value] | None:
    """The terms that a delegate sums into the mask: weights, and tensors that a kernel can read."""
    terms, pending = [], [mask]
    for value in pending:
        node = value.producer
        if node is None or node.delegate_call is None:
            terms.append(outside(value))
        elif (_is_a_sum(node) or _keeps_the_rows(node)) and len(pending) < _MAX_STEPS:
            pending += node.inputs
        elif node.op is not Op.DEQUANTIZE:  # integers stand for finite numbers
            return None
    return terms


def _is_a_sum(node: Node) -> bool:
    return node.op is Op.ADD and node.args["alpha"] == 1 and type(node.args["other"]) is Value


def _keeps_the_rows(node: Node) -> bool:
    if node.op not in _VIEWS:
        return False
    before, after = (list(map(sizes.largest, v.shape[-1:])) for v in (node.input, node.output))
    return before == after


def _infinite_ones(masks: list[Value], dtype: DType, graph: AnalysedGraph) -> list[Value] | None:
    lowest, infinite = -min(LARGEST_SCORE, dtype.high), []
    for mask in masks:
        low = _lowest_of(mask, graph)
        if low == -math.inf:
            infinite.append(mask)
            # Its finite elements are 0 if it comes from a boolean mask, and else may be any.
            low = 0 if source_mask_of(mask, graph).dtype is BOOL else dtype.low
        lowest += min(low, 0)
    return infinite if dtype.nearest(lowest) > -math.inf else None


def _lowest_of(mask: Value, graph: AnalysedGraph) -> float:
    """A mask's lower bound. It follows `where` and data movement, also inside a delegate."""
    pending, lowest = [mask], math.inf
    for value in pending:
        low, node = graph.range_as_stored(value).low, definition(value).producer
        if low > -math.inf:
            lowest = min(lowest, low)
            continue
        is_written = graph.aliasing[value].last_write != NEVER
        if is_written or len(pending) >= _MAX_STEPS or not node or node.op not in _CHOOSING:
            return -math.inf
        pending += map(outside, node.inputs[1:] if node.op is Op.WHERE else [node.input])
    return lowest
