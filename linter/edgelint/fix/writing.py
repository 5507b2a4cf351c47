"""Writes a planned fix beside the file, reads it back, and only then replaces the file."""

import gc
import importlib.util
from typing import IO

from edgelint.checks.checking import own_fault
from edgelint.child.client import Worker
from edgelint.child.protocol import NEEDS_TORCH, Stage
from edgelint.disk.replacing import Original, syncing
from edgelint.disk.scratch import Scratch
from edgelint.errors import ModelError
from edgelint.fix.data import state_members, with_contiguous_samples
from edgelint.fix.planning import Plan, outline_of
from edgelint.formats.opening import open_model
from edgelint.formats.pt2 import io_record
from edgelint.formats.pt2.archive import Archive
from edgelint.formats.pt2.archive_writer import rewrite
from edgelint.formats.pt2.container import locate_programs
from edgelint_passes.ir.model import Boundary


def write(
    plan: Plan, original: Original, archive: Archive, worker: Worker, scratch: Scratch
) -> None:
    final = plan.stages[-1]
    small = final.graphs | _boundary_members(archive, final.boundaries, original.path, worker)
    for each in locate_programs(archive):
        name, layouts = each.sample_inputs, plan.changes[each.name].old_layouts
        if layouts and name in archive.members and archive.members[name].file_size:
            small[name] = with_contiguous_samples(small.get(name) or archive.read(name), layouts)
    members = small | state_members(archive, plan.changes, final.constants, scratch)
    gc.collect(0)  # frees the first graph before the second is read
    with original.replacement() as out:
        rewrite(archive, members, out)
        with syncing(out):
            _validate(out, plan)
    plan.outcome.remarks += boundary_remarks(final)


def boundary_remarks(stage: Stage) -> list[str]:
    return [
        f"{side} {position} ({name}) is now {using.dtype}, with scale {using.scale!r} "
        f"and zero point {using.zero_point}"
        for boundaries in stage.boundaries.values()
        for side, position, name, using in boundaries
    ]


def _boundary_members(
    archive: Archive, boundaries: dict[str, list[Boundary]], path: str, worker: Worker
) -> dict[str, bytes]:
    members = {}
    located = [each for each in locate_programs(archive) if each.name in boundaries]
    for each in located:
        inputs = [boundary for boundary in boundaries[each.name] if boundary.side == "input"]
        if (
            inputs
            and each.sample_inputs in archive.members
            and archive.members[each.sample_inputs].file_size
        ):
            if not importlib.util.find_spec("torch"):
                raise ModelError(f"float-io has to convert the sample inputs, which {NEEDS_TORCH}")
            members[each.sample_inputs] = worker.quantize_samples(path, each.name, inputs)
    if located:
        name = f"{located[0].extra_folder}/{io_record.NAME}"
        members[name] = io_record.updated(
            archive.read(name) if name in archive.members else None, boundaries
        )
    return members


def _validate(written: IO[bytes], plan: Plan) -> None:
    try:
        with open_model(written) as file:
            is_as_planned = outline_of(file.model) == plan.outline and all(
                program.weights.can_read(value)
                for program in file.model.programs
                for value in program.state
                if value.state_name in plan.changes[program.name].added
            )
    except ModelError as error:
        raise ModelError(own_fault(f"the fixed file cannot be read back: {error}")) from None
    if not is_as_planned:
        raise ModelError(own_fault("the fixed file does not hold the fixed graph"))
