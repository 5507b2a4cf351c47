"""The inputs and outputs that an XNNPACK delegate was compiled for."""

import math
import struct

from edgelint.formats.flat_tables import (
    CORRUPTION,
    FLOAT,
    INT,
    SHORT,
    UINT,
    Source,
    Table,
    child,
    children,
    number,
    numbers,
    union,
)
from edgelint_passes.ir import dtypes
from edgelint_passes.ir.model import Delegate, Port, Quantization

BACKEND = "XnnpackBackend"
_HEADER = struct.Struct("<4x4s2xI")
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


class PerChannelQuant(Table):
    pass


class PerTensorQuant(Table):
    scale = number(0, FLOAT)
    zero_point = number(1, INT)


class XNNQuantizedTensorValue(Table):
    tensor_value = child(0, XNNTensorValue)
    quant_params = union(1, PerChannelQuant, PerTensorQuant)


class XValue(Table):
    xvalue_union = union(0, XNNTensorValue, XNNQuantizedTensorValue)


class XNNGraph(Table):
    xvalues = children(2, XValue)


def describe(source: Source, start: int) -> Delegate:
    """Opaque unless the blob is laid out as ExecuTorch 1.x does it."""
    try:
        magic, offset = _HEADER.unpack_from(source.buffer, start)
        if magic != b"XH00" or source.buffer[start + offset + 4 : start + offset + 8] not in (
            b"XN00",
            b"XN01",
        ):
            return Delegate(BACKEND)
        external: dict[int, dict[int, Port]] = {_IS_INPUT: {}, _IS_OUTPUT: {}}
        tensors, activations = [], []
        for value in source.root(XNNGraph, start + offset).xvalues:
            member = value.xvalue_union
            tensor = member.tensor_value if isinstance(member, XNNQuantizedTensorValue) else member
            if not isinstance(tensor, XNNTensorValue):
                continue
            tensors.append((tensor.dims[:64], bool(tensor.constant_buffer_idx)))
            if isinstance(member, XNNQuantizedTensorValue) and not tensor.constant_buffer_idx:
                using, codes = member.quant_params, _DTYPES.get(tensor.datatype)
                if isinstance(using, PerTensorQuant) and codes:
                    ends = int(codes.low), int(codes.high)
                    activations.append(Quantization(using.scale, using.zero_point, *ends, codes))
            if (flags := tensor.flags) in external:
                external[flags][tensor.external_id] = _port(tensor)
            elif flags:
                return Delegate(BACKEND)
    except CORRUPTION:
        return Delegate(BACKEND)
    inputs, outputs = ([ports[number] for number in sorted(ports)] for ports in external.values())
    return Delegate(BACKEND, inputs, outputs, _work(tensors), activations)


def _work(tensors: list[tuple[list[int], bool]]) -> tuple[int, int]:
    """Tensors are listed as they are met, so the computed one after a weight is its result."""
    multiply_adds = elements = depth = 0
    for dims, is_constant in tensors:
        if not is_constant:
            elements += math.prod(dims)
            multiply_adds, depth = multiply_adds + math.prod(dims) * depth, 0
        elif dims[1:]:
            depth = math.prod(dims[1:3] if dims[0] == 1 else dims[1:])  # depthwise, or not
    return multiply_adds, elements


def _port(tensor: XNNTensorValue) -> Port:
    return Port(_DTYPES.get(tensor.datatype), math.prod(tensor.dims[:64]) or None)
