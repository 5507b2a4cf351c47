"""Rough sizes of a .pte and of its arena."""

from collections.abc import Mapping

from edgelint_passes.forecast.plans import Plan
from edgelint_passes.ir import sizes
from edgelint_passes.ir.graph import Graph, Node, Value

_HEADER_BYTES, _BYTES_A_STEP = 800, 160


def planned_bytes(value: Value) -> int:
    return sizes.largest(value.type.numel) * value.dtype.bits // 8


def file_bytes(graph: Graph, plans: Mapping[Node, Plan]) -> int:
    """A weight that the delegate and the CPU both read is stored for each."""
    total = _HEADER_BYTES + _BYTES_A_STEP * sum(len(plan.parts) for plan in plans.values())
    for value in graph.inputs:
        if value.is_stored and not value.is_mutated:
            places = {
                plans[user].is_delegated
                for user in value.users
                if user in plans and plans[user].parts
            }
            total += value.type.nbytes * len(places)
    return total


def arena_bytes(graph: Graph, plans: Mapping[Node, Plan], stages: Mapping[Node, int]) -> int:
    """The most that is alive at once. What stays inside one delegate call is not in the arena."""
    order = sorted((node for node in graph if node in stages), key=lambda node: -stages[node])
    # All that one delegate call reads and writes is alive together.
    times, now, previous = {}, 0, None
    for node in order:
        stage = stages[node]
        now += stage != previous or not stage % 2
        times[node], previous = now, stage
    changes = [0] * (now + 3)
    made = [(value, 0) for value in graph.inputs if value.is_mutated or not value.is_stored]
    made += [(value, times[node]) for node in order if plans[node].parts for value in node.outputs]
    by_type: dict[int, int] = {}
    for value, start in made:
        end = (
            now + 1
            if value.is_mutated
            else max(
                [times.get(user, now + 1 if user is graph.output else 0) for user in value.users],
                default=0,
            )
        )
        if end > start:
            if id(value.type) not in by_type:
                by_type[id(value.type)] = planned_bytes(value)
            changes[start] += by_type[id(value.type)]
            changes[end + 1] -= by_type[id(value.type)]
    scratch = [0] * len(changes)
    for node in order:
        if plans[node].on_cpu:
            scratch[times[node]] = max(scratch[times[node]], plans[node].scratch_bytes)
    peak = alive = 0
    for change, extra in zip(changes, scratch, strict=True):
        alive += change
        peak = max(peak, alive + extra)
    return peak
