"""When each block is written and for how long it is needed, along every path through the jumps."""

from collections.abc import Iterator
from typing import NamedTuple

from edgelint_passes.memory.accesses import Accesses, Bits, Step, bits_of


class Lifetime(NamedTuple):
    """Two blocks may share memory unless one is written within a span of the other."""

    writes: list[int]  # by step
    spans: list[range]  # the steps that touch it, or that it has to outlast


def lifetimes_in(accesses: Accesses) -> list[Lifetime]:
    """By block."""
    steps = accesses.steps
    lifetimes = [Lifetime([], []) for _ in accesses.blocks]
    starts: dict[int, int] = {}
    was_alive = 0
    for number, (step, held) in enumerate(zip(steps, _held_before(steps), strict=True)):
        alive = held | bits_of(step.reads | step.writes)
        for block in _blocks_in(alive ^ was_alive):
            if block in starts:
                lifetimes[block].spans.append(range(starts.pop(block), number))
            else:
                starts[block] = number
        for block in step.writes:
            lifetimes[block].writes.append(number)
        was_alive = alive
    for block, start in starts.items():
        lifetimes[block].spans.append(range(start, len(steps)))
    return lifetimes


def spans_in(accesses: Accesses) -> list[range]:
    """For each block, the steps from its first to its last, as if no jump were taken."""
    numbers = {node: number for number, node in enumerate(accesses.nodes, 1)}
    spans, last = [], len(numbers) + 1
    for block, values in enumerate(accesses.blocks):
        maker = values[0].producer
        start = end = numbers.get(maker, 0) if maker else 0
        for value in values:
            for user in value.users:
                end = max(end, numbers.get(user, 0))
        is_kept = block in accesses.outputs or block in accesses.state
        spans.append(range(start, (last if is_kept else end) + 1))
    return spans


def _blocks_in(bits: Bits) -> Iterator[int]:
    while bits:
        yield (block := bits.bit_length() - 1)
        bits ^= 1 << block


def _needed_before(steps: list[Step], has_a_loop: bool) -> list[Bits]:
    """For each step, the blocks whose contents some path from there still reads."""
    needed, is_settled = [0] * len(steps), False
    while not is_settled:
        is_settled = True
        for number, step in reversed(list(enumerate(steps))):
            later = 0
            for successor in step.successors:
                later |= needed[successor]
            now = later & ~bits_of(step.defines) | bits_of(step.reads | step.may_read)
            is_settled &= not has_a_loop or now == needed[number]
            needed[number] = now
    return needed


def _held_before(steps: list[Step]) -> list[Bits]:
    """For each step, the needed blocks that some path has already written.

    A branch's result is not held in the other branch, so the two results can lie in one place.
    """
    has_a_loop = any(to <= number for number, step in enumerate(steps) for to in step.successors)
    needed = _needed_before(steps, has_a_loop)
    held, is_settled = [0] * len(steps), False
    while not is_settled:
        is_settled = True
        for number, step in enumerate(steps):
            for successor in step.successors:
                now = held[successor] | (held[number] | bits_of(step.writes)) & needed[successor]
                is_settled &= successor > number or now == held[successor]
                held[successor] = now
    return held
