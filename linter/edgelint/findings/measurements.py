"""Adds to a forecast what running the program showed: its time, by node, module and line."""

from collections.abc import Iterator

from edgelint.disk import paths
from edgelint.project.repository import Repository
from edgelint.project.traces import trace_of
from edgelint.results import Deployment, NodeTime, Source
from edgelint_passes.ir import Node, Op
from edgelint_passes.lowering.work.xnnpack import is_a_transpose
from edgelint_passes.rules.context import Context

_MAX_TEXT = 160
_FROM_THE_FORECAST = ("timed_shapes", "profile", "node_times", "side_by_side", "fidelity")


def with_measurements(facts: Deployment, graph: Context, repository: Repository) -> Deployment:
    found = graph.measured
    facts = facts._replace(fidelity=found.fidelity, side_by_side=found.side_by_side)
    if not (profile := found.profile):
        return facts
    times = _node_times(graph, repository) if profile.instructions else ()
    return facts._replace(
        milliseconds=None if profile.counts_cycles else profile.nanoseconds / 1e6,
        is_measured=True,
        time_shares=graph.forecast.time_shares,
        timed_shapes=profile.shapes if facts.timed_shapes else (),
        profile=profile,
        node_times=sorted(times, key=lambda time: -time.share),
    )


def with_its_times(lowered: Deployment, forecast: Deployment) -> Deployment:
    """The figures of the real .pte, with the times that the findings' shares are parts of."""
    facts = lowered._replace(**{name: getattr(forecast, name) for name in _FROM_THE_FORECAST})
    time = forecast.milliseconds if forecast.profile else lowered.milliseconds
    shares = forecast.time_shares or lowered.time_shares
    return facts._replace(milliseconds=time, is_measured=time is not None, time_shares=shares)


def _node_times(graph: Context, repository: Repository) -> Iterator[NodeTime]:
    forecast = graph.forecast
    times: dict[tuple[Node, str | None], float] = {}
    for node in forecast.all_nodes:
        backend = node.args["delegate"].backend if node.op is Op.DELEGATE else None
        for part in node.delegated or [node]:
            key = forecast.origin_of(part), backend
            times[key] = times.get(key, 0) + forecast.measured_time(part)
    for (node, backend), time in times.items():
        if share := time / max(forecast.nanoseconds or 0, 1):
            line = line_of(node, repository)
            yield NodeTime(node.path, title_of_node(node), backend, node.module, line, share)


def title_of_node(node: Node) -> str:
    if node.op is Op.DELEGATE:
        return "delegate call"
    if node.delegate_call and node.op is Op.CLONE:
        return "change of layout" if is_a_transpose(node) else "copy"
    return node.operator.title


def line_of(node: Node, repository: Repository) -> Source | None:
    frame, file, line, _ = repository.origin(trace_of(node))
    if file:
        return Source(paths.for_display(file.path), line, file.lines[line - 1].strip()[:_MAX_TEXT])
    return frame and Source(frame.short_path[-200:], frame.line, frame.text[:_MAX_TEXT])
