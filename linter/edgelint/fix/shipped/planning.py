"""Works out the fix of a .pte: its graphs, its arenas, and the pieces of the new file."""

from collections.abc import Callable
from typing import IO, NamedTuple

from edgelint.checks.checking import Project
from edgelint.config.settings import Settings
from edgelint.disk.scratch import Scratch
from edgelint.fix.choosing import Kind, first_at_fault
from edgelint.fix.planning import Plan, plan_fixes
from edgelint.formats import limits
from edgelint.formats.flat_drafts import UnknownFieldError
from edgelint.formats.opening import ModelFile
from edgelint.formats.pieces import Piece, Stretch
from edgelint.formats.pte.program import read_pte
from edgelint.formats.pte.writer import PteDraft
from edgelint_passes.ir.model import Model, Program
from edgelint_passes.memory.planning import Memory, as_planned, planned_again
from edgelint_passes.memory.replay import first_fault


class Rewrite(NamedTuple):
    plan: Plan
    model: Model
    memory: dict[Program, Memory]  # for the edited methods
    pieces: list[Piece]

    @property
    def growth(self) -> str | None:
        for program, memory in self.memory.items():
            assert program.shipped
            if not memory.fits(program.shipped.arenas):
                return f"the arena of {program.name} would grow"
        return None


def plan_rewrite(
    path: str, file: IO[bytes], model: Model, settings: Settings, project: Project, scratch: Scratch
) -> Rewrite:
    def attempt(
        model: Model, admits: Callable[[Kind], bool], unknown: str | None = None
    ) -> Rewrite:
        remarks = _note_obstacles(model, unknown)
        plan = plan_fixes(path, ModelFile(model, None), settings, project, scratch, admits)
        plan.outcome.remarks += remarks if plan.outcome.findings else []
        shares_state = sum(not each.is_getter for each in model.programs) > 1
        edited = (each for each in model.programs if each.is_edited and not plan.outcome.problems)
        memory = {p: planned_again(p.graph, p.shipped, shares_state) for p in edited if p.shipped}
        return Rewrite(plan, model, memory, [])

    rewrite, left_out = attempt(model, lambda kind: True), dict[Kind, str]()
    if not rewrite.memory:
        return rewrite
    try:
        draft = PteDraft(file)
    except UnknownFieldError as error:
        unknown = f"it has an unknown {error}, which writing would drop; upgrade edgelint"
        return attempt(read_pte(file), lambda kind: False, unknown)
    while growth := rewrite.growth:
        kind, why = first_at_fault(
            rewrite.plan.kinds, growth, lambda admits: attempt(read_pte(file), admits).growth
        )
        left_out[kind] = why
        rewrite = attempt(read_pte(file), lambda kind: kind not in left_out)
    rewrite.plan.outcome.remarks += [kind.left_out(why) for kind, why in left_out.items()]
    if not rewrite.memory:
        return rewrite
    constants = rewrite.plan.stages[-1].constants
    new = (v for program in rewrite.memory for v in program.state if v.recipe)
    files = {v.state_name: Stretch(0, v.type.nbytes, constants[v.state_name].file) for v in new}
    return rewrite._replace(pieces=draft.pieces(rewrite.model, rewrite.memory, files))


def _note_obstacles(model: Model, unknown: str | None) -> list[str]:
    """Returns a remark for each method that will be left as it is."""
    remarks = []
    for program in model.programs:
        assert program.shipped
        obstacle = program.shipped.obstacle = unknown or _obstacle_in(program)
        subject = "it" if unknown or not model.programs[1:] else program.name
        remarks += [f"{subject} is not rewritten, because {obstacle}"] if obstacle else []
    return list(dict.fromkeys(remarks))


def _obstacle_in(program: Program) -> str | None:
    shipped = program.shipped
    assert shipped
    if shipped.obstacle or program.graph.output.position > limits.PTE_NODES_TO_FIX:
        return shipped.obstacle or f"it has more than {limits.PTE_NODES_TO_FIX:,} instructions"
    if any(not value.dtype.bits for value in shipped.places):
        return "it has a dtype that edgelint does not know"
    # As when a backend's own planner lays one tensor inside another.
    fault = first_fault(as_planned(program.graph, shipped))
    return fault and f"its tensors share memory in a way that edgelint cannot follow ({fault})"
