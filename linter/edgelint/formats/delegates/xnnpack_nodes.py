"""The 48 kinds of node in an XNNPACK blob, each as the ATen operator that it computes."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from edgelint.formats.delegates.xnnpack_graph import NHWC, Call, GraphReader, Layout, Order
from edgelint.formats.delegates.xnnpack_schema import XNNGraph
from edgelint.formats.flat_tables import FLOAT, UINT, Table, number, numbers
from edgelint_passes.ir import Size, Value, sizes

_TRANSPOSES_ITS_WEIGHT, _ALIGNS_CORNERS = 1, 8  # among a node's flags
_INTS = [number(slot, UINT) for slot in range(20)]
_FLOATS = [number(slot, FLOAT) for slot in range(3)]
_LISTS = [numbers(slot, UINT) for slot in range(3)]


class _Fields(NamedTuple):
    """Of a node's table, by their places in the schema."""

    table: Table

    def ints(self, *slots: int) -> list[int]:
        return [_INTS[slot].__get__(self.table) for slot in slots]

    def float(self, slot: int) -> Any:
        return _FLOATS[slot].__get__(self.table)

    def list(self, slot: int) -> Any:
        return _LISTS[slot].__get__(self.table)


# Each function adds the nodes for one call, and gives their result.
Emit = Callable[[Call, _Fields, GraphReader], Value]


def _elementwise(name: str, *literals: Any) -> Emit:
    def emit(call: Call, fields: _Fields, reader: GraphReader) -> Value:
        operands = [reader.floats(tensor, call.order) for tensor in call.operands]
        return reader.emit(call, name, *operands, *literals)

    return emit


def _prelu(call: Call, fields: _Fields, reader: GraphReader) -> Value:
    x, slopes = call.operands
    return reader.emit(call, "prelu", reader.floats(x, call.order), reader.floats(slopes, None))


def _with_a_slope(name: str) -> Emit:
    return lambda call, fields, reader: _elementwise(name, fields.float(0))(call, fields, reader)


def _clamp(call: Call, fields: _Fields, reader: GraphReader) -> Value:
    return reader.emit(call, *_activation(reader.floats(call.operands[0], call.order), call.limits))


def _activation(x: Value, limits: tuple[float, float]) -> tuple[Any, ...]:
    return ("relu", x) if limits == (0, math.inf) else ("hardtanh", x, *limits)


def _softmax(call: Call, fields: _Fields, reader: GraphReader) -> Value:
    x = reader.floats(call.operands[0], call.order)
    return reader.emit(call, "_softmax", x, _logical(len(x.shape) - 1, call.order), False)


def _convert(call: Call, fields: _Fields, reader: GraphReader) -> Value:
    return reader.convert(call)


def _linear(call: Call, fields: _Fields, reader: GraphReader) -> Value:
    (x, weight), (bias, flags) = call.operands, fields.ints(2, 4)
    order = (1, 0) if flags & _TRANSPOSES_ITS_WEIGHT else None
    operands = reader.floats(x), reader.floats(weight, order), reader.optional(bias)
    return reader.emit(call, "linear", *operands)


def _bmm(call: Call, fields: _Fields, reader: GraphReader) -> Value:
    x, y = call.operands
    rank, (flags,) = len(reader.tensor(y).shape), fields.ints(3)
    order = (*range(rank - 2), rank - 1, rank - 2) if flags & _TRANSPOSES_ITS_WEIGHT else None
    return reader.emit(call, "bmm", reader.floats(x), reader.floats(y, order))


def _attention(call: Call, fields: _Fields, reader: GraphReader) -> Value:
    """Its scale is a tensor, with a factor for each feature of the query."""
    query, key, value, scale = map(reader.floats, call.operands)
    operands = reader.fused(query.type, "mul.Tensor", query, scale), key, value
    mask = reader.optional(*fields.ints(4))
    return reader.emit(call, "scaled_dot_product_attention", *operands, mask, 0.0, False, 1.0)


