"""Checks that a written .pte holds the fixed graphs, without torch."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from edgelint.fix.constants import Constants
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
    fixed: Model, plans: Mapping[Program, Memory], written: Model, constants: Constants
) -> None:
    """Raises MismatchError unless `written` matches `fixed` and its own addresses are sound."""
    _expect(len(written.programs) >= len(fixed.programs), "a method is missing")
    old, new = (model.programs[0].weights for model in (fixed, written))
    assert isinstance(old, PteWeights) and isinstance(new, PteWeights)
    _expect(old.blob_sizes_and_heads() == new.blob_sizes_and_heads(), "a blob has other contents")
    is_aligned = all(map(operator.le, old.alignments_of_blobs(), new.alignments_of_blobs()))
    _expect(is_aligned, "a blob has lost its alignment")
    for wanted, actual in zip(fixed.programs, written.programs, strict=False):
        assert wanted.pte and actual.pte
        _expect(wanted.name == actual.name, f"{wanted.name} is missing")
        pairs = list(dict.fromkeys(_paired_values(wanted, actual)))
        _compare_values(pairs, wanted, actual, constants)
        if wanted not in plans:
            stayed = all(wanted.pte.places.get(a) == actual.pte.places.get(b) for a, b in pairs)
            _expect(stayed, "a tensor has moved")
            continue
        accesses = plans[wanted].accesses
        places: dict[int, Place] = {}
        for value, reread in pairs:
            block, place = accesses.block_of.get(value), actual.pte.places.get(reread)
            is_consistent = (block is None) == (place is None)
            _expect(is_consistent, f"{value.name} has no memory, or should have none")
            if block is not None and place:
                known = places.setdefault(block, place)
                _expect(known[:2] == place[:2], f"{value.name} does not lie where its base does")
                places[block] = max(known, place)
        # State that only another method uses is in no instruction, so take its planned place.
        by_block = [places.get(block, place) for block, place in enumerate(plans[wanted].places)]
        memory = Memory(accesses, by_block, list(actual.pte.arenas))
        if fault := first_fault(memory):
            raise MismatchError(fault.words)
        _check_state(memory, wanted.pte)


def _check_state(memory: Memory, old: PteMethod) -> None:
    """Raises MismatchError if any method's state has moved, or lies under another tensor."""
    for values, place in zip(memory.accesses.blocks, memory.places, strict=True):
        was = old.places.get(values[0])
        if was in old.persistent:
            _expect(was and was[:2] == place[:2], f"the state {values[0].name} has moved")
        else:
            _expect(not any(map(place.overlaps, old.persistent)), f"{values[0].name} lies on state")


def _expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise MismatchError(otherwise)


def _paired_values(wanted: Program, actual: Program) -> Iterator[tuple[Value, Value]]:
    nodes, labels = instructions(wanted.graph)
    new_nodes, new_labels = instructions(actual.graph)
    _expect(len(nodes) == len(new_nodes), f"{wanted.name} has other instructions")
    lists: list[tuple[Sequence[Value | None], Sequence[Value | None]]] = [
        (wanted.user_inputs, actual.user_inputs),
        (wanted.graph.output.inputs, actual.graph.output.inputs),
    ]
    for node, new in zip(nodes, new_nodes, strict=True):
        if node.op is Op.JUMP is new.op:
            is_alike = labels[node.args["to"]] == new_labels[new.args["to"]]
        else:
            is_alike = node.operator.runtime_name == new.operator.runtime_name
        is_alike = is_alike and _literals(new).items() <= _literals(node).items()
        _expect(is_alike, f"{node.name} is another call")
        lists.append((_operands(node, wanted), _operands(new, actual)))
    for values, new_values in lists:
        _expect(len(values) == len(new_values), f"{wanted.name} has other arguments")
        yield from ((a, b) for a, b in zip(values, new_values, strict=True) if a and b)


def _literals(node: Node) -> dict[str, Any]:
    arguments = ((name, arg) for name, arg in node.args.items() if name != "to")
    return {name: repr(arg) for name, arg in arguments if not values_in(arg)}


def _operands(node: Node, program: Program) -> list[Value | None]:
    assert program.pte
    return [*node.inputs, *node.outputs, *program.pte.scratch.get(node, ())]


def _compare_values(
    pairs: list[tuple[Value, Value]], wanted: Program, actual: Program, constants: Constants
) -> None:
    assert isinstance(wanted.weights, PteWeights) and isinstance(actual.weights, PteWeights)
    assert actual.pte
    slots: dict[Value, int | None] = {}
    is_alike = len(wanted.delegate_weights) == len(actual.delegate_weights)
    _expect(is_alike, "a blob depends on bytes outside it")
    weights = zip(wanted.delegate_weights, actual.delegate_weights, strict=True)
    for value, reread in [*pairs, *weights]:
        _expect(_described(value) == _described(reread), f"{value.name} has another type")
        contents: tuple[int, bytes] | None
        if value.recipe:
            with open(constants[value.state_name].file, "rb") as file:
                contents = value.type.nbytes, file.read(HEAD_BYTES)
        else:
            contents = wanted.weights.size_and_head(value)
        if contents is not None:
            is_same = contents == actual.weights.size_and_head(reread)
            _expect(is_same, f"{value.name} has other contents")
        else:
            slot = actual.pte.slots.get(reread)
            _expect(slots.setdefault(value, slot) == slot, f"{value.name} has become two values")


def _described(value: Value) -> object:
    return value.dtype, list(map(sizes.largest, value.shape)), value.type.is_static
