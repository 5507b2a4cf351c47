"""Finds weights that an archive stores twice. Only those with equal checksums are read."""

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
        return _duplicates(programs) if _has_equal_checksums(archive, tables) else []
    return []


def _has_equal_checksums(archive: Archive, tables: Sequence[str]) -> bool:
    sizes = {name: info.file_size for name, info in archive.members.items()}
    pickled = (name for name in tables if not name.endswith(".json"))
    saved = [name for name in pickled if sizes.get(name, 0) > NOTABLE_WEIGHT_BYTES]
    archives = [archive, *(Archive(archive.open(name)) for name in saved)]
    members = (info for opened in archives for info in opened.members.values())
    counts = Counter((m.CRC, m.file_size) for m in members if m.file_size >= NOTABLE_WEIGHT_BYTES)
    return max(counts.values(), default=0) > 1


def _duplicates(programs: Sequence[Program]) -> list[DuplicateWeights]:
    alike: dict[object, dict[object, tuple[Program, Value]]] = {}
    for program in programs:
        assert isinstance(program.weights, StoredWeights)
        # Buffers that start out equal, as the caches of each layer do, are no copies of each other.
        written = written_inputs(program.graph, with_unknown=True)
        for value in program.state:
            is_written = value.is_mutated or value.is_shared or value in written
            if is_written or not value.users or value.type.nbytes < NOTABLE_WEIGHT_BYTES:
                continue
            if place := program.weights.place_of(value):
                kind = (place.type, getattr(place.archive.members.get(place.member), "CRC", value))
                alike.setdefault(kind, {}).setdefault(place[:2], (program, value))
    duplicates = []
    for first, *others in (group.values() for group in alike.values()):
        if copies := [other for other in others if _are_equal(first, other)]:
            names = [
                f"{value.state_name} of {program.name}" if programs[1:] else value.state_name
                for program, value in (first, *copies)
            ]
            duplicates.append(DuplicateWeights(names, first[1].type.nbytes))
    return duplicates


def _are_equal(*pair: tuple[Program, Value]) -> bool:
    chunks = zip_longest(*(program.weights.chunks(value) for program, value in pair))
    return all(first == second for first, second in chunks)
