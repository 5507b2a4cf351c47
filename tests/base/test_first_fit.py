import random
from itertools import combinations

import pytest

from edgelint_passes.memory.first_fit import ByteRanges, FirstFit
from edgelint_passes.memory.lifetimes import Lifetime

STEPS = 37


def drawn(draw):
    ends = sorted(draw.sample(range(STEPS + 1), draw.choice([2, 2, 4])))
    spans = [range(*ends[n : n + 2]) for n in range(0, len(ends), 2)]
    return draw.choice((4, 16, 40, 256)), Lifetime([span.start for span in spans], spans)


def conflict(first, second):
    pairs = ((first, second), (second, first))
    return any(step in span for a, b in pairs for step in a.writes for span in b.spans)


@pytest.mark.parametrize("seed", range(20))
def test_each_block_gets_the_lowest_offset_that_is_free(seed):
    draw, arena, placed = random.Random(seed), FirstFit(STEPS, 16), []
    for size, lifetime in (drawn(draw) for _ in range(40)):
        taken = [(64, 100), *((at, at + n) for at, n, old in placed if conflict(old, lifetime))]
        free = (
            at for at in range(0, 10**5, 16) if all(at + size <= a or b <= at for a, b in taken)
        )
        placed.append((arena.place(size, lifetime, [ByteRanges([(64, 100)])]), size, lifetime))
        assert placed[-1][0] == next(free)
    assert any(a[0] == b[0] for a, b in combinations(placed, 2))
