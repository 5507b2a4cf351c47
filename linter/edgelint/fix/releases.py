"""Where no release of ExecuTorch is named, a fix has to be right on each that is known."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from edgelint.findings.check import Check
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.lowering.releases import Release


class ExpectedFailure(NamedTuple):
    target: str
    program: str
    release: Release
    outcome: Outcome
    reason: str


class Failures(Counter[ExpectedFailure]):
    def harm_beside(self, original: Callable[[], "Failures"]) -> str | None:
        """The first failure that a fix has brought, in words.

        Where a program failed already, only a change to silently wrong results counts.
        """
        before = original() if self else self
        failing = {failure[:3] for failure in before}
        for new in self - before:
            if new.outcome is Outcome.WRONG_RESULTS or new[:3] not in failing:
                return (
                    f"{new.reason} in ExecuTorch {new.release}; "
                    "name your release with --executorch to get it"
                )
        return None


def failures_by_release(check: Check, is_the_original: bool = False) -> Failures:
    """What the forecast expects on the releases beside the assumed one.

    Of a fixed program, that leaves out what the assumed release has too, which the rules report.
    """
    found = Failures()
    for target, engine in check.engines.items():
        for program, graph in engine.graphs.items():
            is_due = is_the_original or program.is_edited
            for release in graph.options.runtime.other_releases if is_due else ():
                reported = {problem.failure.reason for problem in graph.forecast.problems}
                failures = (p.failure for p in graph.in_release(release).forecast.problems)
                found.update(
                    ExpectedFailure(target.name, program.name, release, each.outcome, each.reason)
                    for each in failures
                    if each.outcome is not Outcome.UNKNOWN
                    and (is_the_original or each.reason not in reported)
                )
    return found