def _convolution(filter_order: Order, is_transposed: bool = False) -> Emit:
    def emit(call: Call, fields: _Fields, reader: GraphReader) -> Value:
        weight, bias, groups = fields.ints(16, 17, 12)
        x, padding = _padded(call, fields, reader, 0)
        stride, dilation, extra = fields.ints(6, 7), fields.ints(8, 9), fields.ints(13, 14)
        operands = x, reader.floats(weight, filter_order), reader.optional(bias)
        geometry = stride, padding, dilation, is_transposed, extra, groups
        return reader.emit(call, "convolution", *operands, *geometry)

    return emit


def _padded(
    call: Call, fields: _Fields, reader: GraphReader, fill: float
) -> tuple[Value, list[int]]:
    """torch's layers pad both sides alike, so the rest becomes a pad of its own."""
    x, (top, right, bottom, left) = reader.floats(call.operands[0], NHWC), fields.ints(0, 1, 2, 3)
    rows, columns = min(top, bottom), min(left, right)
    rest = [left - columns, right - columns, top - rows, bottom - rows]
    return reader.padded(x, rest, fill) if any(rest) else x, [rows, columns]


def _max_pool(call: Call, fields: _Fields, reader: GraphReader) -> Value:
    window, stride, dilation = fields.ints(4, 5), fields.ints(6, 7), fields.ints(8, 9)
    top, right, bottom, left = fields.ints(0, 1, 2, 3)
    x, more = reader.floats(call.operands[0], NHWC), (bottom - top, right - left)
    sides = zip(x.shape[2:], (top, left), window, stride, dilation, strict=True)
    if any(more) and more == tuple(_padding_for_ceil_mode(*side) for side in sides):
        return reader.emit(call, "max_pool2d", x, window, stride, [top, left], dilation, True)
    x, padding = _padded(call, fields, reader, -math.inf)
    return reader.emit(call, "max_pool2d", x, window, stride, padding, dilation)


def _padding_for_ceil_mode(size: Size, padding: int, window: int, step: int, dilation: int) -> int:
    """What completes the last window, unless that would start in the padding."""
    last_start = sizes.largest(size) + 2 * padding - dilation * (window - 1) - 1
    more = -last_start % max(step, 1)
    return more if last_start + more < sizes.largest(size) + padding else 0


def _average_pool(call: Call, fields: _Fields, reader: GraphReader) -> Value:
    x, padding = _padded(call, fields, reader, 0)
    window, stride = fields.ints(4, 5), fields.ints(6, 7)
    return reader.emit(call, "avg_pool2d", x, window, stride, padding, False, False)


def _argmax_pool(call: Call, fields: _Fields, reader: GraphReader) -> Value:
    """ExecuTorch makes it of `max(dim)`, with a window as long as that dimension."""
    x, (height, width, indices) = reader.floats(call.operands[0], NHWC), fields.ints(4, 5, 8)
    dim = 2 if width == 1 and height > 1 else 3
    if any(fields.ints(0, 1, 2, 3)) or height * width != sizes.largest(x.shape[dim]):
        raise ValueError("torch has no pool whose indices count within the window")
    return reader.emit(call, "max.dim", x, dim, True, second=indices)


def _global_pool(call: Call, fields: _Fields, reader: GraphReader) -> Value:
    keepdim = len(reader.tensor(call.result).shape) == 4
    return reader.emit(call, "mean.dim", reader.floats(call.operands[0], NHWC), [2, 3], keepdim)


def _resize(call: Call, fields: _Fields, reader: GraphReader) -> Value:
    x, aligns = reader.floats(call.operands[0], NHWC), bool(fields.ints(4)[0] & _ALIGNS_CORNERS)
    return reader.emit(call, "upsample_bilinear2d.vec", x, fields.ints(0, 1), aligns, None)


