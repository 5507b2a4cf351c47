"""Rough sizes of a .pte and of its arena."""

from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from edgelint_passes.forecast.plans import Plan
from edgelint_passes.ir.graph import Graph, Node, Value
from edgelint_passes.memory.accesses import planned_bytes

_HEADER_BYTES, _BYTES_A_STEP = 800, 160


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


class Arena(NamedTuple):
    """Step by step. All that one delegate call reads and writes is alive together."""

    sizes: list[int]
    lives: list[tuple[Value, int, int]]  # each tensor's first and last step
    scratch: dict[int, tuple[Node, int]]  # what a decomposed node needs beside those

    @property
    def peak(self) -> int:
        return max(self.sizes, default=0)

    def at_the_peak(self) -> list[tuple[Node | Value, int]]:
        """The largest first."""
        step = self.sizes.index(self.peak)
        alive: list[tuple[Node | Value, int]] = [
            (value, planned_bytes(value))
            for value, start, end in self.lives
            if start <= step <= end
        ]
        alive += [self.scratch[step]] if step in self.scratch else []
        return sorted(alive, key=lambda each: -each[1])


def steps_by_stage(graph: Graph, stages: Mapping[Node, int]) -> dict[Node, int]:
    """What stays inside one delegate call lives for no step, and so is not in the arena."""
    steps, now, previous = {}, 0, None
    for node in sorted((node for node in graph if node in stages), key=lambda node: -stages[node]):
        stage = stages[node]
        now += stage != previous or not stage % 2
        steps[node], previous = now, stage
    return steps


def arena(graph: Graph, plans: Mapping[Node, Plan], steps: Mapping[Node, int]) -> Arena:
    last = max(steps.values(), default=0) + 1
    made = [(value, 0) for value in graph.inputs if value.is_mutated or not value.is_stored]
    scratch: dict[int, tuple[Node, int]] = {}
    for node, step in steps.items():
        plan = plans.get(node)
        if plan is None or plan.parts:
            made += [(value, step) for value in node.outputs]
        if plan and plan.on_cpu and plan.scratch_bytes > scratch.get(step, (node, 0))[1]:
            scratch[step] = node, plan.scratch_bytes
    changes, lives = [0] * (last + 2), []
    by_type: dict[int, int] = {}
    for value, start in made:
        is_kept = value.is_mutated or value.is_output
        end = last if is_kept else max([steps.get(user, 0) for user in value.readers], default=0)
        if end > start:
            if id(value.type) not in by_type:
                by_type[id(value.type)] = planned_bytes(value)
            changes[start] += by_type[id(value.type)]
            changes[end + 1] -= by_type[id(value.type)]
            lives.append((value, start, end))
    totals = list(accumulate(changes[:-1]))
    for step, (_, extra) in scratch.items():
        totals[step] += extra
    return Arena(totals, lives, scratch)
