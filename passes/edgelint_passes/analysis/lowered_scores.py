"""What was added to attention scores that a lowered program computes, also inside a delegate."""

import math

from edgelint_passes.analysis.aliasing import NEVER
from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.analysis.attention_masks import core_of
from edgelint_passes.analysis.delegates import graph_of
from edgelint_passes.analysis.masks import LARGEST_SCORE
from edgelint_passes.analysis.ranges import of_numbers
from edgelint_passes.analysis.weights import PRODUCTS
from edgelint_passes.ir import sizes
from edgelint_passes.ir.dtypes import BOOL, DType
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.op import MOVES, Op

_VIEWS = (Op.VIEW, Op.ELIDED_VIEW, Op.POINTING_VIEW)
_INNER_MOVES = ("clone", "permute", "slice", "view")
_MAX_STEPS = 32


def masks_in(scores: Value, graph: AnalysedGraph) -> list[Value] | None:
    """The terms that may be -inf, beside a product of queries and keys.

    None for no such sum, and for one that can overflow to -inf.
    """
    masks: list[Value] = []
    value: Value | None = scores
    for _ in range(_MAX_STEPS):
        node = value.producer if value else None
        if value is None or (node and (node.op in PRODUCTS or node.op is Op.DEQUANTIZE)):
            return _infinite_ones(masks, scores.dtype, graph)
        if node is None:
            break
        if node.op is Op.ADD and node.args["alpha"] == 1 and type(node.args["other"]) is Value:
            masks.append(node.args["other"])
            value = node.input
        elif node.op in _VIEWS and _width(node.input) == _width(value):
            value = node.input
        elif node.op is Op.DELEGATE and (terms := _inner_terms(node, value)):
            value, *inner = terms
            masks += filter(None, inner)
        else:
            break
    return None


def _width(value: Value) -> list[int]:
    return list(map(sizes.largest, value.shape[-1:]))


def _infinite_ones(masks: list[Value], dtype: DType, graph: AnalysedGraph) -> list[Value] | None:
    lowest, infinite = -min(LARGEST_SCORE, dtype.high), []
    for mask in masks:
        low = _lowest_of(mask, graph)
        if low == -math.inf:
            infinite.append(mask)
            # Its finite elements are 0 if it comes from a boolean mask, and else may be any.
            low = 0 if core_of(mask, graph).dtype is BOOL else dtype.low
        lowest += min(low, 0)
    return infinite if dtype.nearest(lowest) > -math.inf else None


def _lowest_of(mask: Value, graph: AnalysedGraph) -> float:
    """Also of a bias that is looked up in a table, turned inside a delegate, and then masked."""
    pending, lowest = [mask], math.inf
    for value in pending:
        node = value.producer
        if not (value.role or node):  # a weight in a blob
            found = of_numbers(graph.program.weights.elements(value) or ())
        else:
            found = graph.range_as_stored(value)
        if found.low > -math.inf:
            lowest = min(lowest, found.low)
            continue
        sources = _chosen_from(node, value) if node and len(pending) < _MAX_STEPS else []
        if not sources or graph.aliasing[value].last_write != NEVER:
            return -math.inf
        pending += sources
    return lowest


def _chosen_from(node: Node, result: Value) -> list[Value]:
    """The tensors whose elements the result's are."""
    if node.op is Op.WHERE or node.op in MOVES:
        return node.inputs[1:] if node.op is Op.WHERE else [node.input]
    if not (inner := graph_of(node)):
        return []
    number = inner.outputs[node.outputs.index(result)]
    for _ in range(_MAX_STEPS):
        tensor = inner.tensors[number]
        if tensor.operator in _INNER_MOVES and tensor.operands:
            number = tensor.operands[0]
    return [node.inputs[inner.inputs.index(number)]] if number in inner.inputs else []


def _inner_terms(call: Node, result: Value) -> list[Value | None] | None:
    """First the input that holds the product, or None if the delegate computes that."""
    if not (inner := graph_of(call)):
        return None
    given = dict(zip(inner.inputs, call.inputs, strict=True))
    terms: list[Value | None] = []
    pending = [inner.outputs[call.outputs.index(result)]]
    for _ in range(_MAX_STEPS):
        if not pending:
            return terms
        tensor = inner.tensors[number := pending.pop()]
        operands = [inner.tensors[each] for each in tensor.operands]
        is_dequantized = tensor.operator == "cast" and not all(each.is_float for each in operands)
        if number in given or tensor.weight:
            terms.append(given.get(number, tensor.weight))
        elif is_dequantized or (tensor.operator == "bmm" and not terms):
            terms.append(None)
        elif tensor.operator == "add" and len(operands) == 2:
            pending += reversed(tensor.operands)
        elif tensor.operator == "view" and [each.shape[-1:] for each in operands] == [
            tensor.shape[-1:]
        ]:
            pending += tensor.operands
        else:
            break
    return None
