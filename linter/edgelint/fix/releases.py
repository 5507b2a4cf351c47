"""Checks that a fix needs nothing that the app lacks, and breaks no release that it may have."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from edgelint.findings.check import Check
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.lowering.releases import Release


class ExpectedFailure(NamedTuple):
    target: str
    program: str
    release: Release | None  # None where the app lacks something
    outcome: Outcome
    reason: str


class Failures(Counter[ExpectedFailure]):
    def first_regression(self, original: Callable[[], "Failures"]) -> str | None:
        """Describes the first failure that the original does not have.

        Where a program failed already, only a change to silently wrong results counts.
        """
        before = original() if self else self
        failing = {failure[:3] for failure in before}
        for new in self - before:
            if new.release is None:
                return new.reason
            if new.outcome is Outcome.WRONG_RESULTS or new[:3] not in failing:
                advice = "name your release with --executorch to get it"
                return f"{new.reason} in ExecuTorch {new.release}; {advice}"
        return None


def failures_by_release(check: Check, is_the_original: bool = False) -> Failures:
    """What the app lacks, and the failures on releases other than the assumed one.

    For a fixed program, those that the assumed release has too are omitted: the rules report them.
    """
    failures = Failures()
    for target, engine in check.engines.items():
        for program, graph in engine.graphs.items():
            if not (is_the_original or program.is_edited):
                continue
            for problem in graph.forecast.problems if graph.has_own_forecast else ():
                if (failure := problem.failure).is_of_the_app:
                    lack = target.name, program.name, None, failure.outcome, failure.reason
                    failures[ExpectedFailure(*lack)] = 1
            for release in graph.options.runtime.other_releases:
                reported = {problem.failure.reason for problem in graph.forecast.problems}
                for problem in graph.in_release(release).forecast.problems:
                    outcome, reason = problem.failure.outcome, problem.failure.reason
                    if outcome is Outcome.UNKNOWN or (reason in reported and not is_the_original):
                        continue
                    key = ExpectedFailure(target.name, program.name, release, outcome, reason)
                    failures[key] += 1
    return failures
