"""Memory-maps one of ExecuTorch's files. Pages that hold weights are touched only on demand."""

import mmap
from collections.abc import Callable
from typing import IO, TypeVar

from edgelint.errors import ModelError
from edgelint.formats.flat_tables import CORRUPTION, Source

T = TypeVar("T")


def read_mapped(file: IO[bytes], kind: str, read: Callable[[Source], T]) -> T:
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        try:
            return read(Source(mapped))
        except CORRUPTION as error:
            is_ours = type(error) is ValueError
            cause = str(error)[:200] if is_ours else "an offset or an index is out of range"
        # Raised here, where no traceback still holds a view of the mapping.
        raise ModelError(f"the {kind} is truncated or corrupt ({cause})")


def check_version(source: Source, start: int, kind: str, known: bytes) -> None:
    if (version := bytes(source.buffer[start + 4 : start + 8])) != known:
        name = version.decode(errors="replace")
        raise ModelError(f"{kind} version {name} is unknown; edgelint reads {known.decode()}")
