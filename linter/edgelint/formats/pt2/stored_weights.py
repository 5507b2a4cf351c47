"""Finds a tensor's bytes in an archive. A pickle is scanned for names, and never loaded."""

import io
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from edgelint.errors import ModelError
from edgelint.formats.pt2.archive import Archive, reading_zip
from edgelint.formats.pt2.program_reader import parse_json
from edgelint_passes.ir.graph import Value
from edgelint_passes.ir.model import Weights

_MAX_ELEMENTS = 2**20
_CHUNK = 2**20
_CODES = {"bool": "?", "int8": "b", "uint8": "B", "int16": "h", "int32": "i", "int64": "q"}
_CODES |= {"float16": "e", "float32": "f", "float64": "d"}

Place = tuple[Archive, str, int]  # archive, member, and offset in elements
Finder = Callable[[str], Place | None]
_PERSISTENT_ID = object()


class StoredWeights(Weights):
    """`tables` are the members that list tensors: JSON for raw ones, or a `torch.save` file."""

    def __init__(self, archive: Archive, tables: list[str]) -> None:
        self._archive = archive
        present = (archive.members.get(name) for name in tables)
        self._tables = [info.filename for info in present if info and info.file_size]
        self._finders: dict[str, Finder] = {}

    def elements(self, value: Value) -> Sequence[float] | None:
        count, code = value.type.numel, _CODES.get(value.dtype.name)
        is_small = isinstance(count, int) and 0 < count <= _MAX_ELEMENTS
        with _unknown_if_corrupt():
            if code and is_small and value.type.is_contiguous and (stream := self._open(value)):
                return struct.unpack(f"<{count}{code}", stream.read(value.type.nbytes))
        return None

    def is_all_zero(self, value: Value) -> bool | None:
        with _unknown_if_corrupt():
            if value.type.is_dense and (stream := self._open(value)):
                remaining = value.type.nbytes
                while chunk := stream.read(min(_CHUNK, max(remaining, 0))):
                    if chunk.count(0) != len(chunk):
                        return False
                    remaining -= len(chunk)
                return True
        return None

    def _open(self, value: Value) -> IO[bytes] | None:
        for table in self._tables:
            if place := self._finder(table)(value.state_name):
                archive, member, offset = place
                stream = archive.open(member)
                stream.seek(offset * value.dtype.bits // 8)
                return stream
        return None

    def _finder(self, table: str) -> Finder:
        if table not in self._finders:
            make = _raw_finder if table.endswith(".json") else _pickled_finder
            self._finders[table] = make(self._archive, table)
        return self._finders[table]


@contextmanager
def _unknown_if_corrupt() -> Iterator[None]:
    """A check does not vouch for weights. A rule that cannot read one assumes the worst."""
    with suppress(ModelError, LookupError, TypeError, AttributeError), reading_zip("a weight"):
        yield


def _raw_finder(archive: Archive, table: str) -> Finder:
    entries = parse_json(archive.read(table), table)["config"]

    def find(name: str) -> Place | None:
        if name not in entries or entries[name]["use_pickle"]:
            return None
        offset = int(entries[name]["tensor_meta"]["storage_offset"]["as_int"])
        return archive, f"{table.rpartition('/')[0]}/{entries[name]['path_name']}", offset

    return find


def _pickled_finder(archive: Archive, table: str) -> Finder:
    inner = Archive(archive.open(table))
    root = next(iter(inner.members), "").partition("/")[0]
    pickle = inner.read(f"{root}/data.pkl")

    def find(name: str) -> Place | None:
        encoded = name.encode(errors="replace")
        position = pickle.find(b"X" + len(encoded).to_bytes(4, "little") + encoded)
        # A key that an earlier tensor shares is only referred to, and takes a scan from the top.
        for start in (position, 0) if position >= 0 else ():
            key, offset = _next_storage(pickle, start, position)
            if isinstance(key, str) and isinstance(offset, int):
                return inner, f"{root}/data/{key}", offset
        return None

    return find


def _next_storage(pickle: bytes, start: int, after: int) -> tuple[object, object]:
    """torch writes a tensor as: key, device, length, tuple, persistent id, offset."""
    import pickletools

    stream, memo = io.BytesIO(pickle), {}
    items: list[object] = []
    stream.seek(start)
    for opcode, argument, position in pickletools.genops(stream):
        if opcode.name.endswith("PUT"):
            memo[argument] = items[-1]
        elif items[-1:] == [_PERSISTENT_ID] and (position or 0) > after:
            return items[-5], argument
        elif opcode.name == "BINPERSID":
            items.append(_PERSISTENT_ID)
        else:
            items.append(memo.get(argument) if opcode.name.endswith("GET") else argument)
    return None, None
