"""Applies the fixes to the graphs in memory, and spells the result as the file would."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

from edgelint.checks.checking import Check, Project
from edgelint.child.protocol import Stage
from edgelint.config.settings import Settings
from edgelint.disk.scratch import Scratch
from edgelint.fix.constants import ConstantFiles
from edgelint.formats.opening import ModelFile
from edgelint.formats.pt2.container import locate_programs
from edgelint.formats.pt2.program_writer import write_program
from edgelint.results import Outcome
from edgelint_passes.ir.layouts import TensorType
from edgelint_passes.ir.model import Boundary, Model
from edgelint_passes.rewrite.edits import MakeContiguous, Precompute
from edgelint_passes.rewrite.state import StateChange
from edgelint_passes.rules.match import Fix, Grade, Match
from edgelint_passes.wording import counted, in_bytes

_NOTABLE_GROWTH, _MAX_NAMED = 0.02, 3


class DataChange(NamedTuple):
    """What a fix does to one program, beyond its graph."""

    added: list[str]
    dropped: set[str]
    old_layouts: list[TensorType]


class Plan(NamedTuple):
    """A fix that is worked out, but not yet written. It keeps no graph alive."""

    outcome: Outcome
    stages: list[Stage]  # one for each grade that had a fix
    changes: dict[str, DataChange]  # by program
    outline: list[object]
    untouched: Outcome


def plan_fixes(
    path: str, file: ModelFile, settings: Settings, project: Project, scratch: Scratch | None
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

    lack_numpy: set[str] = set()

    def is_wanted(grade: Grade, match: Match) -> bool:
        if not (match.fix and match.fix.grade <= grade and settings.allows_fix(match)):
            return False
        if _computes_a_tensor(match.fix) and not find_spec("numpy"):
            lack_numpy.add(match.rule)
            return False
        return True

    stages = []
    # The safer fixes go first and alone, so that verification can hold each grade to its promise.
    for grade in settings.grades:
        done = Counter(check.fixed)
        check.fix(partial(is_wanted, grade))
        if (rules := list(Counter(check.fixed) - done)) and not check.faults:
            for program, state in states.items():
                state.settle(partial(files.store, program) if scratch else lambda value: value.name)
            stages.append(
                Stage(rules, grade, _graphs(file), _boundaries(file.model), files.by_name)
            )
    # Settling merges equal constants, and drops weights.
    outcome = check.run() if any(state.added for state in states.values()) else check.outcome()
    outcome.fixed = dict(Counter(check.fixed))
    if stages:
        outcome.before, outcome.after = untouched.deployments, outcome.deployments
    outcome.remarks += [*untouched.remarks, *_remarks(list(states.values()), outcome)]
    if lack_numpy:
        names = ", ".join(sorted(lack_numpy))
        outcome.remarks.append(f"fixing {names} needs numpy: install edgelint[numpy]")
    changes = {
        program.name: DataChange(
            [value.state_name for value in state.added],
            {value.state_name for value in state.dropped} - {v.state_name for v in program.state},
            program.old_layouts,
        )
        for program, state in states.items()
    }
    return Plan(outcome, stages, changes, outline_of(file.model), untouched)


def _computes_a_tensor(fix: Fix) -> bool:
    return any(isinstance(each, Precompute | MakeContiguous) for each in fix.edits)


def _remarks(states: list[StateChange], outcome: Outcome) -> Iterator[str]:
    added = [value.type.nbytes for state in states for value in state.added]
    dropped = [value.type.nbytes for state in states for value in state.dropped]
    if added:
        text = f"the fix stores {counted(len(added), 'constant')} ({in_bytes(sum(added))})"
        text += " that would be computed on every call"
        gone = f", and drops {counted(len(dropped), 'tensor')} ({in_bytes(sum(dropped))})"
        yield text + (gone if dropped else "")
    if folded := [name for state in states for name in state.folded_parameters]:
        names = ", ".join(folded[:_MAX_NAMED]) + (" and others" if folded[_MAX_NAMED:] else "")
        count = counted(len(folded), "parameter")
        yield f"the fix folds {count}, which can then no longer be trained: {names}"
    pairs = zip(outcome.before, outcome.after, strict=False)
    for old, new in ((a.file_bytes, b.file_bytes) for a, b in pairs):
        if old and new and new - old > max(old * _NOTABLE_GROWTH, 4096):
            why = (
                "for those constants"
                if added
                else "since the delegate keeps its own copy of a weight"
            )
            yield f"the .pte grows by about {in_bytes(new - old)}, {why}"


def _graphs(file: ModelFile) -> dict[str, bytes]:
    located = locate_programs(file.archive) if file.archive else []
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