def _pad(call: Call, fields: _Fields, reader: GraphReader) -> Value:
    x = reader.floats(call.operands[0], call.order)
    sides = list(zip(fields.list(0), fields.list(1), strict=True))
    amounts = [n for dim in reversed(call.order or range(len(x.shape))) for n in sides[dim]]
    return reader.emit(call, "constant_pad_nd", x, amounts, fields.float(2))


def _cat(call: Call, fields: _Fields, reader: GraphReader) -> Value:
    tensors, (axis,) = [reader.floats(x, call.order) for x in call.operands], fields.ints(0)
    return reader.emit(call, "cat", tensors, _logical(axis, call.order))


def _slice(call: Call, fields: _Fields, reader: GraphReader) -> Value:
    (source,), starts, lengths = call.operands, fields.list(1), fields.list(2)
    whole, kept = reader.tensor(source).shape, reader.tensor(call.result).shape
    cut = [dim for dim, pair in enumerate(zip(whole, kept, strict=True)) if pair[0] != pair[1]]
    if cut[1:]:
        raise ValueError("ExecuTorch slices one dimension at a time")
    dim = cut[0] if cut else 0
    bounds = _logical(dim, call.order), starts[dim], starts[dim] + lengths[dim]
    return reader.move(call, "slice_copy.Tensor", call.order, *bounds)


def _reshape(call: Call, fields: _Fields, reader: GraphReader) -> Value:
    return reader.move(call, "view_copy", None, [size or -1 for size in fields.list(1)])


def _copy(call: Call, fields: _Fields, reader: GraphReader) -> Value:
    return reader.move(call, "clone", call.order)


def _transpose(call: Call, fields: _Fields, reader: GraphReader) -> Value:
    """Between the two layouts of an image, it is a copy that keeps the shape."""
    (source,), stored = call.operands, fields.list(1)
    if sorted(stored) != list(range(len(reader.tensor(source).shape))):
        raise ValueError("a transpose does not fit its input")
    before = reader.order_of(source)
    dims = [_logical(stored[dim], before) for dim in call.order or range(len(stored))]
    if dims != sorted(dims) or before == call.order:
        return reader.move(call, "permute_copy", before, dims)
    dim_order = [_logical(dim, call.order) for dim in range(len(dims))]
    return reader.move(call, "dim_order_ops._clone_dim_order.default", before, False, dim_order)


def _logical(stored: int, order: Order | None) -> int:
    return order.index(stored) if order else stored


class _Kind(NamedTuple):
    emit: Emit
    operands: Sequence[int]  # the places of their numbers in the node's table
    result: int
    layout: Layout = Layout.ANY


def _unary(name: str, *literals: Any) -> _Kind:
    return _Kind(_elementwise(name, *literals), [0], 1)


def _binary(name: str) -> _Kind:
    return _Kind(_elementwise(name), [0, 1], 2)


def _concatenate(count: int) -> _Kind:
    return _Kind(_cat, [1, 2, 3, 4, 7][:count], 5)


