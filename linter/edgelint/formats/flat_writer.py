"""Copies of FlatBuffer tables that can be changed, and written out again."""

import struct
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from flatbuffers import Builder

from edgelint.formats.flat_tables import UBYTE, Field, Table, vector_span
from edgelint.formats.pieces import ByteRange, Piece, size_of
from edgelint_passes.memory.offsets import MAX_ALIGNMENT, aligned, alignment_of

_MIN_ALIGNMENT = 32
# Only short vectors are deduplicated: our reader visits no more items than a file's size allows.
_MAX_SHARED_NUMBERS, _MAX_SHARED_TEXT = 8, 256


class UnknownFieldError(Exception):
    """The file has a field that our schema lacks, which a rewrite would silently drop."""


class Bytes(NamedTuple):
    """A vector of bytes that is streamed to the output, and never held in memory."""

    pieces: list[Piece]
    alignment: int


class Draft(dict[str, Any]):
    """An editable table: its present fields by name, with strings as bytes, tables as drafts."""

    def __init__(self, kind: type[Table], /, **fields: Any) -> None:
        super().__init__(fields)
        self.kind: Any = kind


@cache
def _fields(kind: Any) -> dict[int, tuple[str, Field[Any]]]:
    members = vars(kind).items()
    return {field.slot: (name, field) for name, field in members if isinstance(field, Field)}


def draft_of(table: Table) -> Draft:
    buffer, position = table.source.buffer, table.raw.Pos
    vtable = position - struct.unpack_from("<i", buffer, position)[0]
    count = struct.unpack_from("<H", buffer, vtable)[0] // 2 - 2
    table.source.spend(count // 16)
    draft = Draft(type(table))
    fields = _fields(draft.kind)
    for slot, offset in enumerate(struct.unpack_from(f"<{count}H", buffer, vtable + 4)):
        is_union_value = slot - 1 in fields and fields[slot - 1][1].form == "union"
        if offset and slot in fields:
            name, field = fields[slot]
            draft[name] = _copied(table, field, offset)
        elif offset and not is_union_value:
            raise UnknownFieldError(f"field {slot} of {draft.kind.__name__}")
    return draft


def _copied(table: Table, field: Field[Any], offset: int) -> Any:
    if field.form in ("text", "span"):
        start, size = vector_span(table, offset)
        if field.form == "span":
            alignment = alignment_of([start - table.source.origin], MAX_ALIGNMENT)
            return Bytes([ByteRange(start, size)], alignment)
        table.source.spend(size // 64)
        return bytes(table.source.buffer[start : start + size])
    value = field.read(table, offset)
    if type(value) is Table:
        raise UnknownFieldError(f"kind of {type(table).__name__}")
    if field.form == "children":
        return list(map(draft_of, value))
    return draft_of(value) if isinstance(value, Table) else value


def encoded(root: Draft, identifier: bytes, header_size: int = 0) -> list[Piece]:
    """Serializes `root`. Piece 0 is its offset and the identifier, piece 1 `header_size` zeros.

    An offset can only point forward, so the streamed vectors come after all the tables.
    """
    vectors = list(_streamed(root))
    alignment = max([_MIN_ALIGNMENT, *(vector.alignment for vector in vectors)])
    tail: list[Piece] = []
    places, end = {}, 0
    for vector in vectors:
        size = size_of(vector.pieces)
        start = aligned(end + 4, max(vector.alignment, 4))
        tail += [bytes(start - 4 - end) + struct.pack("<I", size), *vector.pieces]
        places[id(vector)], end = 4 - start, start + size  # the builder counts back from its end
    builder = Builder()
    root_from_end = _Encoder(builder, places).table(root)
    body = bytes(builder.Bytes[builder.Head() :])
    length = aligned(8 + header_size + len(body), alignment)
    head = struct.pack("<I4s", length - root_from_end, identifier)
    return [head, bytes(header_size), body.rjust(length - 8 - header_size, b"\0"), *tail]


def _streamed(draft: Draft) -> Iterator[Bytes]:
    for value in draft.values():
        if type(value) is Bytes:
            yield value
        elif type(value) is Draft:
            yield from _streamed(value)
        elif type(value) is list and value and type(value[0]) is Draft:
            for item in value:
                yield from _streamed(item)


class _Encoder:
    def __init__(self, builder: Builder, places: dict[int, int]) -> None:
        self._builder, self._places = builder, places
        self._shared: dict[tuple[bytes, int], int] = {}

    def table(self, draft: Draft) -> int:
        entries: list[tuple[int, Any, Any]] = []  # a slot, a number's type or None, and a value
        for slot, (name, field) in _fields(draft.kind).items():
            if name not in draft:
                continue
            value = draft[name]
            if field.form == "number":
                entries.append((slot, field.item, value))
            elif field.form == "union":
                entries.append((slot, UBYTE, field.item.index(value.kind) + 1))
                entries.append((slot + 1, None, self.table(value)))
            else:
                entries.append((slot, None, self._offset_to(field, value)))
        builder = self._builder
        builder.StartObject(max((slot + 1 for slot, _, _ in entries), default=0))
        for slot, kind, value in entries:
            if kind is None:
                builder.PrependUOffsetTRelative(value)
            else:
                builder.Prepend(kind, value)
            builder.Slot(slot)
        return int(builder.EndObject())

    def _offset_to(self, field: Field[Any], value: Any) -> int:
        builder = self._builder
        if field.form == "child":
            return self.table(value)
        if field.form == "span":
            return self._places[id(value)]
        if field.form == "children":
            items = list(map(self.table, value))
            builder.StartVector(4, len(items), 4)
            for item in reversed(items):
                builder.PrependUOffsetTRelative(item)
            return int(builder.EndVector())
        if field.form == "text":
            return self._vector(value + b"\0", len(value), 1, _MAX_SHARED_TEXT)
        data = struct.pack(f"<{len(value)}{field.item.packer_type.format[-1]}", *value)
        return self._vector(data, len(value), field.item.bytewidth, _MAX_SHARED_NUMBERS)

    def _vector(self, data: bytes, count: int, width: int, max_shared: int) -> int:
        builder = self._builder
        if count > max_shared or (data, count) not in self._shared:
            builder.StartVector(1, len(data), max(width, 4))
            builder.head -= len(data)
            builder.Bytes[builder.head : builder.head + len(data)] = data
            builder.vectorNumElems = count
            self._shared[data, count] = builder.EndVector()
        return self._shared[data, count]
