"""A .ptd file, which holds the tensors that a .pte names and leaves out."""

import os
import struct
from typing import IO, NamedTuple

from edgelint.disk.paths import DATA_SUFFIX, files_beside, open_regular
from edgelint.errors import ModelError, describe
from edgelint.formats.flat_tables import Source
from edgelint.formats.pte import schema
from edgelint.formats.pte.mapped_file import check_version, read_mapped
from edgelint.formats.pte.weights import Block
from edgelint_passes.ir import DType, Value, sizes
from edgelint_passes.ir.model import External
from edgelint_passes.ir.scalar_types import dtype_of

_HEADER = struct.Struct("<8x4s4x16xQ")


class Entry(NamedTuple):
    start: int
    size: int
    layout: tuple[DType, list[int]] | None  # a delegate's data has none


class Need(NamedTuple):
    value: Value
    key: str
    nbytes: int


def read_ptd(file: IO[bytes]) -> dict[str, Entry]:
    return read_mapped(file, ".ptd", _entries)


def _entries(source: Source) -> dict[str, Entry]:
    check_version(source, 0, ".ptd", b"FT01")
    root, (magic, base) = source.root(schema.FlatTensor), _HEADER.unpack_from(source.buffer)
    spans = [(base + segment.offset, segment.size) for segment in root.segments]
    if magic != b"FH01" or any(size and start + size > len(source.buffer) for start, size in spans):
        raise ValueError("its data runs past the end of the file")
    entries = {}
    for data in root.named_data:
        key, (start, size), table = data.key, spans[data.segment_index], data.tensor_layout
        layout = (dtype_of(table.scalar_type), table.sizes) if table else None
        entries[key] = Entry(start, size, layout)
    return entries


def resolve(needs: list[Need], pte: object) -> tuple[External, dict[Value, Block]]:
    """Finds the needed tensors in the .ptd files beside the .pte.

    A .ptd counts if it has the .pte's name, is the only one, or has a tensor that is needed.
    """
    keys, faults, files = {need.key for need in needs}, [], []
    held: dict[str, tuple[str, Entry]] = {}
    stem = os.path.splitext(pte)[0] if isinstance(pte, str) else None
    beside = files_beside(pte, (DATA_SUFFIX,)) if isinstance(pte, str) else []
    for path in sorted(beside, key=lambda path: os.path.splitext(path)[0] != stem):
        is_paired = os.path.splitext(path)[0] == stem or not beside[1:]
        try:
            with open_regular(path) as file:
                entries = read_ptd(file) if os.path.getsize(path) else {}
        except (ModelError, OSError) as error:
            faults += [f"{os.path.basename(path)}: {describe(error)}"] if is_paired else []
            continue
        if is_paired or keys.intersection(entries).difference(held):
            files.append(path)
            held = {key: (path, entry) for key, entry in entries.items()} | held
    blocks = {}
    for need in needs if files else ():
        path, entry = held.get(need.key, ("", None))
        if entry is None:
            faults.append(f"{need.key} is in none of {', '.join(map(os.path.basename, files))}")
        elif mismatch := _mismatch(need, entry):
            faults.append(f"{need.key} {mismatch} in {os.path.basename(path)}")
        else:
            blocks[need.value] = Block(path, entry.start, need.nbytes)
    names, size = list(map(os.path.basename, files)), sum(map(os.path.getsize, files))
    return External(frozenset(keys), names, size, list(dict.fromkeys(faults))), blocks


def _mismatch(need: Need, entry: Entry) -> str | None:
    wanted = need.value.dtype, list(map(sizes.example, need.value.shape))
    if entry.layout and entry.layout != wanted:
        return f"is {need.value.type} in the program, and {entry.layout[0]}{entry.layout[1][:8]}"
    if entry.size < need.nbytes:
        return f"has {need.nbytes:,} bytes in the program, and {entry.size:,}"
    return None
