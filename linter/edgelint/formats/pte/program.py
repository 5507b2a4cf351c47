"""An ExecuTorch program, alone or inside a bundled program."""

import re
import struct
from functools import partial
from typing import IO

from edgelint.formats.delegates import ethos_u, xnnpack
from edgelint.formats.flat_tables import Source, Span
from edgelint.formats.pte import external, schema
from edgelint.formats.pte.dataflow import read_method
from edgelint.formats.pte.mapped_file import check_version, read_mapped
from edgelint.formats.pte.values import Tensor
from edgelint.formats.pte.weights import Block, PteWeights
from edgelint_passes.ir import Medium, Model, Program, Value
from edgelint_passes.ir.model import Delegate
from edgelint_passes.memory.shared_state import mark_persistent_places

_EXTENDED_HEADER = struct.Struct("<8x4s4xQQ")
_SCALE_GETTER = re.compile(r"(?:(.+)_)?(input|output)(\d{1,6})_scale")


def read_pte(file: IO[bytes], path: str | None = None) -> Model:
    """`path` is where the file will be, which decides which .ptd files are its own."""
    return read_mapped(file, ".pte", partial(_read, file, path or getattr(file, "name", None)))


def locate_program(source: Source) -> Span:
    is_bundled = source.buffer[4:6] == b"BP"
    return source.root(schema.BundledProgram).program if is_bundled else (0, len(source.buffer))


def _read(file: IO[bytes], path: object, source: Source) -> Model:
    start, size = locate_program(source)
    check_version(source, start, ".pte", b"ET12")
    contents = _Contents(source, start, size)
    programs = [contents.read_method(plan) for plan in contents.root.execution_plan]
    if not programs:
        raise ValueError("it has no method")
    if any(block.start + block.size > len(source.buffer) for block in contents.blocks.values()):
        raise ValueError("a weight runs past the end of the file")
    _note_recorded_scales(programs)
    model = Model(programs, Medium.PTE, ".pte")
    model.can_share_arenas = mark_persistent_places(programs)
    model.file_bytes = size  # a bundle's test cases do not ship
    model.weight_bytes, model.delegate_bytes = contents.sizes()
    if contents.needs:
        model.external, blocks = external.resolve(contents.needs, path)
        contents.blocks |= blocks
    weights = PteWeights(file, contents.blocks, contents.opaque, start)
    names = {program.name for program in programs}
    for program in programs:
        program.weights = weights
        program.is_for_training = f"__et_training_gradients_index_{program.name}" in names
        assert program.pte
        program.pte.is_bundled, program.pte.has_constants = bool(start), contents.has_table
        program.pte.has_inline_constants = not contents.has_a_segment
    model.duplicate_weights = weights.duplicate_weights(contents.names, contents.movable)
    return model


