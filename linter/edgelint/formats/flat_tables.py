"""FlatBuffer tables whose offsets and counts are not trusted."""

import struct
from typing import Any

from flatbuffers import number_types
from flatbuffers.table import Table

from edgelint.errors import ModelError
from edgelint.formats import limits

BYTE, UBYTE, SHORT = number_types.Int8Flags, number_types.Uint8Flags, number_types.Int16Flags
INT, UINT = number_types.Int32Flags, number_types.Uint32Flags
LONG, ULONG = number_types.Int64Flags, number_types.Uint64Flags
DOUBLE, BOOL = number_types.Float64Flags, number_types.BoolFlags
# What the library raises when an offset points outside the buffer.
CORRUPTION = (struct.error, IndexError, TypeError, ValueError, OverflowError)
_OFFSET_BYTES, _MAX_STRING = 4, 2**16


class Source:
    """The bytes, and how much more may be visited. Tables can share their children without end."""

    def __init__(self, buffer: Any) -> None:
        self.buffer = buffer
        self._remaining = min(limits.PTE_ITEMS, 4096 + len(buffer))

    def spend(self, items: int) -> None:
        self._remaining -= items
        if self._remaining < 0:
            raise ModelError(
                f"it lists more items than its size allows, or than {limits.PTE_ITEMS:,}"
            )

    def root(self, start: int = 0) -> "Fields":
        return Fields(self, Table(self.buffer, start).Indirect(start))


class Fields:
    """A table. A field is named by its place in the schema, in which a union takes two places."""

    __slots__ = ("_source", "_table")

    def __init__(self, source: Source, position: int) -> None:
        source.spend(1)
        self._source, self._table = source, Table(source.buffer, position)

    def spend(self, items: int) -> None:
        self._source.spend(items)

    def number(self, field: int, kind: Any) -> Any:
        offset = self._offset(field)
        return self._table.Get(kind, self._table.Pos + offset) if offset else kind.py_type(0)

    def child(self, field: int) -> "Fields | None":
        offset = self._offset(field)
        return (
            Fields(self._source, self._table.Indirect(self._table.Pos + offset)) if offset else None
        )

    def union(self, field: int) -> tuple[int, "Fields"]:
        member = self.child(field + 1)
        if member is None:
            raise ValueError("a union has no value")
        return self.number(field, UBYTE), member

    def children(self, field: int) -> list["Fields"]:
        start, count = self.span(field, _OFFSET_BYTES)
        self._source.spend(count)
        positions = range(start, start + count * _OFFSET_BYTES, _OFFSET_BYTES)
        return [Fields(self._source, self._table.Indirect(position)) for position in positions]

    def numbers(self, field: int, kind: Any) -> list[Any]:
        start, count = self.span(field, kind.bytewidth)
        self._source.spend(count)
        return list(
            struct.unpack_from(f"<{count}{kind.packer_type.format[-1]}", self._source.buffer, start)
        )

    def text(self, field: int) -> str:
        start, count = self.span(field, 1)
        self._source.spend(count // 64)
        return bytes(self._source.buffer[start : start + min(count, _MAX_STRING)]).decode(
            errors="replace"
        )

    def span(self, field: int, item_bytes: int = 1) -> tuple[int, int]:
        """Where a vector starts and how many items it has, without reading them."""
        offset = self._offset(field)
        if not offset:
            return 0, 0
        start, count = self._table.Vector(offset), self._table.VectorLen(offset)
        if start + count * item_bytes > len(self._source.buffer):
            raise ValueError("a list runs past the end of the file")
        return start, count

    def _offset(self, field: int) -> int:
        offset: int = self._table.Offset(4 + 2 * field)
        return offset
