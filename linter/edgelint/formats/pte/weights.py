"""Where the weights of a .pte are."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import nullcontext
from itertools import zip_longest
from typing import IO, NamedTuple

from edgelint.disk.paths import open_regular, read_in_chunks
from edgelint_passes.ir.graph import Value
from edgelint_passes.ir.model import NOTABLE_WEIGHT_BYTES, Twins, Weights

_GLIMPSE = 256


class Block(NamedTuple):
    ptd: str | None  # None for the .pte itself
    start: int
    size: int


class PteWeights(Weights):
    def __init__(self, file: IO[bytes], blocks: Mapping[Value, Block]) -> None:
        self._file, self._blocks = file, blocks

    def storage_of(self, value: Value) -> Hashable:
        return self._blocks.get(value)

    def chunks(self, value: Value) -> Iterator[bytes]:
        return self._read(self._blocks[value]) if value in self._blocks else iter(())

    def twins(self, names: Mapping[Value, str]) -> list[Twins]:
        """All of two blocks is read only if their sizes and their first bytes agree."""
        by_size: dict[int, dict[Block, str]] = {}
        for value, block in self._blocks.items():
            if block.size >= NOTABLE_WEIGHT_BYTES and not value.is_mutated:
                by_size.setdefault(block.size, {}).setdefault(block, names[value])
        alike: dict[tuple[int, bytes], dict[Block, str]] = {}
        for blocks in (each for each in by_size.values() if len(each) > 1):
            for block, name in blocks.items():
                glimpse = b"".join(self._read(block._replace(size=_GLIMPSE)))
                alike.setdefault((block.size, glimpse), {})[block] = name
        found = []
        for blocks in alike.values():
            first, *others = blocks
            same = [blocks[each] for each in others if self._are_equal(first, each)]
            found += [Twins([blocks[first], *same], first.size)] if same else []
        return found

    def _are_equal(self, first: Block, second: Block) -> bool:
        return all(a == b for a, b in zip_longest(self._read(first), self._read(second)))

    def _read(self, block: Block) -> Iterator[bytes]:
        with open_regular(block.ptd) if block.ptd else nullcontext(self._file) as file:
            start = block.start
            file.seek(start)
            for chunk in read_in_chunks(file, block.size):
                yield chunk
                start += len(chunk)
                file.seek(start)  # another reader may have moved it
