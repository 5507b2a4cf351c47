"""Counts delegate calls as ExecuTorch's partitioner makes them.

It works from the outputs backward, and puts an operator into the latest call that it can join
without making a cycle. That gives every operator a stage: the outputs have 0, delegate calls have
the odd numbers, and the CPU work between them the even ones. An operator's stage is the least of
its kind that none of its users' exceeds.
"""

from typing import NamedTuple

from edgelint_passes.targets.table import Recipe


class StageOffsets(NamedTuple):
    """How a node's steps raise the stage, from its results to its inputs."""

    inputs: dict[int, int]  # for each of its tensors that is read
    own: int  # at the step that gives its result
    last_call: int | None  # at the earliest of its steps that is delegated


def stage_offsets(recipe: Recipe, is_odd: bool) -> StageOffsets:
    """For a node whose latest user is at an odd stage, or at an even one."""
    needed = dict.fromkeys(recipe.returns or [len(recipe.steps) - 1], int(is_odd))
    stages = {}
    for index, step in reversed(list(enumerate(recipe.steps))):
        stage = needed.get(index, int(is_odd))
        stage = stages[index] = stage + (stage % 2 != step.is_delegated)
        for source in step.reads:
            needed[source] = max(needed.get(source, 0), stage)
    calls = [stage - is_odd for stage in stages.values() if stage % 2]
    own = max((stages[each] for each in recipe.returns if each in stages), default=int(is_odd))
    inputs = {~source: stage - is_odd for source, stage in needed.items() if source < 0}
    return StageOffsets(inputs, own - is_odd, max(calls, default=None))
