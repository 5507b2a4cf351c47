import random
from itertools import combinations

import pytest

from edgelint_passes.memory import offsets


def drawn(seed):
    draw = random.Random(seed)
    starts = sorted(draw.randrange(300) for _ in range(200))
    spans = [range(start, start + draw.choice((1, 2, 3, 200))) for start in starts]
    return [draw.choice((16, 32, 256)) for _ in spans], spans


@pytest.mark.parametrize("seed", range(5))
def test_a_crowded_arena_is_planned_soundly_and_about_as_tightly(seed, monkeypatch):
    sizes, spans = drawn(seed)
    greedy = offsets.greedy_offsets(sizes, spans)
    monkeypatch.setattr(offsets, "_MAX_BLOCK_STEPS", 0)
    quick = offsets.greedy_offsets(sizes, spans)
    assert quick != greedy
    for plan in (greedy, quick):
        for a, b in combinations(range(len(sizes)), 2):
            if spans[a].start < spans[b].stop and spans[b].start < spans[a].stop:
                assert plan[a] + sizes[a] <= plan[b] or plan[b] + sizes[b] <= plan[a]
    ends = [max(map(sum, zip(plan, sizes, strict=True))) for plan in (greedy, quick)]
    assert ends[1] < 1.2 * ends[0]
