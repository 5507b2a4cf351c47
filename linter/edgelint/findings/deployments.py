"""Summarizes a program's forecast for the report."""

from collections.abc import Iterable, Iterator

from edgelint.results import Deployment, Timing
from edgelint_passes.analysis.caches import cache_writes, takes_tokens
from edgelint_passes.analysis.signatures import signature_of
from edgelint_passes.forecast.needs import needs_of
from edgelint_passes.ir import sizes
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.rules.context import Context
from edgelint_passes.targets.catalogue import GENERIC

_COMMON_LENGTH = 32


def deployment(graph: Context, found: Iterable[Outcome | None]) -> Deployment:
    """Summarizes the forecast. `found` has the outcomes that the rules' findings predict."""
    signature = signature_of(graph.program, graph.model)
    return _of_any_program(graph, set(filter(None, found)))._replace(signature=signature)


def _of_any_program(graph: Context, outcomes: set[Outcome]) -> Deployment:
    runtime = graph.options.runtime
    if graph.program.is_lowered:
        return _of_a_lowered_program(graph, outcomes)
    facts = Deployment(graph.target.name, graph.program.name, "predicted", "", str(runtime.release))
    facts = facts._replace(recipe=runtime.recipe.value)
    if graph.has_own_forecast:
        return _with_figures(facts, graph, outcomes)
    outcome = _worst({*outcomes, Outcome.UNKNOWN})
    what = "the target" if graph.target is GENERIC else f"how {graph.target.name} lowers"
    unknown = what if outcome is Outcome.UNKNOWN else None
    own = facts._replace(outcome=outcome.value, unknown=unknown)
    nearest = facts._replace(target=graph.forecast.target.name)
    if graph.target is GENERIC:
        return own._replace(nearest=_with_figures(nearest, graph, outcomes))
    return own


def _worst(outcomes: set[Outcome]) -> Outcome:
    return next(outcome for outcome in Outcome if outcome in outcomes)


def _of_a_lowered_program(graph: Context, outcomes: set[Outcome]) -> Deployment:
    forecast = graph.forecast
    backends = {node.args["delegate"].backend for node in forecast.delegates}
    is_supported = backends <= forecast.target.delegates
    target = forecast.target if is_supported and graph.target is GENERIC else graph.target
    facts = Deployment(target.name, graph.program.name, "lowered", "", None)
    facts = _with_figures(facts, graph, outcomes if is_supported else {*outcomes, Outcome.LOWERS})
    return facts._replace(file_bytes=graph.model.total_bytes if graph.program.pte else None)


def _with_figures(facts: Deployment, graph: Context, outcomes: set[Outcome]) -> Deployment:
    forecast = graph.forecast
    outcome = _worst({*outcomes, forecast.outcome})
    if outcome is Outcome.FAILS_TO_LOWER and not forecast.is_lowered:
        return facts._replace(outcome=outcome.value)
    return facts._replace(
        outcome=outcome.value,
        delegate_calls=len(forecast.delegates),
        cpu_operators=dict(forecast.cpu_operators.most_common()),
        file_bytes=forecast.file_bytes,
        arena_bytes=forecast.arena_bytes,
        delegate_scratch_bytes=forecast.delegate_scratch_bytes,
        delegate_persistent_bytes=forecast.delegate_persistent_bytes,
        delegate_workspace_bytes=forecast.delegate_workspace_bytes,
        method_pool_bytes=graph.program.pte.pool_bytes if graph.program.pte else None,
        needs=needs_of(forecast),
        milliseconds=forecast.nanoseconds and forecast.nanoseconds / 1e6,
        unknown=forecast.unknown if outcome is Outcome.UNKNOWN else None,
        timings=list(_timings(graph)) if forecast.estimate else [],
        time_shares=forecast.time_shares,
        timed_shapes=_shapes_if_dynamic(graph),
        is_a_decoder=takes_tokens(graph.program) and bool(cache_writes(graph.ir)),
    )


def _shapes_if_dynamic(graph: Context) -> list[list[int]]:
    given = [value for value in graph.program.user_inputs if value and value.is_tensor]
    is_dynamic = any(not value.type.is_static for value in given)
    return [list(map(sizes.example, value.shape)) for value in given if is_dynamic]


def _timings(graph: Context) -> Iterator[Timing]:
    """Yields the time for the sample's shape and, with one dynamic size, for standard sizes."""
    given = [value for value in graph.program.user_inputs if value and value.is_tensor]
    dynamic = (n for value in given for n in value.shape if isinstance(n, sizes.Symbolic))
    atoms = list({atom.name: atom for size in dynamic for atom in size.atoms}.values())
    atoms = [atom for atom in atoms if atom.bounds[1] > 1]
    choices: list[dict[str, int] | None] = [None]
    for atom in atoms if len(atoms) == 1 else ():
        least = 1 if atom.least <= 2 else int(atom.least)  # export records 2 for 1
        wanted = dict.fromkeys((least, _COMMON_LENGTH, atom.bounds[1]))
        lengths = (n for n in wanted if least <= n <= min(atom.bounds[1], 2**20))
        choices += [{atom.name: int(n)} for n in lengths if n != atom.example]
    for chosen in choices if given else ():
        shape = tuple(sizes.example(size, chosen) for size in given[0].shape)
        time = graph.forecast.nanoseconds_at(chosen) if chosen else graph.forecast.estimate
        yield Timing(shape, (time or 0) / 1e6)
