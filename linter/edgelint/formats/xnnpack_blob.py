"""The inputs and outputs that an XNNPACK delegate was compiled for."""

import math
import struct

from edgelint.formats.flat_tables import CORRUPTION, SHORT, UINT, Fields, Source
from edgelint_passes import dtypes
from edgelint_passes.model import Delegate, Port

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
_IS_INPUT, _IS_OUTPUT, _QUANTIZED_VALUE = 1, 2, 2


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
        for value in source.root(start + offset).children(2):
            kind, member = value.union(0)
            tensor = member.child(0) if kind == _QUANTIZED_VALUE else member
            if tensor and (flags := tensor.number(5, UINT)) in external:
                external[flags][tensor.number(4, UINT)] = _port(tensor)
            elif tensor and flags:
                return Delegate(BACKEND)
    except CORRUPTION:
        return Delegate(BACKEND)
    inputs, outputs = ([ports[number] for number in sorted(ports)] for ports in external.values())
    return Delegate(BACKEND, inputs, outputs)


def _port(tensor: Fields) -> Port:
    return Port(
        _DTYPES.get(tensor.number(0, SHORT)), math.prod(tensor.numbers(2, UINT)[:64]) or None
    )
