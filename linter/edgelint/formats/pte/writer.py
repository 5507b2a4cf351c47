"""A fixed .pte or .bpte, as its new tables and the ranges of the old file that it keeps."""

import struct
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import IO

from edgelint.errors import ModelError
from edgelint.formats.flat_tables import Source
from edgelint.formats.flat_writer import Bytes, UnknownFieldError, draft_of, encoded
from edgelint.formats.pieces import ByteRange, Piece, size_of
from edgelint.formats.pte import data_writer, schema
from edgelint.formats.pte.mapped_file import read_mapped
from edgelint.formats.pte.method_writer import getters_of, update_method
from edgelint.formats.pte.program import locate_program
from edgelint.formats.pte.weights import PteWeights
from edgelint_passes.ir import Model, Program
from edgelint_passes.memory.offsets import MAX_ALIGNMENT, aligned, alignment_of
from edgelint_passes.memory.planner import Memory

# The header's magic and length, the size of the tables, and the segments' start and size.
_HEADER = struct.Struct("<4sIQQQ")
_SHORT_HEADER, _USUAL_ALIGNMENT, _PAGE = 24, 128, 4096


class PteTables:
    """A single-use copy of a file's tables. Raises UnknownFieldError if it would lose a field."""

    def __init__(self, file: IO[bytes]) -> None:
        if unknown := read_mapped(file, ".pte", self._read):
            raise UnknownFieldError(unknown)

    def _read(self, source: Source) -> str | None:
        self._start, self._size = locate_program(source)
        self._identifier = bytes(source.buffer[4:8])
        magic, length, _, base, _ = _HEADER.unpack_from(source.buffer, self._start + 8)
        self._header_length: int = length if magic[:2] == b"eh" else 0
        self._base: int = base if self._header_length else 0
        if magic[:2] == b"eh" and (magic != b"eh00" or length not in (_SHORT_HEADER, _HEADER.size)):
            return "kind of header"
        try:
            self._bundle = draft_of(source.root(schema.BundledProgram)) if self._start else None
            source.origin = self._start
            self._root = draft_of(source.root(schema.Program, self._start))
        except UnknownFieldError as error:
            return str(error)
        return None

    def pieces(
        self, model: Model, plans: Mapping[Program, Memory], constants: Mapping[str, ByteRange]
    ) -> list[Piece]:
        """The fixed file, given the edited methods' memory plans and the new constants by name."""
        root, first = self._root, data_writer.constant_count(self._root)
        before = {entry["data_buffer_idx"] for entry in data_writer.constant_entries(root)}
        state = (value for edited in plans for value in edited.state)
        added = list(dict.fromkeys(value.state_name for value in state if value.recipe))
        numbers = {name: number for number, name in enumerate(added, first)}
        for plan, program in zip(list(root["execution_plan"]), model.programs, strict=True):
            if program in plans:
                memory = plans[program]
                update_method(plan, program, memory, lambda value: numbers[value.state_name])
                root["execution_plan"] += getters_of(program)
        after = {entry["data_buffer_idx"] for entry in data_writer.constant_entries(root)}
        new, same_as = [constants[name] for name in added], _equal_weights(model)
        data, base_after = self._data(before != after, new, same_as)
        stay_inline = all(m.pte and m.pte.has_inline_constants for m in model.programs)
        if not stay_inline and not data_writer.has_a_segment(root):
            data = data_writer.move_into_a_segment(root, data)
        pieces = self._program(data, base_after)
        if self._bundle:
            self._bundle["program"] = Bytes(pieces, self._bundle["program"].alignment)
            pieces = encoded(self._bundle, self._identifier)
        limit = 4 * (self._start + self._size + size_of(new)) + 2**20
        if size_of(pieces) > limit:
            raise ModelError("its tables name the same data over and over")
        return pieces

    def _data(
        self, is_changed: bool, new: list[ByteRange], same_as: dict[int, int]
    ) -> tuple[list[Piece], Callable[[int], int]]:
        """What follows the tables, and where it starts after tables of a given size.

        A runtime may map a segment, and a backend may ask for more than the usual alignment. So
        each keeps its own, both from the file's start and from the first segment's.
        """
        root, base = self._root, self._base
        segments = enumerate(root.get("segments", ()))
        spans = {n: ByteRange(s.get("offset", 0), s["size"]) for n, s in segments if s.get("size")}
        in_file = {n: alignment_of([base + s.start], MAX_ALIGNMENT) for n, s in spans.items()}
        largest = max(in_file.values(), default=_USUAL_ALIGNMENT)
        if is_changed and not data_writer.has_a_segment(root):
            data_writer.lay_out_inline(root, new)
        elif is_changed or same_as:
            usual = min(in_file.values(), default=_USUAL_ALIGNMENT)
            alignments = defaultdict[int, int](lambda: usual)
            ends = {aligned(span.start + span.size, usual) for span in spans.values()}
            for n, (offset, *_) in spans.items():
                # With no padding before a segment, an alignment above a page is a coincidence.
                most = _PAGE if offset in ends else MAX_ALIGNMENT
                alignments[n] = max(in_file[n], alignment_of([offset or usual], most))
            data = data_writer.lay_out_segments(root, self._start + base, alignments, new, same_as)
            return data, partial(aligned, alignment=largest)
        data = [ByteRange(self._start + base, self._size - base)] if base else []
        return data, lambda size: base + aligned(size - base, largest)

    def _program(self, data: list[Piece], base_after: Callable[[int], int]) -> list[Piece]:
        length = self._header_length or (_HEADER.size if size_of(data) else 0)
        tables = encoded(self._root, b"ET12", length)
        size = size_of(tables)
        base = base_after(size) if data else 0
        tables[1] = _HEADER.pack(b"eh00", length, size, base, size_of(data))[:length]
        return [*tables, bytes(max(base - size, 0)), *data]


def _equal_weights(model: Model) -> dict[int, int]:
    """Maps each duplicate weight's start to that of the kept copy, a constant if there is one."""
    same_as: dict[int, int] = {}
    for program in model.programs:
        assert program.pte and isinstance(program.weights, PteWeights)
        for values in program.pte.merged:
            ranked = sorted(values, key=lambda value: not value.is_stored)
            kept, *copies = filter(None, map(program.weights.storage_of, ranked))
            same_as |= {copy.start: kept.start for copy in copies}
    return same_as
