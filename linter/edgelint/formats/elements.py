"""The elements of a small stored tensor, without numpy."""

import struct
from collections.abc import Iterable, Sequence

from edgelint_passes.ir import Value

STRUCT_CODES = {"bool": "?", "int8": "b", "uint8": "B", "int16": "h", "int32": "i", "int64": "q"}
STRUCT_CODES |= {"float16": "e", "float32": "f", "float64": "d"}
_MAX_ELEMENTS = 2**20


def unpacked(value: Value, chunks: Iterable[bytes]) -> Sequence[float] | None:
    """The elements of `value`, or None. `chunks` is consumed only if the tensor is small."""
    count, code = value.type.numel, STRUCT_CODES.get(value.dtype.name)
    if not (code and isinstance(count, int) and 0 < count <= _MAX_ELEMENTS):
        return None
    data = b"".join(chunks)[: value.type.nbytes]
    return struct.unpack(f"<{count}{code}", data) if len(data) == value.type.nbytes else None
