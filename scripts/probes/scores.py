"""Scores the forecast against real lowering. It needs no torch."""

from collections import Counter
from collections.abc import Iterator

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.engine.selection import recipe_named, release_named, target_named
from edgelint_passes.forecast.predicted import Predicted
from edgelint_passes.ir import Program
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.lowering.runtime import Runtime
from probes.notation import WORKS, Seen

NO_ERROR, CAUGHT, VERDICT = "working models without an error", "failures caught", "a verdict"
CALLS, OPERATORS, ARENA = (
    "delegate calls exact",
    "CPU operators within a tenth",
    "arena within a tenth",
)


def forecast_for(program: Program, seen: Seen) -> Predicted:
    target, _, recipe = seen.target.partition("/")
    runtime = Runtime(release_named(seen.release), recipe=recipe_named(recipe or "default"))
    return Predicted(AnalysedGraph(program.graph, program), target_named(target), runtime)


def marks(forecast: Predicted, seen: Seen) -> Iterator[tuple[str, bool]]:
    """Each measure that applies to the observation, and whether the forecast meets it."""
    is_an_error = forecast.outcome.value not in (*WORKS, Outcome.UNKNOWN.value)
    if seen.outcome not in WORKS:
        yield CAUGHT, is_an_error
        return
    # On a target that cannot run here, a predicted failure after lowering is only a warning.
    is_certain = forecast.target.runs_on_the_host or forecast.outcome is Outcome.FAILS_TO_LOWER
    yield NO_ERROR, not (is_an_error and is_certain)
    yield from [(VERDICT, forecast.outcome.value in WORKS)] if seen.target != "qnn" else []
    yield from [(CALLS, len(forecast.delegates) == seen.calls)] if forecast.target.delegate else []
    yield OPERATORS, _is_near(forecast.cpu_operators.total(), seen.kernels.total(), 1)
    yield ARENA, _is_near(forecast.arena_bytes, seen.arena or 0, 512)


def _is_near(forecast: int, real: int, slack: int) -> bool:
    """Whether the forecast is within a tenth, or within `slack`, which is for tiny models."""
    return abs(forecast - real) <= max(slack, real / 10)


class Score:
    def __init__(self) -> None:
        self.tried, self.held = Counter[str](), Counter[str]()

    def add(self, forecast: Predicted, seen: Seen) -> list[str]:
        """Scores one forecast, and returns the marks that it misses."""
        found = dict(marks(forecast, seen))
        self.tried.update(found.keys())
        self.held.update(name for name, holds in found.items() if holds)
        return [name for name, holds in found.items() if not holds]

    def __str__(self) -> str:
        names = (NO_ERROR, CAUGHT, VERDICT, CALLS, OPERATORS, ARENA)
        return "; ".join(f"{n} {self.held[n]}/{self.tried[n]}" for n in names if self.tried[n])
