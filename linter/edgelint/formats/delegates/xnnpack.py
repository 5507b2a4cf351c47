"""The graph that an XNNPACK delegate was compiled to, with its ports, scales and weights."""

import math
import struct
from typing import NamedTuple

from edgelint.formats.delegates.xnnpack_nodes import XNode, computed_by
from edgelint.formats.flat_tables import (
    CORRUPTION,
    FLOAT,
    INT,
    SHORT,
    UINT,
    ULONG,
    Source,
    Table,
    child,
    children,
    number,
    numbers,
    text,
    union,
)
from edgelint_passes.ir import dtypes
from edgelint_passes.ir.dtypes import DType
from edgelint_passes.ir.graph import Value
from edgelint_passes.ir.layouts import TensorType, dense_strides
from edgelint_passes.ir.model import Delegate, Inner, InnerGraph, Port, Quantization

BACKEND = "XnnpackBackend"
_HEADER = struct.Struct("<4x4s2xI4xI")
_DTYPES = {
    1: dtypes.FLOAT32,
    2: dtypes.FLOAT16,
    3: dtypes.INT8,
    4: dtypes.UINT8,
    12: dtypes.INT32,
    14: dtypes.BFLOAT16,
}
_IS_INPUT, _IS_OUTPUT = 1, 2


# The parts of the backend's schema.fbs that are read.
class XNNTensorValue(Table):
    datatype = number(0, SHORT)
    dims = numbers(2, UINT)
    constant_buffer_idx = number(3, UINT)
    external_id = number(4, UINT)
    flags = number(5, UINT)
    id_out = number(6, UINT)


class PerChannelQuant(Table):
    scale_buffer_idx = number(2, UINT)
    num_scales = number(3, UINT)


class PerTensorQuant(Table):
    scale = number(0, FLOAT)
    zero_point = number(1, INT)


class XNNQuantizedTensorValue(Table):
    tensor_value = child(0, XNNTensorValue)
    quant_params = union(1, PerChannelQuant, PerTensorQuant)


class XValue(Table):
    xvalue_union = union(0, XNNTensorValue, XNNQuantizedTensorValue)


class ConstantDataOffset(Table):
    offset = number(0, ULONG)
    size = number(1, ULONG)
    named_key = text(2)


class XNNGraph(Table):
    xnodes = children(1, XNode)
    xvalues = children(2, XValue)
    constant_data = children(8, ConstantDataOffset)


class Weight(NamedTuple):
    value: Value
    key: str  # among the named data of the .pte or a .ptd; without one, it is in the blob
    start: int
    size: int
    is_scales: bool = False  # of another weight


def describe(source: Source, start: int) -> tuple[Delegate, list[Weight]]:
    """Opaque unless the blob is laid out as ExecuTorch 1.x does it."""
    try:
        return _describe(source, start)
    except CORRUPTION:
        return Delegate(BACKEND), []


def _describe(source: Source, start: int) -> tuple[Delegate, list[Weight]]:
    magic, offset, data = _HEADER.unpack_from(source.buffer, start)
    version = source.buffer[start + offset + 4 : start + offset + 8]
    if magic != b"XH00" or version not in (b"XN00", b"XN01"):
        raise ValueError("it is of another version")
    graph = source.root(XNNGraph, start + offset)
    constants = graph.constant_data
    external: dict[int, dict[int, Port]] = {_IS_INPUT: {}, _IS_OUTPUT: {}}
    numbers_of: dict[int, dict[int, int]] = {_IS_INPUT: {}, _IS_OUTPUT: {}}
    tensors, activations, weights, order = {}, [], [], []

    def stored(index: int, dtype: DType, shape: tuple[int, ...]) -> Weight:
        held, value = constants[index], Value("", TensorType(dtype, shape, dense_strides(shape)))
        return Weight(value, held.named_key, start + data + held.offset, held.size)

    for member in (value.xvalue_union for value in graph.xvalues):
        tensor = member.tensor_value if isinstance(member, XNNQuantizedTensorValue) else member
        if not isinstance(tensor, XNNTensorValue):
            continue
        dims, index = tensor.dims[:64], tensor.constant_buffer_idx
        own, value, using, scales = tensor.id_out, None, None, None
        stated = member.quant_params if isinstance(member, XNNQuantizedTensorValue) else None
        dtype = _DTYPES.get(tensor.datatype)
        if isinstance(stated, PerTensorQuant) and dtype and dtype.is_integer:
            using = Quantization(
                stated.scale, stated.zero_point, int(dtype.low), int(dtype.high), dtype
            )
        if isinstance(stated, PerChannelQuant) and 0 < stated.scale_buffer_idx < len(constants):
            found = stored(stated.scale_buffer_idx, dtypes.FLOAT32, (stated.num_scales,))
            weights.append(found._replace(is_scales=True))
            scales = found.value
        if 0 < index < len(constants):
            weights.append(stored(index, dtype or dtypes.named("codes"), tuple(dims)))
            value = weights[-1].value
        elif using:
            activations.append(using)
        tensors[own] = Inner(dims, member is tensor, value, using=using, scales=scales)
        if (flags := tensor.flags) in external:
            external[flags][tensor.external_id] = _port(tensor)
            numbers_of[flags][tensor.external_id] = own
        elif flags:
            raise ValueError("a tensor is both an input and an output")
    inputs, outputs = ([ports[number] for number in sorted(ports)] for ports in external.values())
    for name, operands, result in map(computed_by, graph.xnodes):
        if result is not None and result in tensors:
            known = [each for each in operands if each in tensors]
            tensors[result] = tensors[result]._replace(operator=name, operands=known)
            order.append(result)
    first, last = ([each[number] for number in sorted(each)] for each in numbers_of.values())
    inner = InnerGraph(tensors, first, last, order)
    return Delegate(BACKEND, inputs, outputs, inner, activations), weights


def _port(tensor: XNNTensorValue) -> Port:
    return Port(_DTYPES.get(tensor.datatype), math.prod(tensor.dims[:64]) or None)
