"""Plans a method's arenas again, once fixes have changed how long its tensors live."""

from collections.abc import Sequence
from typing import NamedTuple

from edgelint_passes.ir.graph import Graph, Value
from edgelint_passes.ir.op import Op
from edgelint_passes.ir.shipped import Place, Shipped, base_of
from edgelint_passes.memory.accesses import Accesses, planned_bytes
from edgelint_passes.memory.lifetimes import conflicts_in, spans_in
from edgelint_passes.memory.offsets import aligned, alignment_of, greedy_offsets, lowest_offsets

_USUAL_ALIGNMENT, _MOST_ALIGNMENT, _FIRST_ARENA = 16, 4096, 1
_NOWHERE = Place(0, 2**63, 0)


class Memory(NamedTuple):
    accesses: Accesses
    places: list[Place]  # by block
    arenas: list[int]

    def fits(self, arenas: Sequence[int]) -> bool:
        return all(new <= old for new, old in zip(self.arenas, arenas, strict=True))

    def place_of(self, value: Value) -> Place | None:
        block = self.accesses.block_of.get(value)
        return None if block is None else self.places[block]


def as_planned(graph: Graph, shipped: Shipped) -> Memory:
    """The file's own plan, for a graph that has not been edited."""
    accesses = Accesses(graph, shipped, set(shipped.places))
    places = [shipped.places[block[0]] for block in accesses.blocks]
    return Memory(accesses, places, list(shipped.arenas))


def as_executorch_plans(graph: Graph, planned: set[Value]) -> Memory:
    """For a graph that is in no file yet."""
    accesses = Accesses(graph, Shipped([]), planned)
    sizes = [aligned(planned_bytes(block[0]), _USUAL_ALIGNMENT) for block in accesses.blocks]
    offsets = greedy_offsets(sizes, spans_in(accesses))
    places = [Place(_FIRST_ARENA, *each) for each in zip(offsets, sizes, strict=True)]
    return Memory(accesses, places, [0, max((each.end for each in places), default=0)])


def planned_again(graph: Graph, shipped: Shipped, keeps_state: bool) -> Memory:
    """The smallest of a few plans. `keeps_state` is for state that other methods may share."""
    made = (value for node in graph if node.is_new for value in node.outputs if value.is_tensor)
    planned = {*shipped.places, *(value for value in made if value not in shipped.slots)}
    # An app may give an output its own memory, and a fix may have changed which tensor that is.
    planned -= {graph.outputs[position] for position in shipped.unplanned_outputs}
    accesses = Accesses(graph, shipped, planned)
    conflicts = conflicts_in(accesses)
    stricter = [set(each) for each in conflicts]
    _keep_the_boundary_apart(accesses, shipped, stricter)
    memory = _laid_out(accesses, stricter, shipped, keeps_state)
    return (
        memory
        if memory.fits(shipped.arenas)
        else _laid_out(accesses, conflicts, shipped, keeps_state)
    )


def _laid_out(
    accesses: Accesses, conflicts: list[set[int]], shipped: Shipped, keeps_state: bool
) -> Memory:
    old = [shipped.places.get(block[0]) for block in accesses.blocks]
    sizes = [max(map(planned_bytes, block)) for block in accesses.blocks]
    arena_of = [_arena_for(block[0], shipped) for block in accesses.blocks]
    offsets, arenas = dict[int, int](), list(shipped.arenas)
    for arena in sorted(set(arena_of)):
        own = [block for block, each in enumerate(arena_of) if each == arena]
        earlier = [place for place in shipped.places.values() if place.arena == arena]
        alignment = alignment_of((place.offset for place in earlier), _MOST_ALIGNMENT)
        kept = sorted(accesses.state) if keeps_state else ()
        fixed = {n: place.offset for n in kept if (place := old[n]) and place.arena == arena}
        orders = (
            sorted(own, key=lambda n: -sizes[n]),
            sorted(own, key=lambda n: -sizes[n] * len(conflicts[n])),
            sorted(own, key=lambda n: (old[n] or _NOWHERE).offset),
            own,
        )
        plans = (lowest_offsets(each, sizes, conflicts, alignment, fixed) for each in orders)
        ends = ((max(plan[n] + sizes[n] for n in own), plan) for plan in plans)
        end, best = min(ends, key=lambda each: each[0])
        offsets |= best
        # What lay beyond the last tensor stays, since XNNPACK reads a little past a tensor's end.
        arenas[arena] += aligned(end, 16) - aligned(max((e.end for e in earlier), default=0), 16)
    places = [Place(arena, offsets[n], sizes[n]) for n, arena in enumerate(arena_of)]
    return Memory(accesses, places, arenas)


def _arena_for(value: Value, shipped: Shipped) -> int:
    """A new tensor goes where the first planned tensor that it is made from is."""
    sources = [value]
    for each in sources:
        if place := shipped.places.get(base_of(each)):
            return place.arena
        is_new = each.producer and each.producer.is_new and each.producer.op is not Op.JUMP
        sources += each.producer.inputs if each.producer and is_new else ()
    return _FIRST_ARENA


def _keep_the_boundary_apart(
    accesses: Accesses, shipped: Shipped, conflicts: list[set[int]]
) -> None:
    """Where the old plan did. ExecuTorch does not promise it, and an app may rely on its luck."""
    old = [shipped.places.get(block[0]) for block in accesses.blocks]
    for block in accesses.inputs:
        place = old[block]
        others = (
            each for value, each in shipped.places.items() if accesses.block_of.get(value) != block
        )
        is_reused = place and any(map(place.overlaps, others))
        for other in accesses.outputs if is_reused else range(len(old)):
            was_shared = place and (before := old[other]) and place.overlaps(before)
            if other != block and not was_shared:
                conflicts[block].add(other)
                conflicts[other].add(block)
