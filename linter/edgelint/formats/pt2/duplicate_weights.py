"""Weights that an archive stores twice. Its directory's checksums spare reading the others."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest

from edgelint.errors import ModelError
from edgelint.formats.pt2.archive import Archive
from edgelint.formats.pt2.stored_weights import StoredWeights
from edgelint_passes.analysis.state import written_inputs
from edgelint_passes.ir import Program, Value
from edgelint_passes.ir.model import NOTABLE_WEIGHT_BYTES, DuplicateWeights


def find_duplicates(
    archive: Archive, tables: Sequence[str], programs: Sequence[Program]
) -> list[DuplicateWeights]:
    with suppress(ModelError):
        return _twins(programs) if _has_equal_checksums(archive, tables) else []
    return []


def _has_equal_checksums(archive: Archive, tables: Sequence[str]) -> bool:
    sizes = {name: info.file_size for name, info in archive.members.items()}
    saved = [
        n for n in tables if not n.endswith(".json") and sizes.get(n, 0) > NOTABLE_WEIGHT_BYTES
    ]
    archives = [archive, *(Archive(archive.open(name)) for name in saved)]
    members = (info for each in archives for info in each.members.values())
    counts = Counter((m.CRC, m.file_size) for m in members if m.file_size >= NOTABLE_WEIGHT_BYTES)
    return max(counts.values(), default=0) > 1


def _twins(programs: Sequence[Program]) -> list[DuplicateWeights]:
    alike: dict[object, dict[object, tuple[Program, Value]]] = {}
    for program in programs:
        assert isinstance(program.weights, StoredWeights)
        # Buffers that start out equal, as the caches of each layer do, are no copies of each other.
        written = written_inputs(program.graph, with_unknown=True)
        for value in program.state:
            is_a_weight = value.users and not (
                value.is_mutated or value.is_shared or value in written
            )
            if (
                is_a_weight
                and value.type.nbytes >= NOTABLE_WEIGHT_BYTES
                and (place := program.weights.place_of(value))
            ):
                kind = (place.type, getattr(place.archive.members.get(place.member), "CRC", value))
                alike.setdefault(kind, {}).setdefault(place[:2], (program, value))
    found = []
    for (program, value), *others in (each.values() for each in alike.values()):
        same = [(program, value), *(each for each in others if _are_equal((program, value), each))]
        names = [
            f"{each.state_name} of {p.name}" if programs[1:] else each.state_name
            for p, each in same
        ]
        found += [DuplicateWeights(names, value.type.nbytes)] if names[1:] else []
    return found


def _are_equal(*pair: tuple[Program, Value]) -> bool:
    chunks = zip_longest(*(program.weights.chunks(value) for program, value in pair))
    return all(first == second for first, second in chunks)
