"""Finds a tensor's bytes in an archive. A pickle is scanned for names, and never loaded."""

import struct
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import IO

from edgelint.errors import ModelError
from edgelint.formats.archive import Archive, reading_zip
from edgelint.formats.program_reader import parse_json
from edgelint_passes.graph import Value
from edgelint_passes.model import Weights

_MAX_ELEMENTS = 2**20
_CHUNK = 2**20
_CODES = {"bool": "?", "int8": "b", "uint8": "B", "int16": "h", "int32": "i", "int64": "q"}
_CODES |= {"float16": "e", "float32": "f", "float64": "d"}

Place = tuple[Archive, str, int]  # archive, member, and offset in elements


class StoredWeights(Weights):
    """`tables` are the members that list tensors: JSON for raw ones, or a `torch.save` file."""

    def __init__(self, archive: Archive, tables: list[str]) -> None:
        self._archive = archive
        self._tables = [name for name in tables if name in archive.members]

    def elements(self, value: Value) -> Sequence[float] | None:
        count, code = value.type.numel, _CODES.get(value.dtype.name)
        if not (isinstance(count, int) and 0 < count <= _MAX_ELEMENTS and value.type.is_contiguous):
            return None
        stream = self._open(value) if code else None
        with reading_zip(value.state_name):
            return (
                struct.unpack(f"<{count}{code}", stream.read(value.type.nbytes)) if stream else None
            )

    def is_all_zero(self, value: Value) -> bool | None:
        stream = self._open(value) if value.type.is_dense else None
        remaining = value.type.nbytes
        with reading_zip(value.state_name):
            while stream and (chunk := stream.read(min(_CHUNK, max(remaining, 0)))):
                if chunk.count(0) != len(chunk):
                    return False
                remaining -= len(chunk)
        return True if stream else None

    def _open(self, value: Value) -> IO[bytes] | None:
        if value.state_name not in self._places:
            return None
        archive, member, offset = self._places[value.state_name]
        stream = archive.open(member)
        with reading_zip(member):
            stream.seek(offset * value.dtype.bits // 8)
        return stream

    @cached_property
    def _places(self) -> dict[str, Place]:
        places: dict[str, Place] = {}
        for table in self._tables:
            try:
                places.update(self._raw(table) if table.endswith(".json") else self._pickled(table))
            except (KeyError, TypeError, AttributeError, ValueError, IndexError):
                raise ModelError(f"{table} is malformed") from None
        return places

    def _raw(self, table: str) -> Iterator[tuple[str, Place]]:
        folder = table.rpartition("/")[0]
        for name, entry in parse_json(self._archive.read(table), table)["config"].items():
            if not entry["use_pickle"]:
                offset = int(entry["tensor_meta"]["storage_offset"]["as_int"])
                yield name, (self._archive, f"{folder}/{entry['path_name']}", offset)

    def _pickled(self, table: str) -> Iterator[tuple[str, Place]]:
        if self._archive.members[table].file_size:
            inner = Archive(self._archive.open(table))
            root = next(iter(inner.members), "").partition("/")[0]
            for name, key, offset in _scan(inner.read(f"{root}/data.pkl")):
                yield name, (inner, f"{root}/data/{key}", offset)


def _scan(pickle: bytes) -> Iterator[tuple[str, str, int]]:
    """torch writes each tensor as: name, "storage", key, device, a persistent id, the offset."""
    import pickletools

    strings: list[str] = []
    memo: dict[object, str | None] = {}
    latest, after_id = None, False
    for opcode, argument, _ in pickletools.genops(pickle):
        if opcode.name.endswith("PUT"):
            memo[argument] = latest
            continue
        if after_id and isinstance(argument, int) and len(strings) >= 4:
            yield strings[-4], strings[-2], argument
        after_id = opcode.name == "BINPERSID"
        latest = memo.get(argument) if opcode.name.endswith("GET") else None
        if "UNICODE" in opcode.name:
            latest = str(argument)
        if latest is not None:
            strings.append(latest)