# In the order of the schema's union. A filter is [out, height, width, in], or for a depthwise
# convolution [1, height, width, out].
KINDS = {
    "Add": _binary("add.Tensor"),
    "FullyConnected": _Kind(_linear, [0, 1], 3, Layout.CONTIGUOUS),
    "Softmax": _Kind(_softmax, [0], 1),
    "Sigmoid": _unary("sigmoid"),
    "StaticTranspose": _Kind(_transpose, [2], 3, Layout.TRANSPOSED),
    "Clamp": _Kind(_clamp, [0], 1),
    "Conv2d": _Kind(_convolution(NHWC), [15], 18, Layout.CHANNELS_LAST),
    "Div": _binary("div.Tensor"),
    "StaticResizeBilinear2D": _Kind(_resize, [2], 3, Layout.CHANNELS_LAST),
    "StaticConstantPad": _Kind(_pad, [3], 4),
    "AvgPooling2d": _Kind(_average_pool, [10], 11, Layout.CHANNELS_LAST),
    "Minimum": _binary("minimum"),
    "DepthwiseConv2d": _Kind(_convolution((3, 0, 1, 2)), [15], 18, Layout.CHANNELS_LAST),
    "MaxPooling2d": _Kind(_max_pool, [10], 11, Layout.CHANNELS_LAST),
    "Multiply": _binary("mul.Tensor"),
    "Subtract": _binary("sub.Tensor"),
    "Floor": _unary("floor"),
    "Convert": _Kind(_convert, [0], 1),
    "GlobalAvgPooling2d": _Kind(_global_pool, [0], 1, Layout.CHANNELS_LAST),
    "StaticReshape": _Kind(_reshape, [2], 3, Layout.CONTIGUOUS),
    "ArgMaxPooling2d": _Kind(_argmax_pool, [6], 7, Layout.CHANNELS_LAST),
    "SquareRoot": _unary("sqrt"),
    "Ceiling": _unary("ceil"),
    "Hardswish": _unary("hardswish"),
    "LeakyReLU": _Kind(_with_a_slope("leaky_relu"), [1], 2),
    "Maximum": _binary("maximum"),
    "Negate": _unary("neg"),
    "Square": _unary("pow.Tensor_Scalar", 2),
    "ELU": _Kind(_with_a_slope("elu"), [1], 2),
    "Abs": _unary("abs"),
    "PReLU": _Kind(_prelu, [0, 1], 2, Layout.CHANNELS_LAST),
    "Concatenate2": _concatenate(2),
    "Concatenate3": _concatenate(3),
    "Concatenate4": _concatenate(4),
    "StaticSlice": _Kind(_slice, [3], 4),
    "ScaledDotProductAttention": _Kind(_attention, [0, 1, 2, 3], 5, Layout.CONTIGUOUS),
    "BatchMatrixMultiply": _Kind(_bmm, [0, 1], 2, Layout.CONTIGUOUS),
    "Concatenate5": _concatenate(5),
    "ConvTranspose2d": _Kind(_convolution((3, 0, 1, 2), True), [15], 18, Layout.CHANNELS_LAST),
    "ReciprocalSquareRoot": _unary("rsqrt"),
    "Log": _unary("log"),
    "Gelu": _unary("gelu"),
    "Tanh": _unary("tanh"),
    "Exp": _unary("exp"),
    "Sin": _unary("sin"),
    "Copy": _Kind(_copy, [0], 1),
    "Cos": _unary("cos"),
    "ApproxGelu": _unary("gelu", "tanh"),
}
_BY_TAG = dict(enumerate(KINDS.values(), 1))


def read_nodes(graph: XNNGraph) -> Iterator[tuple[Call, Callable[[Call, GraphReader], Value]]]:
    """A newer kind of node is left out, since nothing says which tensors are its own."""
    for node in graph.xnodes:
        kind, member, stated = _BY_TAG.get(node.tag), node.member, node.output_min_max
        if kind and member:
            fields = _Fields(member)
            limits = (stated.output_min, stated.output_max) if stated else (-math.inf, math.inf)
            *operands, result = fields.ints(*kind.operands, kind.result)
            is_to_nchw = kind.emit is _transpose and tuple(fields.list(1)) == NHWC
            layout = Layout.CONTIGUOUS if is_to_nchw else kind.layout
            yield Call(operands, result, layout, limits), _with_its_activation(kind, fields)


def _with_its_activation(kind: _Kind, fields: _Fields) -> Callable[[Call, GraphReader], Value]:
    def emit(call: Call, reader: GraphReader) -> Value:
        result = kind.emit(call, fields, reader)
        if kind.emit is _clamp or call.limits == (-math.inf, math.inf):
            return result
        return reader.fused(result.type, *_activation(result, call.limits))

    return emit
