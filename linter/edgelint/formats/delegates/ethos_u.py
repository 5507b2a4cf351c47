"""What Vela's stream for an Ethos-U says of itself."""

import struct

from edgelint.formats.flat_tables import Source
from edgelint_passes.ir.model import Delegate

BACKENDS = ("EthosUBackend", "ArmBackend")
_BLOCK = struct.Struct("<16sI12x")  # its name and its length, ahead of its bytes
_SIZE = struct.Struct("<I")
_MAX_BLOCKS = 64


def describe(backend: str, source: Source, start: int, size: int) -> Delegate:
    delegate, place, end = Delegate(backend), start, start + size
    for _ in range(_MAX_BLOCKS):
        if place + _BLOCK.size + _SIZE.size > end:
            break
        name, length = _BLOCK.unpack_from(source.buffer, place)
        place += _BLOCK.size
        (number,) = _SIZE.unpack_from(source.buffer, place)
        match name.rstrip(b"\0"):
            case b"scratch_size":
                delegate = delegate._replace(scratch_bytes=number)
            case b"scratch_data":  # older streams hold the memory itself
                delegate = delegate._replace(scratch_bytes=length)
            case b"persistent_size":
                delegate = delegate._replace(persistent_bytes=number)
        place += length + -length % 16
    return delegate
