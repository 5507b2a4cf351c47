"""Lays blocks out in an arena, so that none overlaps one that it conflicts with."""

from collections.abc import Iterable, Mapping, Sequence


def lowest_offsets(
    order: Iterable[int],
    sizes: Sequence[int],
    conflicts: Sequence[set[int]],
    alignment: int,
    fixed: Mapping[int, int],
) -> dict[int, int]:
    """Each block in turn goes into the lowest gap that holds it. `fixed` ones are there first."""
    offsets = dict(fixed)
    for block in (each for each in order if each not in fixed):
        taken = sorted(
            (offsets[n], sizes[n]) for n in conflicts[block] if n in offsets and sizes[n]
        )
        offset = 0
        for start, size in taken:
            if offset + sizes[block] <= start:
                break
            offset = max(offset, aligned(start + size, alignment))
        offsets[block] = offset
    return offsets


def aligned(offset: int, alignment: int) -> int:
    return offset + -offset % alignment


def alignment_of(offsets: Iterable[int], most: int) -> int:
    """The largest power of two, up to `most`, that divides them all."""
    bits = most
    for offset in offsets:
        bits |= offset
    return bits & -bits
