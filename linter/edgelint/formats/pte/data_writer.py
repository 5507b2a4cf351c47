"""Lays out the constants and the segments of a .pte, when a fix adds, drops or merges weights."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from edgelint.formats.flat_writer import Bytes, Draft
from edgelint.formats.pieces import ByteRange, Piece, size_of
from edgelint.formats.pte import schema
from edgelint_passes.memory.offsets import aligned, alignment_of

_PAGE, _SEGMENT_ALIGNMENT, _TENSOR_ALIGNMENT = 4096, 128, 16
_OVERREAD = 64  # XNNPACK reads a little past the end of an input
_IN_A_SEGMENT = 1


def constant_count(root: Draft) -> int:
    """The number of constants, including the placeholder at index 0."""
    offsets = root.get("constant_segment", {}).get("offsets")
    return max(len(offsets or root.get("constant_buffer", ())), 1)


def has_a_segment(root: Draft) -> bool:
    return bool(root.get("constant_segment", {}).get("offsets"))


def constant_entries(root: Draft) -> list[Draft]:
    """The tensors whose `data_buffer_idx` refers to a constant, and not to initial state."""
    entries = (value["val"] for plan in root["execution_plan"] for value in plan.get("values", ()))
    return [
        entry
        for entry in entries
        if entry.kind is schema.Tensor
        and entry.get("data_buffer_idx")
        and "allocation_info" not in entry
        and not entry.get("extra_tensor_info", {}).get("location")
    ]


def lay_out_inline(root: Draft, added: Sequence[ByteRange]) -> None:
    """Updates the constants of a file that keeps them among the tables, as old releases did."""
    buffers = root["constant_buffer"]
    buffers += [Draft(schema.Buffer, storage=Bytes([data], _TENSOR_ALIGNMENT)) for data in added]
    entries = constant_entries(root)
    used = sorted({0, *(entry["data_buffer_idx"] for entry in entries)})
    numbers = {old: new for new, old in enumerate(used)}
    root["constant_buffer"] = [buffers[old] for old in numbers]
    for entry in entries:
        entry["data_buffer_idx"] = numbers[entry["data_buffer_idx"]]


class _Area:
    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self.size = 0

    def add(self, pieces: Sequence[Piece], size: int, alignment: int) -> int:
        start = aligned(self.size, alignment)
        self.pieces += [bytes(start - self.size), *pieces]
        self.size = start + size
        return start


def move_into_a_segment(root: Draft, data: list[Piece]) -> list[Piece]:
    """Puts the inline constants into a last segment. `data` is all that follows the tables."""
    constants, area = _Area(), _Area()
    stored = (buffer.get("storage", Bytes([], 1)) for buffer in root.pop("constant_buffer", ()))
    offsets = [constants.add(pieces, size_of(pieces), _TENSOR_ALIGNMENT) for pieces, _ in stored]
    constants.add([bytes(_OVERREAD)], _OVERREAD, 1)
    area.add(data, size_of(data), 1)
    start = area.add(constants.pieces, constants.size, _SEGMENT_ALIGNMENT)
    segments = root.setdefault("segments", [])
    root["constant_segment"] = Draft(
        schema.SubsegmentOffsets, segment_index=len(segments), offsets=offsets or [0]
    )
    segments.append(Draft(schema.DataSegment, offset=start, size=constants.size))
    return area.pieces


def lay_out_segments(
    root: Draft,
    base: int,
    alignments: Mapping[int, int],
    added: Sequence[ByteRange],
    same_as: Mapping[int, int],
) -> list[Piece]:
    """Returns all that follows the tables. `same_as` maps a weight's start to an equal one's."""
    segments, own = root["segments"], root["constant_segment"].get("segment_index", 0)
    old = [ByteRange(base + table.get("offset", 0), table.get("size", 0)) for table in segments]
    others = {
        index: stretch._replace(start=same_as.get(stretch.start, stretch.start))
        for index, stretch in enumerate(old)
        if index != own
    }
    wanted: dict[ByteRange, int] = {}  # the alignment of each, also for the copies that it replaces
    for index, stretch in others.items():
        wanted[stretch] = max(wanted.get(stretch, 1), alignments[index])
    constants, inside = _lay_out_constants(root, old[own], alignments[own], added, same_as, wanted)
    area, placed = _Area(), dict[ByteRange, int]()
    # What came first stays there, since an offset of 0 does not show how it has to be aligned.
    for stretch in wanted:
        if stretch.start == base and stretch.size and stretch not in inside:
            placed[stretch] = area.add([stretch], stretch.size, wanted[stretch])
    alignment = max([alignments[own], *(wanted[stretch] for stretch in inside)])
    first = area.add(constants.pieces, constants.size, alignment)
    segments[own].update(offset=first, size=constants.size)
    for index, stretch in others.items():
        if stretch in inside:
            placed[stretch] = first + inside[stretch]
        elif stretch not in placed:
            placed[stretch] = area.add([stretch], stretch.size, wanted[stretch])
        segments[index]["offset"] = placed[stretch]
    _sort_segments(root)
    return area.pieces


def _lay_out_constants(
    root: Draft,
    segment: ByteRange,
    alignment: int,
    added: Sequence[ByteRange],
    same_as: Mapping[int, int],
    others: Mapping[ByteRange, int],
) -> tuple[_Area, dict[ByteRange, int]]:
    """Returns the constant segment, and the offset in it of each of `others` that it holds too."""
    offsets = root["constant_segment"]["offsets"]
    extents = {segment.start + a: b - a for a, b in pairwise(sorted({*offsets, segment.size}))}
    starts = (same_as.get(segment.start + offset, segment.start + offset) for offset in offsets)
    stretches = [*(ByteRange(start, extents.get(start, 0)) for start in starts), *added]
    shared = {
        other.start: other for other in others if 0 < other.size <= extents.get(other.start, 0)
    }
    entries, usual = constant_entries(root), alignment_of(offsets, alignment)
    used = sorted({entry["data_buffer_idx"] for entry in entries})
    needed = [stretches[number] for number in used]
    needed += [ByteRange(start, extents[start]) for start in shared]
    area, places = _Area(), {}
    for data in dict.fromkeys(needed):
        as_a_segment = others[shared[data.start]] if not data.file and data.start in shared else 1
        own = min(usual, _PAGE) if data.file else usual
        places[data] = area.add([data], data.size, max(own, as_a_segment, _TENSOR_ALIGNMENT))
    area.add([bytes(_OVERREAD)] if added else [], _OVERREAD if added else 0, 1)
    numbers = {data: number for number, data in enumerate(places, 1)}
    for entry in entries:
        entry["data_buffer_idx"] = numbers[stretches[entry["data_buffer_idx"]]]
    root["constant_segment"]["offsets"] = [0, *places.values()]
    return area, {data: places[ByteRange(start, extents[start])] for start, data in shared.items()}


def _sort_segments(root: Draft) -> None:
    """Sorts the segments by offset, as the schema requires, and updates references to them."""
    segments = root["segments"]
    order = sorted(range(len(segments)), key=lambda index: segments[index].get("offset", 0))
    numbers = {old: new for new, old in enumerate(order)}
    root["segments"] = [segments[old] for old in order]
    tables = [*root.get("mutable_data_segments", ()), *root.get("named_data", ())]
    for table in (root["constant_segment"], *tables):
        table["segment_index"] = numbers[table.get("segment_index", 0)]
    for plan in root["execution_plan"]:
        for delegate in plan.get("delegates", ()):
            reference = delegate.get("processed", {})
            if reference.get("location") == _IN_A_SEGMENT:
                reference["index"] = numbers[reference.get("index", 0)]
