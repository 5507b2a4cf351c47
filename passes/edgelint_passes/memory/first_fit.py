"""An arena in which each block takes the lowest offset that is free for all of its lifetime."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable

from edgelint_passes.memory.lifetimes import Lifetime
from edgelint_passes.memory.offsets import aligned


class ByteRanges:
    """Disjoint and sorted. Neighbours merge, so thousands of packed tensors are one range."""

    def __init__(self, ranges: Iterable[tuple[int, int]] = ()) -> None:
        self._edges: list[int] = []  # a start, its end, the next start, and so on
        for start, end in ranges:
            self.add(start, end)

    def add(self, start: int, end: int) -> None:
        first, last = bisect_left(self._edges, start), bisect_right(self._edges, end)
        if start < end:
            self._edges[first:last] = [start] * (first % 2 == 0) + [end] * (last % 2 == 0)

    def first_gap(self, offset: int, size: int) -> int:
        """The lowest offset, from this one on, at which that many bytes are free."""
        edges, index = self._edges, bisect_right(self._edges, offset)
        if index % 2:
            offset, index = edges[index], index + 1
        while index < len(edges) and edges[index] < offset + size:
            offset, index = edges[index + 1], index + 2
        return offset


class FirstFit:
    """A segment tree over the steps, so that no block is compared with every other."""

    def __init__(self, step_count: int, alignment: int) -> None:
        self._leaves, self._alignment = step_count, alignment
        # By tree node: the bytes that are needed in all of its steps, and those written in any.
        self._needed: dict[int, ByteRanges] = defaultdict(ByteRanges)
        self._written: dict[int, ByteRanges] = defaultdict(ByteRanges)

    def place(self, size: int, lifetime: Lifetime, avoided: list[ByteRanges]) -> int:
        """Returns the offset."""
        if not size:
            return 0
        spanned = [node for span in lifetime.spans for node in self._nodes_covering(span)]
        above_writes = {node for step in lifetime.writes for node in self._nodes_above(step)}
        taken = [
            *avoided,
            *(self._written[node] for node in spanned if node in self._written),
            *(self._needed[node] for node in above_writes if node in self._needed),
        ]
        offset, tried = 0, -1
        while offset != tried:
            tried = offset
            for ranges in taken:
                offset = ranges.first_gap(offset, size)
            offset = aligned(offset, self._alignment)
        end = aligned(offset + size, self._alignment)
        for node in spanned:
            self._needed[node].add(offset, end)
        for node in above_writes:
            self._written[node].add(offset, end)
        return offset

    def _nodes_covering(self, span: range) -> Iterable[int]:
        low, high = span.start + self._leaves, span.stop + self._leaves
        while low < high:
            yield from [low] * (low % 2) + [high - 1] * (high % 2)
            low, high = (low + 1) // 2, high // 2

    def _nodes_above(self, step: int) -> Iterable[int]:
        leaf = step + self._leaves
        return (leaf >> level for level in range(leaf.bit_length()))
