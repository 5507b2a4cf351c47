"""Applies the fixes to a model's graphs in memory, grade by grade."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from edgelint.findings.check import Check
from edgelint.fix.chooser import Chooser, Kind
from edgelint.fix.constants import ConstantFiles
from edgelint.fix.format import Draft, Format
from edgelint.fix.notices import notices_on
from edgelint.fix.releases import Failures, failures_by_release
from edgelint.results import Outcome
from edgelint.worker.protocol import Step
from edgelint_passes.editing.fix import Grade
from edgelint_passes.editing.state import StateChange
from edgelint_passes.ir import Model
from edgelint_passes.ir.text import graph_lines

Admits = Callable[[Kind], bool]


class Plan(NamedTuple):
    """A fix that is worked out, but not yet written."""

    outcome: Outcome
    untouched: Outcome
    draft: Draft | None = None  # None where there is nothing to write
    steps: Sequence[Step] = ()  # one for each grade that had a fix
    kinds: Sequence[Kind] = ()  # in the order of their first fixes
    failures: Failures = Failures()  # predicted for other releases, if the user named none
    graph_lines: Sequence[str] = ()  # for a preview


def plan_fixes(
    check: Check, model: Model, format: Format, admits: Admits, last_grade: Grade, is_preview: bool
) -> Plan:
    settings = format.source.settings
    untouched = check.run()
    if untouched.findings and not untouched.problems and (blockers := format.prepare(model)):
        untouched = check.run()
        untouched.notices += blockers
    matches = (entry.match for entries in check.found.values() for entry in entries)
    held = Counter((match.rule, match.held_back) for match in matches)
    untouched.notices += [
        f"held back {count} {rule}, as {reason}" for (rule, reason), count in held.items() if reason
    ]
    if untouched.problems or not any(finding.fix for finding in untouched.by_target):
        return Plan(untouched, untouched)

    files, chooser = ConstantFiles(format.source.scratch), Chooser(model, settings, admits)
    states = {program: StateChange(program) for program in model.programs}
    computes_constants = not (is_preview and format.needs_lowering)
    steps = []
    # The safer fixes go first and alone, so that each grade is verified at its own tolerance.
    for grade in (grade for grade in settings.grades if grade <= last_grade):
        done = Counter(check.fixed)
        check.fix(partial(chooser.wants, grade))
        if (rules := list(Counter(check.fixed) - done)) and not check.faults:
            for program, state in states.items():
                store = partial(files.store, program)
                state.settle(store if computes_constants else lambda value, _: value.name)
            steps.append(_step(grade, rules, model))
    # Check again if constants were added: `settle` merges equal ones, and drops unused weights.
    outcome = check.run() if any(state.added for state in states.values()) else check.outcome()
    outcome.fixed = dict(Counter(check.fixed))
    if steps:
        outcome.before, outcome.after = untouched.deployments, outcome.deployments
    outcome.notices += [*untouched.notices, *notices_on(list(states.values()), outcome)]
    outcome.notices += [*chooser.notices, *check.build_errors]
    if outcome.problems or not steps:
        return Plan(outcome, untouched)
    return Plan(
        outcome,
        untouched,
        format.draft(model, states, files.by_name),
        steps,
        [kind for kind in chooser.kinds if kind.rule in outcome.fixed],
        failures_by_release(check),
        graph_lines(model) if is_preview else (),
    )


def _step(grade: Grade, rules: list[str], model: Model) -> Step:
    edited = [program for program in model.programs if program.is_edited]
    return Step(grade, rules, {program.name: list(program.new_boundaries) for program in edited})
