"""Holds a .pte that was read back against the fixed graphs, without torch."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from edgelint.fix.constants import Constant
from edgelint.formats.pte.weights import HEAD_BYTES, PteWeights
from edgelint_passes.ir import Model, Node, Op, Program, Value, sizes
from edgelint_passes.ir.graph import values_in
from edgelint_passes.ir.pte_method import Place, PteMethod
from edgelint_passes.memory.accesses import instructions
from edgelint_passes.memory.planner import Memory
from edgelint_passes.memory.replay import first_fault


class MismatchError(Exception):
    pass


def replay(
    fixed: Model, plans: Mapping[Program, Memory], written: Model, constants: Mapping[str, Constant]
) -> None:
    """Raises MismatchError. The addresses are the file's, and not the planner's."""
    _expect(len(written.programs) >= len(fixed.programs), "a method is missing")
    old, new = (each.programs[0].weights for each in (fixed, written))
    assert isinstance(old, PteWeights) and isinstance(new, PteWeights)
    _expect(old.heads_of_blobs() == new.heads_of_blobs(), "a blob has other contents")
    _expect(
        all(map(operator.le, old.alignments_of_blobs(), new.alignments_of_blobs())),
        "a blob has lost its alignment",
    )
    for wanted, found in zip(fixed.programs, written.programs, strict=False):
        assert wanted.pte and found.pte
        _expect(wanted.name == found.name, f"{wanted.name} is missing")
        pairs = list(dict.fromkeys(_paired_values(wanted, found)))
        _compare_values(pairs, wanted, found, constants)
        if wanted not in plans:
            _expect(
                all(wanted.pte.places.get(a) == found.pte.places.get(b) for a, b in pairs),
                "a tensor has moved",
            )
            continue
        accesses = plans[wanted].accesses
        places: dict[int, Place] = {}
        for value, twin in pairs:
            block, place = accesses.block_of.get(value), found.pte.places.get(twin)
            _expect(
                (block is None) == (place is None),
                f"{value.name} has no memory, or should have none",
            )
            if block is not None and place:
                known = places.setdefault(block, place)
                _expect(known[:2] == place[:2], f"{value.name} does not lie where its base does")
                places[block] = max(known, place)
        # No instruction names state that only another method uses.
        by_block = [places.get(n, place) for n, place in enumerate(plans[wanted].places)]
        memory = Memory(accesses, by_block, list(found.pte.arenas))
        if fault := first_fault(memory):
            raise MismatchError(fault)
        _keeps_clear_of_state(memory, wanted.pte)


def _keeps_clear_of_state(memory: Memory, old: PteMethod) -> None:
    """Of this method and of the others."""
    for values, place in zip(memory.accesses.blocks, memory.places, strict=True):
        was = old.places.get(values[0])
        if was in old.persistent:
            _expect(was and was[:2] == place[:2], f"the state {values[0].name} has moved")
        else:
            _expect(not any(map(place.overlaps, old.persistent)), f"{values[0].name} lies on state")


def _expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise MismatchError(otherwise)


def _paired_values(wanted: Program, found: Program) -> Iterator[tuple[Value, Value]]:
    (nodes, labels), (twins, twin_labels) = instructions(wanted.graph), instructions(found.graph)
    _expect(len(nodes) == len(twins), f"{wanted.name} has other instructions")
    lists: list[tuple[Sequence[Value | None], Sequence[Value | None]]] = [
        (wanted.user_inputs, found.user_inputs),
        (wanted.graph.output.inputs, found.graph.output.inputs),
    ]
    for node, twin in zip(nodes, twins, strict=True):
        if node.op is Op.JUMP is twin.op:
            is_alike = labels[node.args["to"]] == twin_labels[twin.args["to"]]
        else:
            is_alike = node.operator.runtime_name == twin.operator.runtime_name
        _expect(
            is_alike and _literals(twin).items() <= _literals(node).items(),
            f"{node.name} is another call",
        )
        lists.append((_operands(node, wanted), _operands(twin, found)))
    for values, twins_of in lists:
        _expect(len(values) == len(twins_of), f"{wanted.name} has other arguments")
        yield from ((a, b) for a, b in zip(values, twins_of, strict=True) if a and b)


def _literals(node: Node) -> dict[str, Any]:
    return {
        name: repr(each) for name, each in node.args.items() if name != "to" and not values_in(each)
    }


def _operands(node: Node, program: Program) -> list[Value | None]:
    assert program.pte
    return [*node.inputs, *node.outputs, *program.pte.scratch.get(node, ())]


def _compare_values(
    pairs: list[tuple[Value, Value]],
    wanted: Program,
    found: Program,
    constants: Mapping[str, Constant],
) -> None:
    assert isinstance(wanted.weights, PteWeights) and isinstance(found.weights, PteWeights)
    assert found.pte
    slots: dict[Value, int | None] = {}
    for value, twin in [*pairs, *zip(wanted.delegate_weights, found.delegate_weights, strict=True)]:
        _expect(_described(value) == _described(twin), f"{value.name} has another type")
        if value.recipe:
            with open(constants[value.state_name].file, "rb") as file:
                size_and_head = value.type.nbytes, file.read(HEAD_BYTES)
            _expect(
                size_and_head == found.weights.size_and_head(twin),
                f"{value.name} has other contents",
            )
        elif (contents := wanted.weights.size_and_head(value)) is not None:
            _expect(
                contents == found.weights.size_and_head(twin), f"{value.name} has other contents"
            )
        else:
            slot = found.pte.slots.get(twin)
            _expect(slots.setdefault(value, slot) == slot, f"{value.name} has become two values")


def _described(value: Value) -> object:
    return value.dtype, list(map(sizes.largest, value.shape)), value.type.is_static
