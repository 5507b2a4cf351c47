"""Writes a fixed .pt2, and runs it in PyTorch."""

import gc
import importlib.util
from typing import IO

from edgelint.errors import ModelError
from edgelint.fix.constants import Constants
from edgelint.fix.format import Draft, Format, Source, States
from edgelint.fix.pt2_tensors import DataChange, state_members, with_contiguous_samples
from edgelint.formats.model_file import open_model
from edgelint.formats.pt2 import io_record
from edgelint.formats.pt2.archive import Archive
from edgelint.formats.pt2.archive_writer import rewrite
from edgelint.formats.pt2.container import locate_programs
from edgelint.formats.pt2.program_writer import write_program
from edgelint.worker.protocol import NEEDS_TORCH, Agreement, Step
from edgelint_passes.ir import Model


class Pt2(Format):
    runs_where, needs_lowering, outcome_if_not_run = "in PyTorch", True, "unchecked"

    def draft(self, model: Model, states: States, constants: Constants) -> Draft:
        return _Pt2Draft(self.source, model, states, constants)

    def compare(self, fixed: str, step: Step) -> Agreement:
        if not importlib.util.find_spec("torch"):
            raise ModelError(f"verification {NEEDS_TORCH}")
        return self.source.worker.compare_in_torch(self.source.path, fixed, step)


class _Pt2Draft(Draft):
    """A fixed .pt2. It keeps no graph alive, so reading the new file does not double the memory."""

    def __init__(self, source: Source, model: Model, states: States, constants: Constants) -> None:
        self._source, self._archive, self._constants = source, Archive(source.file), constants
        self._located = locate_programs(self._archive)
        self._graphs = {
            members.graph: write_program(program, quotes_infinity=not members.is_flat)
            for members, program in zip(self._located, model.programs, strict=True)
            if program.is_edited
        }
        self._boundaries = {p.name: p.new_boundaries for p in model.programs if p.new_boundaries}
        self._changes = {
            program.name: DataChange(
                [value.state_name for value in state.added],
                {v.state_name for v in state.dropped} - {v.state_name for v in program.state},
                program.old_layouts,
                program.reshaped,
            )
            for program, state in states.items()
        }
        self._outline = _outline_of(model)

    def write(self, out: IO[bytes]) -> None:
        archive, small = self._archive, self._graphs | self._boundary_members()
        for members in self._located:
            name, layouts = members.sample_inputs, self._changes[members.name].old_layouts
            if layouts and self._has_content(name):
                samples = small.get(name) or archive.read(name)
                small[name] = with_contiguous_samples(samples, layouts)
        state = state_members(archive, self._changes, self._constants, self._source.scratch)
        gc.collect(0)  # frees the first graph before the second is read
        rewrite(archive, small | state, out)

    def read_back(self, written: IO[bytes]) -> Model:
        with open_model(written) as (model, _):
            has_its_constants = all(
                program.weights.can_read(value)
                for program in model.programs
                for value in program.state
                if value.state_name in self._changes[program.name].added
            )
        if not has_its_constants or _outline_of(model) != self._outline:
            raise ModelError("it does not hold the fixed graph")
        return model

    def _has_content(self, member: str) -> bool:
        return member in self._archive.members and self._archive.members[member].file_size > 0

    def _boundary_members(self) -> dict[str, bytes]:
        """The sample inputs and the record of scales, where inputs or outputs became integers."""
        changed, source = {}, self._source
        located = [members for members in self._located if members.name in self._boundaries]
        for members in located:
            inputs = [port for port in self._boundaries[members.name] if port.side == "input"]
            if inputs and self._has_content(members.sample_inputs):
                if not importlib.util.find_spec("torch"):
                    message = f"float-io has to convert the sample inputs, which {NEEDS_TORCH}"
                    raise ModelError(message)
                samples = source.worker.quantize_samples(source.path, members.name, inputs)
                changed[members.sample_inputs] = samples
        if located:
            name = f"{located[0].extra_folder}/{io_record.NAME}"
            recorded = self._archive.read(name) if name in self._archive.members else None
            changed[name] = io_record.updated(recorded, self._boundaries)
        return changed


def _outline_of(model: Model) -> list[object]:
    """A summary of the graphs, to tell whether a file that is read back holds the same ones."""
    outline: list[object] = []
    for program in model.programs:
        calls = [hash((n.operator.name, *(v.name for v in n.inputs))) for n in program.nodes]
        ports = [(side, position, str(value.type)) for side, position, value in program.boundary()]
        outline.append((calls, ports))
    return outline
