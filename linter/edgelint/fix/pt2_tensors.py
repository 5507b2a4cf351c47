"""Updates a .pt2's weight tables, constants and sample inputs after a fix."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from edgelint.constant_folding.arrays import array_of, in_memory_order
from edgelint.disk.scratch import Scratch
from edgelint.errors import ModelError
from edgelint.fix.constants import Constants
from edgelint.formats.pt2.archive import Archive
from edgelint.formats.pt2.archive_writer import Content
from edgelint.formats.pt2.container import locate_programs
from edgelint.formats.pt2.saved_tensors import SavedTensors
from edgelint.formats.pt2.stored_weights import bytes_at
from edgelint.formats.pt2.weight_tables import NewTensor, read_table
from edgelint_passes.ir import TensorType, sizes


class DataChange(NamedTuple):
    """What a fix does to one program, beyond its graph."""

    added: list[str]
    dropped: set[str]
    old_layouts: list[TensorType]
    reshaped: dict[str, TensorType]


def state_members(
    archive: Archive, changes: Mapping[str, DataChange], constants: Constants, scratch: Scratch
) -> dict[str, Content | None]:
    if not any(change.added or change.dropped or change.reshaped for change in changes.values()):
        return {}
    members: dict[str, Content | None] = {}
    needed_before, needed_now = set[str](), set[str]()  # programs may share a tensor's member
    for program in locate_programs(archive):
        change = changes[program.name]
        tables = [name for name in program.weight_tables if name in archive.members]
        added = {n: NewTensor(constants[n].type, Path(constants[n].file)) for n in change.added}
        if added and not any(name in tables for name in program.constant_tables):
            raise ModelError("it has no table of constants")
        for name in tables:
            table, own = read_table(archive, name), added if name == tables[-1] else {}
            needed_before |= table.members
            table.reshape(change.reshaped)
            members |= table.changed(change.dropped, own, scratch / f"table-{len(members)}")
            needed_now |= table.members
    return members | dict.fromkeys(needed_before - needed_now)


def with_contiguous_samples(samples: bytes, old_layouts: list[TensorType]) -> bytes:
    saved, out = SavedTensors(io.BytesIO(samples)), io.BytesIO()
    wanted = {_layout(type) for type in old_layouts}
    for index, item in enumerate(list(saved.contents.walk())):
        place = saved.place_of(item)
        if place and _layout(place.type) in wanted:
            packed = place.type.packed()
            elements = array_of(bytes_at(place), place.type, f"V{packed.dtype.bits // 8}")
            data = in_memory_order(elements, packed).tobytes()
            item.parts = saved.new_tensor(packed, f"contiguous_{index}", data).parts
    saved.write(out)
    return out.getvalue()


def _layout(type: TensorType) -> tuple[object, ...]:
    return type.dtype, *map(sizes.example, (*type.shape, *type.strides))
