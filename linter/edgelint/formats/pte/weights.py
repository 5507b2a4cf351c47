"""Where the weights of a .pte are."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import zip_longest
from typing import IO, NamedTuple

from edgelint.disk.paths import open_regular, read_in_chunks
from edgelint.formats.elements import STRUCT_CODES, unpacked
from edgelint_passes.ir import Node, Value
from edgelint_passes.ir.model import NOTABLE_WEIGHT_BYTES, DuplicateWeights, Weights
from edgelint_passes.memory.offsets import MAX_ALIGNMENT, alignment_of

HEAD_BYTES = 256


class Block(NamedTuple):
    ptd: str | None  # None for the .pte itself
    start: int
    size: int


class PteWeights(Weights):
    def __init__(
        self, file: IO[bytes], blocks: Mapping[Value, Block], opaque: Sequence[Block], origin: int
    ) -> None:
        """`opaque` are the blobs, compile specs, named data and initial contents of state."""
        self._file, self._blocks, self._opaque, self._origin = file, blocks, opaque, origin

    def storage_of(self, value: Value) -> Block | None:
        return self._blocks.get(value)

    def chunks(self, value: Value) -> Iterator[bytes]:
        return self._read(self._blocks[value]) if value in self._blocks else iter(())

    def elements(self, value: Value) -> Sequence[float] | None:
        is_wanted = self.can_read(value) and value.type.is_contiguous
        return unpacked(value, self.chunks(value)) if is_wanted else None

    def can_read(self, value: Value) -> bool:
        """Whether its elements can be read. One in a .ptd cannot: that file can be swapped."""
        block = self._blocks.get(value)
        if not block or block.ptd:
            return False
        return block.size >= value.type.nbytes and value.dtype.name in STRUCT_CODES

    def can_compute(self, node: Node) -> bool:
        from edgelint.constant_folding.evaluator import can_evaluate

        return can_evaluate(node)

    def size_and_head(self, value: Value) -> tuple[int, bytes] | None:
        """Its size and its first bytes."""
        return self._size_and_head(self._blocks[value]) if value in self._blocks else None

    def blob_sizes_and_heads(self) -> list[tuple[int, bytes]]:
        return list(map(self._size_and_head, self._opaque))

    def alignments_of_blobs(self) -> list[int]:
        """Each blob's alignment from the start of the program, which a bundle may move."""
        starts = (block.start - self._origin if block.size else 0 for block in self._opaque)
        return [alignment_of([start], MAX_ALIGNMENT) for start in starts]

    def _size_and_head(self, block: Block) -> tuple[int, bytes]:
        return block.size, b"".join(self._read(block._replace(size=min(block.size, HEAD_BYTES))))

    def duplicate_weights(
        self, names: Mapping[Value, str], movable: set[Value]
    ) -> list[DuplicateWeights]:
        """Groups of equal weights. Blocks are read in full only if their size and head agree."""
        by_size: dict[int, dict[Block, Value]] = {}
        for value, block in self._blocks.items():
            if block.size >= NOTABLE_WEIGHT_BYTES and value in names and not value.is_mutated:
                by_size.setdefault(block.size, {}).setdefault(block, value)
        alike: dict[object, dict[Block, Value]] = {}
        for blocks in (group for group in by_size.values() if len(group) > 1):
            for block, value in blocks.items():
                alike.setdefault(self.size_and_head(value), {})[block] = value
        duplicates = []
        for blocks in alike.values():
            first, *others = blocks
            copies = [blocks[other] for other in others if self._are_equal(first, other)]
            if copies:
                same = [blocks[first], *copies]
                can_merge = [value for value in same if value in movable]
                labels = [names[value] for value in same]
                duplicates.append(DuplicateWeights(labels, first.size, can_merge))
        return duplicates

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
