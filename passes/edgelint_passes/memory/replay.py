"""Follows a memory plan along every path through a method, to see that no read finds wrong data."""

from typing import NamedTuple

from edgelint_passes.ir import Node, Op, Value
from edgelint_passes.ir.pte_method import Place
from edgelint_passes.memory.accesses import Bits, bits_of
from edgelint_passes.memory.planner import Memory


class _Contents(NamedTuple):
    """What holds of the blocks on some path to an instruction."""

    written: Bits = 0
    unwritten: Bits = 0
    overwritten: Bits = 0  # by a write to another block, since its own


class Fault(NamedTuple):
    words: str
    lost: Value | None = None  # the tensor that is overwritten
    reader: Node | None = None

    def __str__(self) -> str:
        return self.words


def overwritten_result(memory: Memory) -> Fault | None:
    """The first fault, if it is that a branch's result is overwritten while it is still needed."""
    fault = first_fault(memory, allows_in_place=True)
    is_a_result = (
        fault
        and fault.lost
        and any(
            user.op is Op.MOVE
            for value in memory.accesses.blocks[memory.accesses.block_of[fault.lost]]
            for user in value.users
        )
    )
    return fault if is_a_result else None


def first_fault(memory: Memory, allows_in_place: bool = False) -> Fault | None:
    """With `allows_in_place`, an elementwise kernel may write over what it reads."""
    accesses, places, arenas = memory
    for block, place in enumerate(places):
        if not 0 < place.arena < len(arenas) or place.end > arenas[place.arena]:
            return Fault(f"{accesses.blocks[block][0].name} lies outside its arena")
    overlapping = _overlapping(places)
    before, pending = {0: _Contents(unwritten=-1)}, {0}
    steps = enumerate(accesses.steps)
    jump_targets = {to for number, step in steps for to in step.successors if to != number + 1}
    while pending:
        pending.remove(number := min(pending))
        step, (written, unwritten, overwritten) = accesses.steps[number], before[number]
        if number not in jump_targets:  # only where paths meet is it needed again
            del before[number]
        hit = 0
        for block in step.writes:
            hit |= overlapping[block] & ~(1 << block)
        # A kernel may write before it has read everything.
        reads, may_read, writes, defines = map(bits_of, step[1:5])
        is_harmless = allows_in_place and step.node and "pointwise" in step.node.operator.flags
        lost = overwritten if is_harmless else overwritten | hit & written
        wrong = (reads | may_read) & lost | reads & unwritten
        if wrong:
            reader = step.node.name if step.node else "the caller"
            value = accesses.blocks[wrong.bit_length() - 1][0]
            return Fault(f"{reader} does not find {value.name} intact", value, step.node)
        written |= writes
        after = _Contents(written, unwritten & ~writes, overwritten & ~defines | hit & written)
        for successor in step.successors:
            known = before.get(successor, _Contents())
            merged = _Contents(*(a | b for a, b in zip(known, after, strict=True)))
            if merged != before.get(successor):
                before[successor] = merged
                pending.add(successor)
    return None


def _overlapping(places: list[Place]) -> list[Bits]:
    blocks_at: dict[Place, Bits] = {}
    for block, place in enumerate(places):
        blocks_at[place] = blocks_at.get(place, 0) | 1 << block
    found, distinct = (
        dict.fromkeys(blocks_at, 0),
        sorted(place for place in blocks_at if place.size),
    )
    for index, place in enumerate(distinct):
        while index < len(distinct) and place.overlaps(other := distinct[index]):
            found[place] |= blocks_at[other]
            found[other] |= blocks_at[place]
            index += 1
    return [found[place] for place in places]
