"""Writes a fixed .pte with its arenas planned again, and runs it on ExecuTorch's runtime."""

import importlib.util
from collections.abc import Mapping
from functools import cached_property
from typing import IO

from edgelint.errors import ModelError
from edgelint.fix.constants import Constants
from edgelint.fix.format import Draft, Format, Source, States
from edgelint.fix.read_back import MismatchError, replay
from edgelint.formats import limits
from edgelint.formats.flat_writer import UnknownFieldError
from edgelint.formats.pieces import ByteRange, write_pieces
from edgelint.formats.pte.program import read_pte
from edgelint.formats.pte.writer import PteTables
from edgelint.worker.protocol import Agreement, Step, installed_version
from edgelint_passes.ir import Model, Program
from edgelint_passes.memory.planner import Overlap, as_planned, planned_again
from edgelint_passes.memory.replay import first_fault, overwritten_result


class Pte(Format):
    needs_lowering, outcome_if_not_run = False, "replayed"

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._overlaps: dict[Program, set[Overlap]] = {}  # as the original has them
        self._wrong: set[str] = set()  # the methods whose own memory plan gives wrong results
        self._tables: PteTables | None = None

    @cached_property
    def runs_where(self) -> str:  # type: ignore[override]
        return f"on the runtime of ExecuTorch {installed_version()}"

    def prepare(self, model: Model) -> list[str]:
        notices, unknown, self._overlaps = [], None, {}
        try:
            self._tables = PteTables(self.source.file)
        except UnknownFieldError as error:
            unknown = f"it has an unknown {error}, which writing would drop; upgrade edgelint"
        for program in model.programs:
            assert program.pte
            blocker = program.pte.blocker = unknown or self._blocker_in(program)
            subject = "it" if unknown or not model.programs[1:] else program.name
            notices += [f"{subject} is not rewritten, because {blocker}"] if blocker else []
        return list(dict.fromkeys(notices))

    def _blocker_in(self, program: Program) -> str | None:
        pte = program.pte
        assert pte
        if pte.blocker or program.graph.output.position > limits.PTE_NODES_TO_FIX:
            return pte.blocker or f"it has more than {limits.PTE_NODES_TO_FIX:,} instructions"
        if any(not value.dtype.bits for value in pte.places):
            return "it has a dtype that edgelint does not know"
        memory = as_planned(program.graph, pte)
        self._overlaps[program] = memory.overlaps_of_inputs()
        # As when a backend's own planner lays one tensor inside another.
        fault = first_fault(memory)
        if fault and overwritten_result(memory):
            self._wrong.add(program.name)
            return None
        return fault and f"its tensors share memory in a way that edgelint cannot follow ({fault})"

    def draft(self, model: Model, states: States, constants: Constants) -> Draft:
        assert self._tables
        return _PteDraft(self.source, self._tables, model, self._overlaps, constants, self._wrong)

    def compare(self, fixed: str, step: Step) -> Agreement:
        if wrong := sorted(self._wrong.intersection(step.edited)):
            raise ModelError(f"{wrong[0]} of the original gives wrong results to compare with")
        if not all(map(importlib.util.find_spec, ("torch", "executorch"))):
            raise ModelError("that takes edgelint[torch]")
        return self.source.worker.compare_on_the_runtime(self.source.path, fixed, step)


class _PteDraft(Draft):
    notices = ("it needs no new kernel, and an ETRecord of the old file no longer matches",)

    def __init__(
        self,
        source: Source,
        tables: PteTables,
        model: Model,
        overlaps: Mapping[Program, set[Overlap]],
        constants: Constants,
        may_grow: set[str],
    ) -> None:
        self._source, self._tables, self._model, self._constants = source, tables, model, constants
        self._plans = {}
        for program in (program for program in model.programs if program.is_edited):
            assert program.pte
            memory = planned_again(program.graph, program.pte, overlaps[program])
            self._plans[program] = memory
            if not memory.overlaps_of_inputs() <= overlaps[program]:
                self.blocker = f"{program.name} would overwrite an input that it left alone"
            if not (memory.fits(program.pte.arenas) or program.name in may_grow):
                self.blocker = f"the arena of {program.name} would grow"

    def write(self, out: IO[bytes]) -> None:
        new = (value for program in self._plans for value in program.state if value.recipe)
        files = {
            value.state_name: ByteRange(
                0, value.type.nbytes, self._constants[value.state_name].file
            )
            for value in new
        }
        write_pieces(self._tables.pieces(self._model, self._plans, files), self._source.file, out)

    def read_back(self, written: IO[bytes]) -> Model:
        model = read_pte(written, self._source.path)
        try:
            replay(self._model, self._plans, model, self._constants)
        except MismatchError as error:
            raise ModelError(f"it does not hold the fixed graph: {error}") from None
        return model
