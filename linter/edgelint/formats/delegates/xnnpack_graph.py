"""Turns the tensors and the nodes of an XNNPACK blob into a graph.

The graph is what torch would show. An image that XNNPACK keeps as NHWC has the shape NCHW and
channels-last strides. A node that computes in integers stands between a dequantize and a quantize.
One that only moves integers has neither, and the graph's `raw` has the scale of its result.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from edgelint.formats.delegates import xnnpack_schema as schema
from edgelint.formats.flat_tables import Table
from edgelint_passes.ir import (
    FLOAT32,
    FLOAT64,
    INT8,
    INT64,
    DType,
    Graph,
    Quantization,
    Role,
    TensorType,
    Value,
    inference,
    operators,
)
from edgelint_passes.ir.arguments import make_node
from edgelint_passes.ir.graph import FUSED
from edgelint_passes.ir.layouts import Shape, dense_strides

Order = Sequence[int]  # for each of torch's dimensions, its place in XNNPACK's shape
NHWC = (0, 3, 1, 2)
_QUANTIZED = "quantized_decomposed."


class Tensor(NamedTuple):
    dtype: DType
    shape: Shape
    quantization: Table | None
    weight: Value | None
    scales: Value | None


class Layout(Enum):
    """How a kind of node takes a tensor of four dimensions."""

    ANY = auto()  # its operands and its result have one layout
    CHANNELS_LAST = auto()
    CONTIGUOUS = auto()
    TRANSPOSED = auto()  # its result is channels-last if its operand is, or its readers need that


class Call(NamedTuple):
    operands: Sequence[int]
    result: int
    layout: Layout
    limits: tuple[float, float]
    order: Order | None = None  # of its result. None is as stored


Nodes = Iterable[tuple[Call, Callable[[Call, "GraphReader"], Value]]]


class GraphReader:
    def __init__(self, name: str, tensors: Mapping[int, Tensor]) -> None:
        self._tensors, self._graph = tensors, Graph(name, raw={})
        self._values: dict[int, Value] = {}
        self._orders: dict[int, Order | None] = {}
        self._floats: dict[int, Value] = {}
        self._chosen: dict[int, list[Value]] = {}  # the scales that dynamic quantization computes
        self._unknown: Value | None = None

    def read(self, nodes: Nodes, inputs: Sequence[int], outputs: Sequence[int]) -> Graph:
        """Raises `ValueError` where the blob makes no sense."""
        nodes = list(nodes)
        images = _read_as_images([call for call, _ in nodes], self._tensors)
        for number in inputs:
            order = NHWC if number in images else None
            value = Value(f"t{number}", self._type_of(number, order))
            value.role = Role.USER
            self._graph.inputs.append(value)
            self._define(number, value, order)
        for call, emit in nodes:
            is_needed = call.layout is Layout.CHANNELS_LAST or call.result in images
            follows = NHWC in map(self._orders.get, call.operands)
            is_an_image = (is_needed or follows) and call.layout is not Layout.CONTIGUOUS
            order = NHWC if is_an_image and len(self.tensor(call.result).shape) == 4 else None
            result = emit(call._replace(order=order), self)
            self._define(call.result, self._quantized(call, result), order)
        self._graph.close([self._value(number, None) for number in outputs])
        return self._graph

    # Operands

    def order_of(self, number: int) -> Order | None:
        return self._orders.get(number)

    def is_nhwc(self, number: int) -> bool:
        return self.order_of(number) == NHWC

    def floats(self, number: int, order: Order | None = None) -> Value:
        """A tensor as a float operator reads it, with its dimensions in that order."""
        value = self._value(number, order)
        if self.tensor(number).quantization and number not in self._floats:
            self._floats[number] = self._dequantized(number, value, FUSED)
        return self._reordered(self._floats.get(number, value), self._orders[number], order)

    def optional(self, number: int) -> Value | None:
        return self.floats(number) if number in self._tensors else None

    def padded(self, x: Value, amounts: list[int], fill: float) -> Value:
        result = self.fused(inference.padded(x.type, amounts), "constant_pad_nd", x, amounts, fill)
        result.must_stay = True  # it is a part of its reader
        return result

    # Nodes

    def emit(self, call: Call, name: str, *args: Any, second: int | None = None) -> Value:
        """An operator that computes in floats. `second` is the number of a further result."""
        result = self._type_of(call.result, call.order)
        types = [result._replace(dtype=FLOAT32) if self._is_quantized(call.result) else result]
        if second is None:
            return self._add(name, types, args)[0]
        first, other = self._add(name, [*types, self._type_of(second, call.order)], args)
        self._define(second, other, call.order)
        return first

    def move(self, call: Call, name: str, order: Order | None, *args: Any) -> Value:
        """An operator that only moves elements, and so takes integers as they are."""
        (source,) = call.operands
        ranks = {len(self.tensor(number).shape) for number in (source, call.result)}
        if len(ranks) > 1 and name != "view_copy":
            raise ValueError("a node changes the rank of its operand")
        if self._parameters(source) != self._parameters(call.result) or self.tensor(source).scales:
            return self.emit(call, name, self.floats(source, order), *args)
        x = self._reordered(self._value(source, order), self._orders[source], order)
        self._chosen.update({call.result: self._chosen[source]} if source in self._chosen else {})
        (moved,) = self._add(name, [self._type_of(call.result, call.order)], (x, *args))
        if isinstance(self.tensor(source).quantization, schema.PerTensorQuant):
            self._graph.raw[moved] = Quantization(*self._parameters(source))
        return moved

    def convert(self, call: Call) -> Value:
        (source,), result = call.operands, self._type_of(call.result, call.order)
        if self._is_quantized(call.result):
            return self._quantized(call, self.floats(source, call.order), None)
        x = self._reordered(self._value(source, call.order), self._orders[source], call.order)
        if self._is_quantized(source):
            return self._dequantized(source, x, None)
        return self._add("_to_copy", [result], (x, result.dtype))[0]

    def fused(self, result: TensorType, name: str, *args: Any) -> Value:
        return self._add(name, [result], args, FUSED)[0]

    def _add(
        self, name: str, types: Sequence[TensorType], args: Sequence[Any], raw: object = None
    ) -> list[Value]:
        operator = operators.lookup(operators.full_name_of(name))
        label = f"{operator.name}_{self._graph.output.position}"
        results = [Value(f"{label}_{n}" if n else label, kind) for n, kind in enumerate(types)]
        self._graph.append(make_node(label, operator, [("", x) for x in args], results, {}, raw))
        return results

    # Tensors

    def tensor(self, number: int) -> Tensor:
        if number not in self._tensors:
            raise ValueError("a node names a tensor that is not there")
        return self._tensors[number]

    def _type_of(self, number: int, order: Order | None) -> TensorType:
        dtype, shape, *_ = self.tensor(number)
        stored = TensorType(dtype, shape, dense_strides(shape))
        if order and len(order) != len(shape):
            raise ValueError("a tensor does not have the rank that its node needs")
        return inference.permuted(stored, order) if order else stored

    def _define(self, number: int, value: Value, order: Order | None) -> None:
        self._values[number], self._orders[number] = value, order
        self._floats.pop(number, None)

    def _value(self, number: int, order: Order | None) -> Value:
        """A weight takes the order of its first reader."""
        if number not in self._values:
            _, shape, _, weight, scales = self.tensor(number)
            order = order if weight and order and len(order) == len(shape) else None
            result = self._type_of(number, order)
            if weight:
                weight.type = (
                    result.packed() if result.has_same_strides(result.packed()) else result
                )
                self._graph.inputs += filter(None, [weight, scales])
            else:  # a newer kind of node computes it, perhaps from every input
                sources = [self._unknown] if self._unknown else list(self._values.values())
                weight = self._unknown = self._add("xnnpack.unknown.default", [result], sources)[0]
            self._define(number, weight, order)
        return self._values[number]

    def _reordered(self, x: Value, own: Order | None, wanted: Order | None) -> Value:
        """A view that is no node of the blob, so no rule may merge it with one."""
        if own == wanted or (wanted and len(wanted) > len(x.shape) and x.type.numel == 1):
            return x
        if wanted and len(wanted) > len(x.shape):  # it is broadcast along the stored dimensions
            shape = [1] * (len(wanted) - len(x.shape)) + list(x.shape)
            size = [n if isinstance(n, int) else -1 for n in shape]
            x = self.fused(inference.fresh(x.type, shape), "view_copy", x, size)
        plain = range(len(x.shape))
        dims = [(own or plain).index(stored) for stored in wanted or plain]
        view = self.fused(inference.permuted(x.type, dims), "permute", x, dims)
        x.must_stay = view.must_stay = True
        return view

    # Quantization

    def _is_quantized(self, number: int) -> bool:
        return self.tensor(number).quantization is not None

    def _parameters(self, number: int) -> tuple[Any, ...]:
        dtype, _, stated, *_ = self.tensor(number)
        if not isinstance(stated, schema.PerTensorQuant):
            return (dtype,)
        return stated.scale, stated.zero_point, *_limits_of(dtype), dtype

    def _quantized(self, call: Call, x: Value, raw: object = FUSED) -> Value:
        stated = self.tensor(call.result).quantization
        if stated is None or not x.dtype.is_float:
            return x
        result = x.type._replace(dtype=self.tensor(call.result).dtype)
        if isinstance(stated, schema.PerTensorQuant):
            arguments = x, *self._parameters(call.result)
            name = f"{_QUANTIZED}quantize_per_tensor.default"
            return self._add(name, [result], arguments, raw)[0]
        types = [inference.fresh(x.type, [1], dtype) for dtype in (FLOAT64, INT64)]
        chooser = f"{_QUANTIZED}choose_qparams_per_token_asymmetric.default"
        chosen = self._chosen[call.result] = self._add(chooser, types, (x, INT8), FUSED)
        arguments = x, *chosen, *_limits_of(INT8), INT8
        (integers,) = self._add(f"{_QUANTIZED}quantize_per_token.default", [result], arguments, raw)
        for value in (*chosen, integers):  # XNNPACK needs one for each layer
            value.must_stay = True
        return integers

    def _dequantized(self, number: int, x: Value, raw: object) -> Value:
        dtype, _, stated, _, scales = self.tensor(number)
        limits = *_limits_of(dtype), dtype
        if isinstance(stated, schema.PerTensorQuant):
            name, arguments = "tensor", self._parameters(number)
        elif isinstance(stated, schema.PerChannelQuant):
            axis = (self._orders[number] or range(len(x.shape))).index(stated.channel_dim)
            name, arguments = "channel", (scales, None, axis, *limits)
        elif isinstance(stated, schema.PerChannelGroupQuant):
            name, arguments = "channel_group", (scales, None, *limits, stated.group_size, FLOAT32)
        else:
            name, arguments = "token", (*self._chosen.get(number, ()), *limits, FLOAT32)
        name, result = f"{_QUANTIZED}dequantize_per_{name}.default", x.type._replace(dtype=FLOAT32)
        return self._add(name, [result], (x, *arguments), raw)[0]


def _limits_of(dtype: DType) -> tuple[int, int]:
    return (int(dtype.low), int(dtype.high)) if dtype.is_integer else (-8, 7)


def _read_as_images(calls: Sequence[Call], tensors: Mapping[int, Tensor]) -> set[int]:
    """The tensors that meet a convolution or a pool with no transpose on the way."""
    images: set[int] = set()
    for call in calls:
        follows = call.layout is Layout.ANY and not images.isdisjoint(call.operands)
        images.update([call.result] if follows or call.layout is Layout.CHANNELS_LAST else ())
    for call in reversed(calls):
        passes_on = call.layout is Layout.ANY and call.result in images
        if passes_on or call.layout is Layout.CHANNELS_LAST:
            images.update(n for n in call.operands if n in tensors and len(tensors[n].shape) == 4)
    return images
