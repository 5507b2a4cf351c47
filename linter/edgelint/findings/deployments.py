"""Sums a program's forecast up for the report."""

from collections.abc import Iterable, Iterator

from edgelint.results import Deployment, Timing
from edgelint_passes.analysis.caches import cache_writes, takes_tokens
from edgelint_passes.ir import sizes
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.rules.context import Context
from edgelint_passes.targets.catalogue import GENERIC

_COMMON_LENGTH = 32


def deployment(graph: Context, found: Iterable[Outcome | None]) -> Deployment:
    """`found` is what the rules' findings say becomes of the program."""
    outcomes, runtime = set(filter(None, found)), graph.options.runtime
    if graph.program.is_lowered:
        return _of_a_lowered_program(graph, outcomes)
    facts = Deployment(
        graph.target.name,
        graph.program.name,
        "predicted",
        "",
        str(runtime.release),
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


def _of_a_lowered_program(graph: Context, outcomes: set[Outcome]) -> Deployment:
    forecast = graph.forecast
    is_its_own = {
        node.args["delegate"].backend for node in forecast.delegates
    } <= forecast.target.delegates
    target = forecast.target if is_its_own and graph.target is GENERIC else graph.target
    facts = Deployment(target.name, graph.program.name, "lowered", "", None)
    facts = _with_figures(facts, graph, outcomes if is_its_own else {*outcomes, Outcome.LOWERS})
    return facts._replace(file_bytes=graph.model.total_bytes if graph.program.pte else None)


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
        timings=list(_timings(graph)) if forecast.nanoseconds else [],
        is_a_decoder=takes_tokens(graph.program) and bool(cache_writes(graph.ir)),
    )


def _timings(graph: Context) -> Iterator[Timing]:
    """With one dynamic size, also at sizes that another version of the model may share."""
    given = [each for each in graph.program.user_inputs if each and each.is_tensor]
    dynamic = (n for value in given for n in value.shape if isinstance(n, sizes.Symbolic))
    atoms = list({atom.name: atom for size in dynamic for atom in size.atoms}.values())
    atoms = [atom for atom in atoms if atom.bounds[1] > 1]
    choices: list[dict[str, int] | None] = [None]
    for atom in atoms if len(atoms) == 1 else ():
        least = 1 if atom.least <= 2 else int(atom.least)  # export records 2 for 1
        wanted = dict.fromkeys((least, _COMMON_LENGTH, atom.bounds[1]))
        choices += [
            {atom.name: int(n)}
            for n in wanted
            if least <= n <= min(atom.bounds[1], 2**20) and n != atom.example
        ]
    for chosen in choices if given else ():
        shape = tuple(sizes.example(each, chosen) for each in given[0].shape)
        time = graph.forecast.nanoseconds_at(chosen) if chosen else graph.forecast.nanoseconds
        yield Timing(shape, (time or 0) / 1e6)
