"""Which blocks may not share memory, along every way through a method's jumps."""

from edgelint_passes.memory.accesses import NONE, Accesses, Blocks, Step


def _alive_in(accesses: Accesses) -> list[Blocks]:
    """For each step, the blocks that it touches or that have to outlast it."""
    steps = accesses.steps
    is_straight = all(step.successors == [n] for n, step in enumerate(steps[:-1], 1))
    needed = _needed_before(steps, is_straight)
    written = _written_before(steps, needed, is_straight)
    return [before | step.reads | step.writes for step, before in zip(steps, written, strict=True)]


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


def conflicts_in(accesses: Accesses) -> list[set[int]]:
    """For each block, those that are written while it is needed, or needed while it is written."""
    found = [set[int]() for _ in accesses.blocks]
    for step, alive in zip(accesses.steps, _alive_in(accesses), strict=True):
        for block in step.writes:
            found[block] |= alive
        for block in alive:
            found[block] |= step.writes
    for block, others in enumerate(found):
        others.discard(block)
    return found


def _needed_before(steps: list[Step], is_straight: bool) -> list[Blocks]:
    needed, is_settled = [NONE] * len(steps), False
    while not is_settled:
        is_settled = True
        for number, step in reversed(list(enumerate(steps))):
            later = NONE.union(*[needed[each] for each in step.successors])
            now = later - step.defines | step.reads | step.may_read
            is_settled &= is_straight or now == needed[number]
            needed[number] = now
    return needed


def _written_before(steps: list[Step], needed: list[Blocks], is_straight: bool) -> list[Blocks]:
    """Of those needed, on some way to the step. So two branches' results can lie in one place."""
    written, is_settled = [NONE] * len(steps), False
    while not is_settled:
        is_settled = True
        for number, step in enumerate(steps):
            for successor in step.successors:
                now = written[successor] | (written[number] | step.writes) & needed[successor]
                is_settled &= is_straight or successor > number or now == written[successor]
                written[successor] = now
    return written
