"""A constant pad whose value is never greater than an element that it pads."""

import math
from typing import NamedTuple

from edgelint_passes.analysis import quantization
from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.analysis.gradients import passes_no_gradient_at_floor
from edgelint_passes.ir import Node, Op, Value
from edgelint_passes.patterns.expressions import ANY, Expression, Var, call, dequantize, quantize
from edgelint_passes.patterns.matcher import lookthrough


class Padding(NamedTuple):
    pad: Node
    source: Value  # has the very elements that the reader finds inside the border
    margins: list[int]  # for each dimension, on both sides
    is_copied: bool  # into another layout, between the pad and its reader
    is_negative_infinity: bool = False


def _in_another_layout(copy: Value) -> bool:
    return bool(copy.producer and not copy.type.has_same_strides(copy.producer.input.type))


@lookthrough
def padded_pool(padded: Var, integers: Var, floats: Var, copy: Var) -> Expression:
    def laid_out(x: Expression) -> Expression:
        return x | (copy & call(Op.CLONE)(x).where(_in_another_layout))

    pad = padded & call(Op.PAD)(ANY)
    requantized = floats & dequantize(laid_out(integers & quantize(pad)))
    return call(Op.MAX_POOL)(laid_out(pad) | requantized.where(quantization.dequantized_by))


def padding_before(reader: Node, graph: AnalysedGraph) -> Padding | None:
    """Matches `pad` and, in a quantized graph, `dq, pad, q, dq` with one set of parameters."""
    found = padded_pool.at(reader, graph)
    if found is None or (pad := found.node("padded")).args.get("mode", "constant") != "constant":
        return None
    source, fill, margins = pad.input, pad.args["value"] or 0, _margins(pad)
    if not margins or isinstance(fill, Value):
        return None
    padding = Padding(pad, source, margins, is_copied=bool(found["copy"]))
    if found["integers"]:
        conversions = found.node("integers"), found.node("floats")
        return padding if _is_lowest_integer(fill, source, *conversions, graph) else None
    fill = source.dtype.nearest(fill) if source.dtype.is_float else fill
    if fill == -math.inf:
        return padding._replace(is_negative_infinity=True)
    floor = graph.range_of(source).low
    # In a tie, the pad would take a gradient that belongs to the element.
    ties_matter = graph.carries_gradient(source) and not passes_no_gradient_at_floor(source)
    # Or its zero would win over an element's -0.0.
    ties_matter |= fill == 0 and source.dtype.is_float and reader.output in graph.sign_sensitive
    wraps = source.dtype.is_discrete and not (source.dtype.low <= fill and fill % 1 == 0)
    is_lowest = fill < floor or (fill == floor and not ties_matter)
    return padding if is_lowest and not wraps else None


def _margins(pad: Node) -> list[int] | None:
    amounts, rank = pad.args["pad"], len(pad.input.shape)
    if not all(isinstance(amount, int) and amount >= 0 for amount in amounts) or not any(amounts):
        return None
    before, after = amounts[::2], amounts[1::2]
    return [0] * (rank - len(before)) + before[::-1] if before == after else None


def _is_lowest_integer(
    fill: float, source: Value, quantize: Node, dequantize: Node, graph: AnalysedGraph
) -> bool:
    first, using = quantization.dequantized_by(source), quantization.parameters(dequantize)
    if not first or not using or using != quantization.parameters(first) or fill != fill:
        return False
    same = graph.survives_requantizing(first, quantize) and dequantize.output.dtype is source.dtype
    if not same or not graph.has_no_later_write(first):
        return False
    return quantization.quantize(fill, using) <= graph.range_of(first.input).low


def is_negative_pad(node: Node) -> bool:
    is_pad = node.operator.name in ("pad", "constant_pad_nd")
    return is_pad and any(type(amount) is int and amount < 0 for amount in node.args["pad"])
