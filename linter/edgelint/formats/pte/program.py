"""An ExecuTorch program. The file is mapped, and the pages that hold weights are never touched."""

import mmap
import re
import struct
from typing import IO

from edgelint.errors import ModelError
from edgelint.formats.delegates import xnnpack
from edgelint.formats.flat_tables import CORRUPTION, Source, Span
from edgelint.formats.pte import schema
from edgelint.formats.pte.dataflow import read_method
from edgelint_passes.ir.model import Delegate, Medium, Model, Program

_MAGIC = b"ET12"
_EXTENDED_HEADER = struct.Struct("<8x4s4xQQ")
_SCALE_GETTER = re.compile(r"(?:(.+)_)?(input|output)(\d{1,6})_scale")


def read_pte(file: IO[bytes]) -> Model:
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        if mapped[4:8] != _MAGIC:
            raise ModelError(f".pte version {mapped[4:8].decode()} is unknown; edgelint reads ET12")
        try:
            return _read(Source(mapped))
        except CORRUPTION as error:
            is_ours = type(error) is ValueError
            cause = str(error)[:200] if is_ours else "an offset or an index is out of range"
        # Raised here, where no traceback still holds a view of the mapping.
        raise ModelError(f"the .pte is truncated or corrupt ({cause})")


def _read(source: Source) -> Model:
    root = source.root(schema.Program)
    segments = _segments(source, root)
    blobs = [[each.data for each in root.backend_delegate_data], segments]
    programs = [
        read_method(plan, [_delegate(source, each, blobs) for each in plan.delegates])
        for plan in root.execution_plan
    ]
    if not programs:
        raise ValueError("it has no method")
    _note_recorded_scales(programs)
    model = Model(programs, Medium.RECORD, ".pte")
    tables = filter(None, [root.constant_segment, *root.mutable_data_segments])
    own = {table.segment_index for table in tables if table.offsets[1]}
    inline = [each.storage for each in root.constant_buffer]
    model.weight_bytes = sum(size for _, size in inline + [segments[index] for index in own])
    others = blobs[0] + [span for index, span in enumerate(segments) if index not in own]
    model.delegate_bytes = sum(size for _, size in others)
    return model


def _segments(source: Source, root: schema.Program) -> list[Span]:
    magic, program_size, base = _EXTENDED_HEADER.unpack_from(source.buffer)
    if not magic.startswith(b"eh"):
        program_size = base = 0
    spans = [(base + each.offset, each.size) for each in root.segments]
    if max([program_size, *(start + size for start, size in spans if size)]) > len(source.buffer):
        raise ValueError("its data runs past the end of the file")
    return spans


def _delegate(source: Source, table: schema.BackendDelegate, blobs: list[list[Span]]) -> Delegate:
    backend, reference = table.id, table.processed
    if backend != xnnpack.BACKEND or reference is None:
        return Delegate(backend)
    start, _ = blobs[reference.location][reference.index]
    return xnnpack.describe(source, start)


def _note_recorded_scales(programs: list[Program]) -> None:
    """ExecuTorch stores them as methods, such as `input0_scale` or `encode_output1_scale`."""
    recorded: dict[str | None, set[tuple[str, int]]] = {None: set()}
    for program in programs:
        if match := _SCALE_GETTER.fullmatch(program.name):
            recorded.setdefault(match[1], set()).add((match[2], int(match[3])))
    for program in programs:
        if not program.is_getter:
            program.recorded_scales = recorded[None] | recorded.get(program.name, set())