class _Contents:
    def __init__(self, source: Source, start: int, size: int) -> None:
        self._source, self.root = source, source.root(schema.Program, start)
        self._segments = _segments(source, self.root, start, size)
        self._inline_blobs = [blob.data for blob in self.root.backend_delegate_data]
        self._named = {
            data.key: self._segments[data.segment_index] for data in self.root.named_data
        }
        self._constants = [buffer.storage[0] for buffer in self.root.constant_buffer]
        if (table := self.root.constant_segment) and (offsets := table.offsets):
            self._constants = [self._segments[table.segment_index][0] + at for at in offsets]
        self.has_table, self.has_a_segment = bool(self._constants), bool(table and table.offsets)
        self.movable: set[Value] = set()  # the weights that the file, and no blob, points to
        initial = (self._segments[state.segment_index] for state in self.root.mutable_data_segments)
        self.opaque = [Block(None, *span) for span in (*self._named.values(), *initial)]
        self.blocks: dict[Value, Block] = {}
        self.names: dict[Value, str] = {}
        self.needs: list[external.Need] = []
        tables = (table for plan in self.root.execution_plan for table in plan.delegates)
        self._has_xnnpack = any(table.id == xnnpack.BACKEND for table in tables)

    def read_method(self, plan: schema.ExecutionPlan) -> Program:
        described: list[tuple[Delegate, list[xnnpack.Weight]]] = []

        def describe(bounds: set[int]) -> list[Delegate]:
            described.extend(self._delegate(table, bounds) for table in plan.delegates)
            return [delegate for delegate, _ in described]

        program, stored = read_method(plan, describe)
        for value, entry in stored.items():
            self.names[value] = f"{entry.name or value.type} of {plan.name}"
            self._place(value, entry)
        for value, key, start, size, is_scales in (n for _, weights in described for n in weights):
            if is_scales:
                if not key or key in self._named:
                    self.blocks[value] = Block(None, self._named[key][0] if key else start, size)
                else:
                    self.needs.append(external.Need(value, key, size))
                continue
            program.delegate_weights.append(value)
            self.names[value] = f"{value.type} in XNNPACK's part of {plan.name}"
            if key and key not in self._named:
                self.needs.append(external.Need(value, key, size))
            else:
                self.blocks[value] = Block(None, self._named[key][0] if key else start, size)
                is_whole = self.has_a_segment and key and self._named[key][1] == size
                self.movable.update([value] if is_whole else ())
        return program

    def sizes(self) -> tuple[int, int]:
        """Of its own weights, and of what its delegates keep."""
        tables = filter(None, [self.root.constant_segment, *self.root.mutable_data_segments])
        own = {table.segment_index for table in tables if table.offsets}
        weights = [buffer.storage for buffer in self.root.constant_buffer]
        weights += [self._segments[index] for index in own]
        others = self._inline_blobs + [
            span for n, span in enumerate(self._segments) if n not in own
        ]
        return sum(size for _, size in weights), sum(size for _, size in others)

    def _place(self, value: Value, entry: Tensor) -> None:
        if entry.is_external:
            self.needs.append(external.Need(value, entry.name, value.type.nbytes))
        elif entry.place:
            table = self.root.mutable_data_segments[entry.state_table]
            start = self._segments[table.segment_index][0] + table.offsets[entry.buffer]
            self.blocks[value] = Block(None, start, value.type.nbytes)
        elif entry.buffer < len(self._constants):
            self.blocks[value] = Block(None, self._constants[entry.buffer], value.type.nbytes)
            self.movable.update([value] if self.has_a_segment else ())

    def _delegate(
        self, table: schema.BackendDelegate, bounds: set[int]
    ) -> tuple[Delegate, list[xnnpack.Weight]]:
        backend, reference = table.id, table.processed
        if reference is None:
            return Delegate(backend), []
        start, size = (self._inline_blobs, self._segments)[reference.location][reference.index]
        self.opaque += [
            Block(None, *span) for span in [(start, size), *(n.value for n in table.compile_specs)]
        ]
        if backend in ethos_u.BACKENDS:
            return ethos_u.describe(backend, self._source, start, size), []
        if backend == xnnpack.BACKEND:
            with self._source.within(start, start + size):
                return xnnpack.describe(self._source, start, bounds)
        parts = [("Program.named_data", f"the named data of {backend[:80]}")]
        return Delegate(
            backend, format_parts=parts if self._named and not self._has_xnnpack else []
        ), []


def _segments(source: Source, root: schema.Program, start: int, size: int) -> list[Span]:
    magic, program_size, base = _EXTENDED_HEADER.unpack_from(source.buffer, start)
    if not magic.startswith(b"eh"):
        program_size = base = 0
    spans = [(base + segment.offset, segment.size) for segment in root.segments]
    if any(length for _, length in spans) and not 0 < program_size <= base:
        raise ValueError("its header does not say where its segments are")
    if max([program_size, *(offset + length for offset, length in spans if length)]) > size:
        raise ValueError("its data runs past the end of the file")
    return [(start + offset, length) for offset, length in spans]


def _note_recorded_scales(programs: list[Program]) -> None:
    """ExecuTorch stores them as methods, such as `input0_scale` or `encode_output1_scale`."""
    recorded: dict[str | None, set[tuple[str, int]]] = {None: set()}
    for program in programs:
        if match := _SCALE_GETTER.fullmatch(program.name):
            recorded.setdefault(match[1], set()).add((match[2], int(match[3])))
    for program in programs:
        if not program.is_getter:
            program.recorded_scales = recorded[None] | recorded.get(program.name, set())
