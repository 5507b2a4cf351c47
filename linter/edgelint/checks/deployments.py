"""Sums a program's forecast up for the report."""

from collections.abc import Iterable

from edgelint.results import Deployment
from edgelint_passes.rules.context import Context
from edgelint_passes.targets.catalogue import GENERIC
from edgelint_passes.targets.outcomes import Outcome, spell


def deployment(graph: Context, found: Iterable[Outcome | None]) -> Deployment:
    """`found` is what the rules' findings say becomes of the program."""
    outcomes = set(filter(None, found))
    if graph.program.is_lowered:
        return _read_off(graph, outcomes)
    if graph.is_forecast_sure:
        return _predicted(graph, outcomes)
    release = spell(graph.options.runtime.release)
    unknown = Deployment(
        graph.target.name,
        graph.program.name,
        "predicted",
        _first({*outcomes, Outcome.UNKNOWN}),
        release,
    )
    return (
        unknown._replace(nearest=_predicted(graph, outcomes))
        if graph.target is GENERIC
        else unknown
    )


def _first(outcomes: set[Outcome]) -> str:
    return next(each for each in Outcome if each in outcomes).value


def _predicted(graph: Context, outcomes: set[Outcome]) -> Deployment:
    forecast = graph.forecast
    outcome = _first({*outcomes, forecast.outcome})
    facts = Deployment(
        forecast.target.name,
        graph.program.name,
        "predicted",
        outcome,
        spell(forecast.runtime.release),
    )
    if outcome == Outcome.FAILS_TO_LOWER.value:
        return facts
    return facts._replace(
        delegate_calls=forecast.delegate_calls,
        cpu_operators=dict(forecast.cpu_operators.most_common()),
        file_bytes=forecast.file_bytes,
        arena_bytes=forecast.arena_bytes,
        milliseconds=forecast.nanoseconds and forecast.nanoseconds / 1e6,
    )


def _read_off(graph: Context, outcomes: set[Outcome]) -> Deployment:
    forecast, program = graph.forecast, graph.program
    backends = {node.args["delegate"].backend for node in program.delegate_calls}
    is_its_own = backends <= forecast.target.delegates
    return Deployment(
        target=(forecast.target if is_its_own and graph.target is GENERIC else graph.target).name,
        program=program.name,
        basis="lowered",
        outcome=_first(
            {*outcomes, forecast.outcome, Outcome.RUNS if is_its_own else Outcome.LOWERS}
        ),
        release=None,
        delegate_calls=forecast.delegate_calls,
        cpu_operators=dict(forecast.cpu_operators.most_common()),
        file_bytes=None if program.arena_bytes is None else graph.model.shipped_bytes,
        arena_bytes=program.arena_bytes,
        milliseconds=forecast.nanoseconds and forecast.nanoseconds / 1e6,
    )
