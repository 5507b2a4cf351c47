"""FlatBuffer tables whose offsets and counts are not trusted.

A table is a class with a field for each of the schema's that is read or written. A field's slot is
its place in the schema, in which a union takes two places.
"""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from flatbuffers import number_types, table

from edgelint.errors import ModelError
from edgelint.formats import limits

BYTE, UBYTE, SHORT = number_types.Int8Flags, number_types.Uint8Flags, number_types.Int16Flags
INT, UINT = number_types.Int32Flags, number_types.Uint32Flags
LONG, ULONG = number_types.Int64Flags, number_types.Uint64Flags
FLOAT = number_types.Float32Flags
DOUBLE, BOOL = number_types.Float64Flags, number_types.BoolFlags
# What the library raises when an offset points outside the buffer.
CORRUPTION = (struct.error, IndexError, TypeError, ValueError, OverflowError)
_OFFSET_BYTES, _MAX_STRING = 4, 2**16
_TO_THE_VTABLE = struct.Struct("<i")

Span = tuple[int, int]  # where a vector starts, and how many items it has
T = TypeVar("T")
Kind = TypeVar("Kind", bound="Table")


class Source:
    """A buffer with a budget of items to visit, since shared children can multiply without end."""

    def __init__(self, buffer: Any) -> None:
        self.buffer = buffer
        self.origin = 0  # alignment is counted from here, for a file inside another
        self.start, self.end = 0, len(buffer)
        self._remaining = min(limits.PTE_ITEMS, 4096 + len(buffer))

    def spend(self, items: int) -> None:
        self._remaining -= items
        if self._remaining < 0:
            limit = limits.PTE_ITEMS
            raise ModelError(f"it lists more items than its size allows, or than {limit:,}")

    @contextmanager
    def within(self, start: int, end: int) -> Iterator[None]:
        """Refuses what lies elsewhere, as a blob may be moved away from its neighbours."""
        whole, self.start, self.end = (self.start, self.end), start, min(end, self.end)
        try:
            yield
        finally:
            self.start, self.end = whole

    def root(self, kind: type[Kind], start: int = 0) -> Kind:
        return kind(self, table.Table(self.buffer, start).Indirect(start))


class Table:
    def __init__(self, source: Source, position: int) -> None:
        source.spend(1)
        vtable = position - _TO_THE_VTABLE.unpack_from(source.buffer, position)[0]
        if not source.start <= vtable < source.end:
            raise ValueError("a table points outside the file")
        self.source, self.raw = source, table.Table(source.buffer, position)


class Field(Generic[T]):
    """A descriptor for one field. `read` gets the table and the field's offset, 0 if absent."""

    def __init__(self, slot: int, read: Callable[[Table, int], T], form: str, item: Any) -> None:
        self.slot, self.read = slot, read
        self.form, self.item = form, item  # the function that made it, and the type that it took

    def __get__(self, owner: Table, kind: object = None) -> T:
        return self.read(owner, _offset(owner, self.slot))


def number(slot: int, kind: Any) -> Field[Any]:
    def read(owner: Table, offset: int) -> Any:
        return owner.raw.Get(kind, owner.raw.Pos + offset) if offset else kind.py_type(0)

    return Field(slot, read, "number", kind)


def numbers(slot: int, kind: Any) -> Field[list[Any]]:
    def read(owner: Table, offset: int) -> list[Any]:
        start, count = vector_span(owner, offset, kind.bytewidth)
        owner.source.spend(count)
        layout = f"<{count}{kind.packer_type.format[-1]}"
        return list(struct.unpack_from(layout, owner.source.buffer, start))

    return Field(slot, read, "numbers", kind)


def text(slot: int) -> Field[str]:
    def read(owner: Table, offset: int) -> str:
        start, count = vector_span(owner, offset)
        owner.source.spend(count // 64)
        data = owner.source.buffer[start : start + min(count, _MAX_STRING)]
        return bytes(data).decode(errors="replace")

    return Field(slot, read, "text", None)


def span(slot: int) -> Field[Span]:
    """A byte vector of which only the start and the length are read."""
    return Field(slot, vector_span, "span", None)


def child(slot: int, kind: type[Kind]) -> Field[Kind | None]:
    def read(owner: Table, offset: int) -> Kind | None:
        return _child(owner, offset, kind) if offset else None

    return Field(slot, read, "child", kind)


def children(slot: int, kind: type[Kind]) -> Field[list[Kind]]:
    def read(owner: Table, offset: int) -> list[Kind]:
        start, count = vector_span(owner, offset, _OFFSET_BYTES)
        owner.source.spend(count)
        positions = range(start, start + count * _OFFSET_BYTES, _OFFSET_BYTES)
        return [kind(owner.source, owner.raw.Indirect(position)) for position in positions]

    return Field(slot, read, "children", kind)


def union(slot: int, *members: type[Table]) -> Field[Table]:
    """A union field. A member that is newer than those listed is read as a bare `Table`."""
    tag, kinds = number(slot, UBYTE), dict(enumerate(members, 1))

    def read(owner: Table, offset: int) -> Table:
        if not (place := _offset(owner, slot + 1)):
            raise ValueError("a union has no value")
        return _child(owner, place, kinds.get(tag.read(owner, offset), Table))

    return Field(slot, read, "union", members)


def _offset(owner: Table, slot: int) -> int:
    offset: int = owner.raw.Offset(4 + 2 * slot)
    if owner.raw.Pos + offset >= owner.source.end:
        raise ValueError("a table runs past the end of the file")
    return offset


def _child(owner: Table, offset: int, kind: type[Kind]) -> Kind:
    return kind(owner.source, owner.raw.Indirect(owner.raw.Pos + offset))


def vector_span(owner: Table, offset: int, item_bytes: int = 1) -> Span:
    if not offset:
        return 0, 0
    start, count = owner.raw.Vector(offset), owner.raw.VectorLen(offset)
    if start + count * item_bytes > owner.source.end:
        raise ValueError("a list runs past the end of the file")
    return start, count
