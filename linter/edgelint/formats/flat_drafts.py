"""Copies of FlatBuffer tables that can be changed, and written out again."""

import struct
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from flatbuffers import Builder

from edgelint.formats.flat_tables import UBYTE, Field, Table, vector_span
from edgelint.formats.pieces import Piece, Stretch, size_of
from edgelint_passes.memory.offsets import MOST_ALIGNMENT, aligned, alignment_of

_LEAST_ALIGNMENT = 32
# A reader visits only as much as a file's size allows, so only short vectors are written once.
_MOST_SHARED_NUMBERS, _MOST_SHARED_TEXT = 8, 256


class UnknownFieldError(Exception):
    """FlatBuffers would drop it without a word."""


class Bytes(NamedTuple):
    """A vector of bytes that is streamed, and never held."""

    pieces: list[Piece]
    alignment: int


class Draft(dict[str, Any]):
    """The fields that are present, by name. A text is bytes, and a table is a draft."""

    def __init__(self, kind: type[Table], /, **fields: Any) -> None:
        super().__init__(fields)
        self.kind: Any = kind


@cache
def _fields(kind: Any) -> dict[int, tuple[str, Field[Any]]]:
    return {each.slot: (name, each) for name, each in vars(kind).items() if isinstance(each, Field)}


def draft_of(table: Table) -> Draft:
    buffer, position = table.source.buffer, table.raw.Pos
    vtable = position - struct.unpack_from("<i", buffer, position)[0]
    count = struct.unpack_from("<H", buffer, vtable)[0] // 2 - 2
    table.source.spend(count // 16)
    draft = Draft(type(table))
    fields = _fields(draft.kind)
    for slot, offset in enumerate(struct.unpack_from(f"<{count}H", buffer, vtable + 4)):
        is_a_member = slot - 1 in fields and fields[slot - 1][1].form == "union"
        if offset and slot in fields:
            name, field = fields[slot]
            draft[name] = _copied(table, field, offset)
        elif offset and not is_a_member:
            raise UnknownFieldError(f"field {slot} of {draft.kind.__name__}")
    return draft


def _copied(table: Table, field: Field[Any], offset: int) -> Any:
    if field.form in ("text", "span"):
        start, size = vector_span(table, offset)
        if field.form == "span":
            alignment = alignment_of([start - table.source.origin], MOST_ALIGNMENT)
            return Bytes([Stretch(start, size)], alignment)
        table.source.spend(size // 64)
        return bytes(table.source.buffer[start : start + size])
    found = field.read(table, offset)
    if type(found) is Table:
        raise UnknownFieldError(f"kind of {type(table).__name__}")
    if field.form == "children":
        return list(map(draft_of, found))
    return draft_of(found) if isinstance(found, Table) else found


def encoded(root: Draft, identifier: bytes, header_size: int = 0) -> list[Piece]:
    """The first piece is the root's offset and the identifier, and `header_size` zeros follow it.

    An offset can only point forward, so the streamed vectors come after all the tables.
    """
    vectors = list(_streamed(root))
    alignment = max([_LEAST_ALIGNMENT, *(each.alignment for each in vectors)])
    tail: list[Piece] = []
    places, end = {}, 0
    for each in vectors:
        size = size_of(each.pieces)
        start = aligned(end + 4, max(each.alignment, 4))
        tail += [bytes(start - 4 - end) + struct.pack("<I", size), *each.pieces]
        places[id(each)], end = 4 - start, start + size  # the builder counts back from its end
    builder = Builder()
    root_from_end = _Encoder(builder, places).table(root)
    body = bytes(builder.Bytes[builder.Head() :])
    length = aligned(8 + header_size + len(body), alignment)
    head = struct.pack("<I4s", length - root_from_end, identifier)
    return [head, bytes(header_size), body.rjust(length - 8 - header_size, b"\0"), *tail]


def _streamed(draft: Draft) -> Iterator[Bytes]:
    for each in draft.values():
        if type(each) is Bytes:
            yield each
        elif type(each) is Draft:
            yield from _streamed(each)
        elif type(each) is list and each and type(each[0]) is Draft:
            for item in each:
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
                entries.append((slot, None, self._referred(field, value)))
        builder = self._builder
        builder.StartObject(max((slot + 1 for slot, _, _ in entries), default=0))
        for slot, kind, value in entries:
            if kind is None:
                builder.PrependUOffsetTRelative(value)
            else:
                builder.Prepend(kind, value)
            builder.Slot(slot)
        return int(builder.EndObject())

    def _referred(self, field: Field[Any], value: Any) -> int:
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
            return self._vector(value + b"\0", len(value), 1, _MOST_SHARED_TEXT)
        data = struct.pack(f"<{len(value)}{field.item.packer_type.format[-1]}", *value)
        return self._vector(data, len(value), field.item.bytewidth, _MOST_SHARED_NUMBERS)

    def _vector(self, data: bytes, count: int, width: int, most_shared: int) -> int:
        builder = self._builder
        if count > most_shared or (data, count) not in self._shared:
            builder.StartVector(1, len(data), max(width, 4))
            builder.head -= len(data)
            builder.Bytes[builder.head : builder.head + len(data)] = data
            builder.vectorNumElems = count
            self._shared[data, count] = builder.EndVector()
        return self._shared[data, count]
