"""Applies the fixes to the graphs in memory, and spells the result as the file would."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from edgelint.checks.checking import Check, Project
from edgelint.child.protocol import Stage
from edgelint.config.settings import Settings
from edgelint.disk.scratch import Scratch
from edgelint.fix.choosing import Chooser, Kind
from edgelint.fix.constants import ConstantFiles
from edgelint.fix.remarks import remarks_on
from edgelint.formats.opening import ModelFile
from edgelint.formats.pt2.container import locate_programs
from edgelint.formats.pt2.program_writer import write_program
from edgelint.results import Outcome
from edgelint_passes.ir.layouts import TensorType
from edgelint_passes.ir.model import Boundary, Model
from edgelint_passes.rewrite.state import StateChange


class DataChange(NamedTuple):
    """What a fix does to one program, beyond its graph."""

    added: list[str]
    dropped: set[str]
    old_layouts: list[TensorType]
    reshaped: dict[str, TensorType]


class Plan(NamedTuple):
    """A fix that is worked out, but not yet written. It keeps no graph alive."""

    outcome: Outcome
    stages: list[Stage]  # one for each grade that had a fix
    changes: dict[str, DataChange]  # by program
    outline: list[object]
    untouched: Outcome
    kinds: Sequence[Kind] = ()  # in the order of their first fixes
    edited: Sequence[str] = ()  # the names of the programs

    def not_fixed(self, problems: list[str]) -> Outcome:
        """What is reported is then what is still in the file."""
        self.untouched.problems = [f"not fixed: {problem}" for problem in problems]
        self.untouched.verification = self.outcome.verification
        return self.untouched


def plan_fixes(
    path: str,
    file: ModelFile,
    settings: Settings,
    project: Project,
    scratch: Scratch | None,
    admits: Callable[[Kind], bool] = lambda kind: True,
) -> Plan:
    """New constants go into the folder `scratch`. Without one they are not computed."""
    check = Check(path, file.model, settings, project)
    untouched = check.run()
    held = Counter((e.match.rule, e.match.held_back) for each in check.found.values() for e in each)
    untouched.remarks += [
        f"held back {count} {rule}, as {reason}" for (rule, reason), count in held.items() if reason
    ]
    if untouched.problems or not any(each.fix for each in untouched.by_target):
        return Plan(untouched, [], {}, [], untouched)
    files = ConstantFiles(scratch or Scratch())
    states = {program: StateChange(program) for program in file.model.programs}

    chooser = Chooser(file.model, settings, admits)

    stages = []
    # The safer fixes go first and alone, so that verification can hold each grade to its promise.
    for grade in settings.grades:
        done = Counter(check.fixed)
        check.fix(partial(chooser.wants, grade))
        if (rules := list(Counter(check.fixed) - done)) and not check.faults:
            for program, state in states.items():
                state.settle(partial(files.store, program) if scratch else lambda v, _: v.name)
            stages.append(
                Stage(rules, grade, _graphs(file), _boundaries(file.model), files.by_name)
            )
    # Settling merges equal constants, and drops weights.
    outcome = check.run() if any(state.added for state in states.values()) else check.outcome()
    outcome.fixed = dict(Counter(check.fixed))
    if stages:
        outcome.before, outcome.after = untouched.deployments, outcome.deployments
    outcome.remarks += [*untouched.remarks, *remarks_on(list(states.values()), outcome)]
    outcome.remarks += [*chooser.remarks, *check.unbuilt]
    changes = {
        program.name: DataChange(
            [value.state_name for value in state.added],
            {value.state_name for value in state.dropped} - {v.state_name for v in program.state},
            program.old_layouts,
            program.reshaped,
        )
        for program, state in states.items()
    }
    edited = [program.name for program in file.model.programs if program.is_edited]
    kinds = [kind for kind in chooser.kinds if kind.rule in outcome.fixed]
    return Plan(outcome, stages, changes, outline_of(file.model), untouched, kinds, edited)


def _graphs(file: ModelFile) -> dict[str, bytes]:
    if file.archive is None:
        return {}
    located = locate_programs(file.archive)
    return {
        members.graph: write_program(program, quotes_infinity=not members.is_flat)
        for members, program in zip(located, file.model.programs, strict=True)
        if program.is_edited
    }


def _boundaries(model: Model) -> dict[str, list[Boundary]]:
    return {each.name: list(each.new_boundaries) for each in model.programs if each.new_boundaries}


def outline_of(model: Model) -> list[object]:
    """Enough to tell whether a file that is read back holds these graphs."""
    return [
        (
            [
                hash((node.operator.name, *(value.name for value in node.inputs)))
                for node in program.nodes
            ],
            [(side, position, str(value.type)) for side, position, value in program.boundary()],
        )
        for program in model.programs
    ]
