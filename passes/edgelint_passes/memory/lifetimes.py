"""Which blocks may not share memory, along every way through a method's jumps."""

from edgelint_passes.memory.accesses import Accesses, Blocks, Step, members


def conflicts_in(accesses: Accesses) -> list[set[int]]:
    """For each block, those that are written while it is needed, or needed while it is written."""
    steps, found = accesses.steps, [set[int]() for _ in accesses.blocks]
    needed, written = _needed_before(steps), _written_before(steps)
    for number, step in enumerate(steps):
        later = 0
        for successor in step.successors:
            later |= needed[successor]
        alive = ((later | step.may_read) & written[number]) | step.reads | step.writes
        for block in members(step.writes):
            for other in members(alive & ~(1 << block)):
                found[block].add(other)
                found[other].add(block)
    return found


def _needed_before(steps: list[Step]) -> list[Blocks]:
    needed, is_settled = [0] * len(steps), False
    while not is_settled:
        is_settled = True
        for number, step in reversed(list(enumerate(steps))):
            later = 0
            for successor in step.successors:
                later |= needed[successor]
            now = (later & ~step.defines) | step.reads | step.may_read
            is_settled &= now == needed[number]
            needed[number] = now
    return needed


def _written_before(steps: list[Step]) -> list[Blocks]:
    """On some way to the step. So the results of two branches can lie in one place."""
    written, is_settled = [0] * len(steps), False
    while not is_settled:
        is_settled = True
        for number, step in enumerate(steps):
            for successor in step.successors:
                now = written[successor] | written[number] | step.writes
                is_settled &= successor > number or now == written[successor]
                written[successor] = now
    return written
