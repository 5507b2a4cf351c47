"""Applies the fixes to the graphs in memory, and spells the result as the file would."""

from collections import Counter
from typing import NamedTuple

from edgelint.checks.checking import Check, Project
from edgelint.child.protocol import Stage
from edgelint.config.settings import Settings
from edgelint.formats.opening import ModelFile
from edgelint.formats.pt2.container import locate_programs
from edgelint.formats.pt2.program_writer import write_program
from edgelint.results import Outcome
from edgelint_passes.ir.model import Boundary, Model
from edgelint_passes.rewrite.edits import Precompute
from edgelint_passes.rules.match import Match


class Plan(NamedTuple):
    """A fix that is worked out, but not yet written. It keeps no graph alive."""

    outcome: Outcome
    stages: list[Stage]  # after the safe fixes, and after the unsafe ones
    outline: list[object]


def plan_fixes(path: str, file: ModelFile, settings: Settings, project: Project) -> Plan:
    check = Check(path, file.model, settings, project)
    engine = check.engine

    def is_wanted(match: Match, risky: bool) -> bool:
        fix = match.fix
        if not fix or (fix.risk and not risky) or isinstance(fix.edits[0], Precompute):
            return False
        return settings.allows_fix(match) and not check.silencer.is_silenced(match)

    stages = []
    # The safe fixes go first and alone, so that verification can hold them to exact results.
    for risky in (False, True) if settings.unsafe_fixes or settings.trusted_fixes else (False,):
        done = len(engine.fixed)
        remaining = engine.fix(lambda match: is_wanted(match, risky))  # noqa: B023
        if len(engine.fixed) > done and not engine.faults:
            rules = list(dict.fromkeys(engine.fixed[done:]))
            stages.append(Stage(rules, risky, _graphs(file), _boundaries(file.model)))
    outcome = check.outcome(remaining)
    outcome.fixed = dict(Counter(engine.fixed))
    return Plan(outcome, stages, outline_of(file.model))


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
