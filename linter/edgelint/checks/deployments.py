"""Sums a program's forecast up for the report."""

from collections.abc import Iterable

from edgelint.results import Deployment
from edgelint_passes.lowering.outcomes import Outcome, spell
from edgelint_passes.rules.context import Context
from edgelint_passes.targets.catalogue import GENERIC


def deployment(graph: Context, found: Iterable[Outcome | None]) -> Deployment:
    """`found` is what the rules' findings say becomes of the program."""
    outcomes, runtime = set(filter(None, found)), graph.options.runtime
    if graph.program.is_lowered:
        return _read_off(graph, outcomes)
    facts = Deployment(
        graph.target.name,
        graph.program.name,
        "predicted",
        "",
        spell(runtime.release),
        recipe=runtime.recipe.value,
    )
    if graph.is_forecast_sure:
        return _with_figures(facts, graph, outcomes)
    outcome = _first({*outcomes, Outcome.UNKNOWN})
    what = "the target" if graph.target is GENERIC else f"how {graph.target.name} lowers"
    own = facts._replace(
        outcome=outcome.value, unknown=what if outcome is Outcome.UNKNOWN else None
    )
    nearest = facts._replace(target=graph.forecast.target.name)
    return (
        own._replace(nearest=_with_figures(nearest, graph, outcomes))
        if graph.target is GENERIC
        else own
    )


def _first(outcomes: set[Outcome]) -> Outcome:
    return next(each for each in Outcome if each in outcomes)


def _read_off(graph: Context, outcomes: set[Outcome]) -> Deployment:
    forecast = graph.forecast
    is_its_own = {
        node.args["delegate"].backend for node in forecast.delegates
    } <= forecast.target.delegates
    target = forecast.target if is_its_own and graph.target is GENERIC else graph.target
    facts = Deployment(target.name, graph.program.name, "lowered", "", None)
    facts = _with_figures(facts, graph, outcomes if is_its_own else {*outcomes, Outcome.LOWERS})
    return facts._replace(file_bytes=graph.model.shipped_bytes if graph.program.shipped else None)


def _with_figures(facts: Deployment, graph: Context, outcomes: set[Outcome]) -> Deployment:
    forecast = graph.forecast
    outcome = _first({*outcomes, forecast.outcome})
    if outcome is Outcome.FAILS_TO_LOWER and not forecast.is_lowered:
        return facts._replace(outcome=outcome.value)
    return facts._replace(
        outcome=outcome.value,
        delegate_calls=len(forecast.delegates),
        cpu_operators=dict(forecast.cpu_operators.most_common()),
        file_bytes=forecast.file_bytes,
        arena_bytes=forecast.arena_bytes,
        delegate_scratch_bytes=forecast.delegate_scratch_bytes,
        milliseconds=forecast.nanoseconds and forecast.nanoseconds / 1e6,
        unknown=forecast.unknown if outcome is Outcome.UNKNOWN else None,
    )
