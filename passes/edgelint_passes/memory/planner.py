"""Plans a method's arenas again, once fixes have changed how long its tensors live."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from edgelint_passes.ir import Graph, Op, Value
from edgelint_passes.ir.pte_method import Place, PteMethod, base_of
from edgelint_passes.memory.accesses import Accesses, planned_bytes
from edgelint_passes.memory.first_fit import ByteRanges, FirstFit
from edgelint_passes.memory.lifetimes import Lifetime, lifetimes_in, spans_in
from edgelint_passes.memory.offsets import aligned, alignment_of, greedy_offsets

_USUAL_ALIGNMENT, _MAX_ALIGNMENT, _FIRST_ARENA = 16, 4096, 1
_NOWHERE = Place(0, 2**63, 0)
# The position of an input, and of an output that lies on it. None stands for any other tensor.
Overlap = tuple[int, int | None]


class Memory(NamedTuple):
    accesses: Accesses
    places: list[Place]  # by block
    arenas: list[int]

    def fits(self, arenas: Sequence[int]) -> bool:
        return all(new <= old for new, old in zip_longest(self.arenas, arenas, fillvalue=0))

    def place_of(self, value: Value) -> Place | None:
        block = self.accesses.block_of.get(value)
        return None if block is None else self.places[block]

    def overlaps_of_inputs(self) -> set[Overlap]:
        """What lies on each input, which an app that sets or refills inputs would notice."""
        found: set[Overlap] = set()
        outputs = list(enumerate(self.accesses.by_output))
        for position, blocks in enumerate(self.accesses.by_input):
            for own in blocks:
                hit = {n for n, place in enumerate(self.places) if place.overlaps(self.places[own])}
                found.update((position, output) for output, held in outputs if held & hit)
                found.update([(position, None)] if hit - {own} else ())
        return found


def as_planned(graph: Graph, pte: PteMethod) -> Memory:
    """The file's own plan, for a graph that has not been edited."""
    accesses = Accesses(graph, pte, set(pte.places))
    places = [pte.places[block[0]] for block in accesses.blocks]
    return Memory(accesses, places, list(pte.arenas))


def as_executorch_plans(graph: Graph, planned: set[Value]) -> Memory:
    """For a graph that is in no file yet."""
    accesses = Accesses(graph, PteMethod([]), planned)
    sizes = [aligned(planned_bytes(block[0]), _USUAL_ALIGNMENT) for block in accesses.blocks]
    offsets = greedy_offsets(sizes, spans_in(accesses))
    places = [Place(_FIRST_ARENA, *extent) for extent in zip(offsets, sizes, strict=True)]
    return Memory(accesses, places, [0, max((place.end for place in places), default=0)])


def planned_again(graph: Graph, pte: PteMethod, allowed: set[Overlap]) -> Memory:
    """The smallest of a few plans, in which an input is overwritten only as `allowed` says."""
    made = (value for node in graph if node.is_new for value in node.outputs if value.is_tensor)
    planned = {*pte.places, *(value for value in made if value not in pte.slots)}
    # An app may give an output its own memory, and a fix may have changed which tensor that is.
    planned -= {graph.outputs[position] for position in pte.unplanned_outputs}
    return _Planner(Accesses(graph, pte, planned), pte, allowed).plan()


class _Planner:
    def __init__(self, accesses: Accesses, pte: PteMethod, allowed: set[Overlap]) -> None:
        self._accesses, self._pte = accesses, pte
        self._old = [pte.places.get(block[0]) for block in accesses.blocks]
        self._sizes = [max(map(planned_bytes, block)) for block in accesses.blocks]
        self._lifetimes = lifetimes_in(accesses)
        self._apart: dict[int, set[int]] = {}
        outputs = accesses.by_output
        # Such as the result of a cond, which has a place and only ever points into a branch.
        never_alive = frozenset(n for n, life in enumerate(self._lifetimes) if not any(life.spans))
        for position, blocks in enumerate(accesses.by_input):
            for block in blocks:
                if (position, None) not in allowed:
                    self._lifetimes[block] = Lifetime([0], [range(len(accesses.steps))])
                    apart = [never_alive - {block}]
                else:
                    apart = [held for n, held in enumerate(outputs) if (position, n) not in allowed]
                for other in set[int]().union(*apart):
                    self._apart.setdefault(block, set()).add(other)
                    self._apart.setdefault(other, set()).add(block)

    def plan(self) -> Memory:
        pte = self._pte
        places = {n: old for n, old in enumerate(self._old) if old and old in pte.persistent}
        in_use = {place.arena for place in set(pte.places.values()) - pte.persistent}
        by_arena: dict[int, list[int]] = {}
        for block, values in enumerate(self._accesses.blocks):
            if block not in places:
                by_arena.setdefault(_arena_for(values[0], pte, in_use), []).append(block)
        arenas = list(pte.arenas)
        for arena, blocks in by_arena.items():
            arenas += [0] * (arena + 1 - len(arenas))
            offsets = self._smallest_layout(arena, blocks)
            new = {n: Place(arena, offset, self._sizes[n]) for n, offset in offsets.items()}
            state = [p for p in pte.persistent if p.arena == arena and p.end <= arenas[arena]]
            old = [place for place in pte.places.values() if place.arena == arena]
            # What lay beyond the last tensor stays, since XNNPACK reads a little past its end.
            arenas[arena] += _end_of([*new.values(), *state]) - _end_of([*old, *state])
            places |= new
        return Memory(self._accesses, [places[n] for n in range(len(self._old))], arenas)

    def _smallest_layout(self, arena: int, blocks: list[int]) -> dict[int, int]:
        sizes, lifetimes = self._sizes, self._lifetimes
        orders = (
            sorted(blocks, key=lambda n: -sizes[n]),
            sorted(blocks, key=lambda n: -sizes[n] * sum(map(len, lifetimes[n].spans))),
            sorted(blocks, key=lambda n: (self._old[n] or _NOWHERE).offset),
            blocks,
        )
        layouts = (self._layout(arena, order) for order in dict.fromkeys(map(tuple, orders)))
        return min(layouts, key=lambda offsets: max(offsets[n] + sizes[n] for n in blocks))

    def _layout(self, arena: int, order: Sequence[int]) -> dict[int, int]:
        pte, sizes = self._pte, self._sizes
        old_offsets = (place.offset for place in pte.places.values() if place.arena == arena)
        free = FirstFit(len(self._accesses.steps), alignment_of(old_offsets, _MAX_ALIGNMENT))
        state = ByteRanges((p.offset, p.end) for p in pte.persistent if p.arena == arena)
        offsets: dict[int, int] = {}
        for block in order:
            placed = (other for other in self._apart.get(block, ()) if other in offsets)
            apart = ByteRanges((offsets[other], offsets[other] + sizes[other]) for other in placed)
            offsets[block] = free.place(sizes[block], self._lifetimes[block], [state, apart])
        return offsets


def _end_of(places: list[Place]) -> int:
    return aligned(max((place.end for place in places), default=0), _USUAL_ALIGNMENT)


def _arena_for(value: Value, pte: PteMethod, in_use: set[int]) -> int:
    """A new tensor goes where its first planned source is, unless that arena is only for state."""
    sources = [value]
    for source in sources:
        place, maker = pte.places.get(base_of(source)), source.producer
        if place and place.arena in in_use:
            return place.arena
        sources += maker.inputs if maker and maker.is_new and maker.op is not Op.JUMP else ()
    return min(in_use, default=_FIRST_ARENA)
