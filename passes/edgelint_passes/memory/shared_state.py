"""Which places in a .pte's arenas outlast a call, judged from all of its methods together."""

from collections.abc import Sequence

from edgelint_passes.ir import Program, Role
from edgelint_passes.ir.pte_method import Place
from edgelint_passes.memory.first_fit import ByteRanges
from edgelint_passes.memory.planner import as_planned

_SCRATCH_ARENA, _SHARED_ARENA = 1, 2  # the second is where `share_mutable_buffers` puts state


def mark_persistent_places(methods: Sequence[Program]) -> bool:
    """Sets `PteMethod.persistent`. Returns whether an app can give all methods the same arenas.

    A file does not say who owns a place. So a tensor that lies exactly on another method's state
    may be that state, and stays as it is. One that lies across it shows that each method has to
    get that arena for itself.
    """
    own = {method: _state_of(method) for method in methods}
    holders: dict[Place, int] = {}
    for place in (place for places in own.values() for place in places):
        holders[place] = holders.get(place, 0) + 1
    private = _private_arenas(methods, set(holders)) if holders and methods[1:] else set()
    common = {place for place in holders if place.arena not in private}
    for method in methods:
        assert method.pte
        method.pte.persistent = own[method] | common
        for value, place in method.pte.places.items() if holders else ():
            if place not in own[method]:
                value.is_shared = place in common
                value.must_stay |= value.is_shared
            elif value.role is Role.BUFFER:
                has_others = holders[place] > 1 and place in common
                is_named = place.arena == _SHARED_ARENA and bool(value.state_name)
                value.is_shared = is_named or (has_others and place.arena != _SCRATCH_ARENA)
    return not private


def _state_of(method: Program) -> set[Place]:
    assert method.pte
    if not any(value.role is Role.BUFFER for value in method.graph.inputs):
        return set()
    accesses, places, _ = as_planned(method.graph, method.pte)
    return {places[block] for block in accesses.state if places[block].size}


def _private_arenas(methods: Sequence[Program], state: set[Place]) -> set[int]:
    """Those in which one method's tensor covers only a part of another's state, or more than it."""
    private, taken = set[int](), dict[int, ByteRanges]()

    def lies_on_state(place: Place) -> bool:
        ranges = taken.setdefault(place.arena, ByteRanges())
        return place.size > 0 and ranges.first_gap(place.offset, place.size) != place.offset

    for place in state:
        private.update([place.arena] if lies_on_state(place) else ())
        taken[place.arena].add(place.offset, place.end)
    others = {p for method in methods if method.pte for p in method.pte.places.values()}
    return private | {place.arena for place in others - state if lies_on_state(place)}
