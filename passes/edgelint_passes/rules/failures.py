"""The base of the rules that report what the forecast expects to fail."""

from collections.abc import Iterator
from typing import ClassVar

from edgelint_passes.forecast.forecast import Problem
from edgelint_passes.ir import Node
from edgelint_passes.lowering.outcomes import Cause, Failure, Outcome
from edgelint_passes.lowering.releases import Release
from edgelint_passes.rules.rewrite_fixes import fix_for_a_failure
from edgelint_passes.rules.rule import Context, Fix, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import Pattern, error, warning

_BY_THE_RECIPE = (
    "lower as the backend's own recipe does, with compile_config="
    'EdgeCompileConfig(_check_ir_validity=False), and set recipe = "backend"'
)


class FailureRule(Rule):
    cause: ClassVar[Cause | None] = None
    usual = Variant(error("lowering fails"), "When it is lowered", outcome=Outcome.FAILS_TO_LOWER)
    at_load = Variant(
        error("the method fails to load on the device"),
        "When it is loaded",
        outcome=Outcome.FAILS_TO_LOAD,
    )
    at_run = Variant(
        error("the method fails when it is called"), "When it runs", outcome=Outcome.FAILS_TO_RUN
    )
    in_silence = Variant(
        error("the results are wrong, with no error"),
        "In its results",
        outcome=Outcome.WRONG_RESULTS,
    )
    impact = Impact.OTHER

    def variant_for(self, outcome: Outcome) -> Variant:
        return next(variant for variant in self.variants if variant.outcome is outcome)


class ForecastRule(FailureRule):
    """Reports the predicted failures that have the subclass's `cause`."""

    if_not_delegated = Variant(
        Pattern.CPU_FAILURE, "On a target with no forecast", only_where_stated=True
    )

    once_lowered = Variant(
        warning("it lowers, and is expected to fail on the device; that was not run"),
        "After lowering, on a target that cannot be run here",
    )

    in_earlier_releases = Variant(
        warning("there the results are wrong, with no error; --executorch names your release"),
        "In the results of earlier releases only, where none is named",
    )

    def check_graph(self, graph: Context) -> Iterator[Match]:
        problems = graph.forecast.problems
        here = {*graph, graph.output} if problems else set()
        for problem in problems:
            node, failure = problem.node, problem.failure
            if node not in here or node.removed or failure.cause is not self.cause:
                continue
            if failure.outcome is Outcome.UNKNOWN or self.has_its_own_rule(problem, graph):
                continue
            variant = self._variant(failure, graph)
            message = with_release(failure, graph.options.runtime.release)
            advice = failure.advice or self.advice_for(problem, graph)
            if failure.is_avoided_by_the_recipe:
                advice = ", or ".join(filter(None, [failure.advice, _BY_THE_RECIPE]))
            fix, topic = self.fix_for(problem, graph), self.topic_of(problem)
            yield self.match(node, message, fix, variant=variant, advice=advice, topic=topic)
        if graph.forecast.may_be_wrong_earlier:
            yield from self._check_earlier_releases(graph)

    def _check_earlier_releases(self, graph: Context) -> Iterator[Match]:
        wrong: dict[Node, dict[Release, Problem]] = {}
        for release in graph.options.runtime.other_releases:
            for problem in graph.in_release(release).forecast.problems:
                failure = problem.failure
                if failure.outcome is Outcome.WRONG_RESULTS and failure.cause is self.cause:
                    wrong.setdefault(problem.node, {})[release] = problem
        variant = self.in_earlier_releases if graph.has_own_forecast else self.if_not_delegated
        for node in [node for node in graph if node in wrong]:
            if not node.removed and not graph.forecast.problem_at(node):
                problem = wrong[node][max(wrong[node])]
                reason, advice = problem.failure.reason, problem.failure.advice
                releases = " and ".join(", ".join(map(str, wrong[node])).rsplit(", ", 1))
                message = f"{reason}, in ExecuTorch {releases} and not in later releases"
                fix, topic = self.fix_for(problem, graph), self.topic_of(problem)
                yield self.match(node, message, fix, variant=variant, advice=advice, topic=topic)

    def _variant(self, failure: Failure, graph: Context) -> Variant:
        if not graph.has_own_forecast:
            return self.if_not_delegated
        is_checkable = graph.target.runs_on_the_host or graph.program.is_lowered
        is_certain = is_checkable or failure.outcome is Outcome.FAILS_TO_LOWER
        is_certain |= failure.cause is Cause.MISSING_BACKEND
        return self.variant_for(failure.outcome) if is_certain else self.once_lowered

    def has_its_own_rule(self, problem: Problem, graph: Context) -> bool:
        """Whether another rule reports the problem in more detail."""
        return False

    def fix_for(self, problem: Problem, graph: Context) -> Fix | None:
        return fix_for_a_failure(problem, graph)

    def advice_for(self, problem: Problem, graph: Context) -> str | None:
        return None

    def topic_of(self, problem: Problem) -> str:
        return problem.sample.name if problem.sample else problem.failure.operator


def with_release(failure: Failure, release: Release) -> str:
    if failure.fixed_in is None:
        return failure.reason
    when = f"in ExecuTorch {release} and no longer in {failure.fixed_in}"
    return f"{failure.reason}, {when}"
