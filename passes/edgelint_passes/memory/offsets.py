"""Offsets in an arena as ExecuTorch's own planner gives them, and their alignment."""

import heapq
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import accumulate
from operator import or_

MAX_ALIGNMENT = 2**16  # that data in a file is taken to need: the largest size of a page
_MAX_STACKED = 128  # regions. Later ones are the smallest, and looking into all would be slow.
_MAX_BLOCK_STEPS = 10**6  # the spans' lengths together, which the greedy plan's time follows


def greedy_offsets(sizes: Sequence[int], spans: Sequence[range]) -> list[int]:
    """ExecuTorch's plan. The arena is a row of regions, each as large as its first block.

    The largest block goes first, into a region that is free in its span of steps, else on top of
    what a region holds then, else into a new one.
    """
    if sum(map(len, spans)) > _MAX_BLOCK_STEPS:
        return _recycled_offsets(sizes, spans)
    regions: list[int] = []  # the size of each
    places: dict[int, tuple[int, int]] = {}  # a region, and an offset in it
    busy = [0] * max((span.stop for span in spans), default=0)  # a bit for each region
    tops: dict[int, list[int]] = {}  # step by step, of the first regions

    def on_top(steps: slice, size: int) -> tuple[int, int]:
        for region, heights in tops.items():
            if regions[region] < 2 * size:  # what is there is no smaller, and regions only shrink
                break
            if (top := max(heights[steps])) + size <= regions[region]:
                return region, top
        if len(regions) < _MAX_STACKED:
            tops[len(regions)] = [0] * len(busy)
        regions.append(size)
        return len(regions) - 1, 0

    for block in sorted(range(len(sizes)), key=sizes.__getitem__)[::-1]:
        span, size = spans[block], sizes[block]
        steps = slice(span.start, span.stop)
        taken = reduce(or_, busy[steps], 0)
        free = (~taken & taken + 1).bit_length() - 1
        places[block] = region, offset = (free, 0) if free < len(regions) else on_top(steps, size)
        busy[steps] = map((1 << region).__or__, busy[steps])
        if region in tops:
            tops[region][steps] = [offset + size] * len(span)
    starts = [0, *accumulate(regions)]
    return [starts[places[block][0]] + places[block][1] for block in range(len(sizes))]


def _recycled_offsets(sizes: Sequence[int], spans: Sequence[range]) -> list[int]:
    """Each block takes over from one of its size that has ended. Close, where sizes repeat."""
    offsets, end = [0] * len(sizes), 0
    held: dict[int, list[tuple[int, int]]] = {}  # by size: until which step, and where
    for block in sorted(range(len(sizes)), key=lambda block: spans[block].start):
        places = held.setdefault(sizes[block], [])
        if places and places[0][0] <= spans[block].start:
            offsets[block] = heapq.heappop(places)[1]
        else:
            offsets[block], end = end, end + sizes[block]
        heapq.heappush(places, (spans[block].stop, offsets[block]))
    return offsets


def aligned(offset: int, alignment: int) -> int:
    return offset + -offset % alignment


def alignment_of(offsets: Iterable[int], most: int) -> int:
    """The largest power of two, up to `most`, that divides them all."""
    bits = most
    for offset in offsets:
        bits |= offset
    return bits & -bits
