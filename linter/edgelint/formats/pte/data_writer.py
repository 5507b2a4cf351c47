"""Lays out the constants and the segments of a .pte, when a fix adds, drops or merges weights."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from edgelint.formats.flat_drafts import Bytes, Draft
from edgelint.formats.pieces import Piece, Stretch
from edgelint.formats.pte import schema
from edgelint_passes.memory.offsets import aligned, alignment_of

_PAGE, _TENSOR_ALIGNMENT = 4096, 16
_OVERREAD = 64  # XNNPACK reads a little past the end of an input
_IN_A_SEGMENT = 1


def constant_count(root: Draft) -> int:
    """With the placeholder that has the number 0."""
    offsets = root.get("constant_segment", {}).get("offsets")
    return max(len(offsets or root.get("constant_buffer", ())), 1)


def constant_entries(root: Draft) -> list[Draft]:
    """The tensors whose `data_buffer_idx` numbers a constant, and not a state's contents."""
    entries = (each["val"] for plan in root["execution_plan"] for each in plan.get("values", ()))
    return [
        each
        for each in entries
        if each.kind is schema.Tensor
        and each.get("data_buffer_idx")
        and "allocation_info" not in each
        and not each.get("extra_tensor_info", {}).get("location")
    ]


def lay_out_inline(root: Draft, added: Sequence[Stretch]) -> None:
    """Old releases kept constants among the tables."""
    buffers = root["constant_buffer"]
    buffers += [Draft(schema.Buffer, storage=Bytes([each], _TENSOR_ALIGNMENT)) for each in added]
    entries = constant_entries(root)
    numbers = {
        old: new for new, old in enumerate(sorted({0, *(e["data_buffer_idx"] for e in entries)}))
    }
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


def lay_out_segments(
    root: Draft,
    base: int,
    alignments: Mapping[int, int],
    added: Sequence[Stretch],
    same_as: Mapping[int, int],
) -> list[Piece]:
    """All that follows the tables. `same_as` leads from where a weight starts to an equal one."""
    segments, own = root["segments"], root["constant_segment"].get("segment_index", 0)
    old = [Stretch(base + each.get("offset", 0), each.get("size", 0)) for each in segments]
    others = {
        n: each._replace(start=same_as.get(each.start, each.start))
        for n, each in enumerate(old)
        if n != own
    }
    wanted: dict[Stretch, int] = {}  # the alignment of each, also for the copies that it replaces
    for index, stretch in others.items():
        wanted[stretch] = max(wanted.get(stretch, 1), alignments[index])
    constants, inside = _lay_out_constants(root, old[own], alignments[own], added, same_as, wanted)
    area, placed = _Area(), dict[Stretch, int]()
    # What came first stays there, since an offset of 0 does not show how it has to be aligned.
    for stretch in (each for each in wanted if each.start == base and each.size):
        if stretch not in inside:
            placed[stretch] = area.add([stretch], stretch.size, wanted[stretch])
    alignment = max([alignments[own], *(wanted[stretch] for stretch in inside)])
    first = area.add(constants.pieces, constants.size, alignment)
    segments[own].update(offset=first, size=constants.size)
    for index, stretch in others.items():
        if stretch not in placed:
            placed[stretch] = (
                first + inside[stretch]
                if stretch in inside
                else area.add([stretch], stretch.size, wanted[stretch])
            )
        segments[index]["offset"] = placed[stretch]
    _sort_segments(root)
    return area.pieces


def _lay_out_constants(
    root: Draft,
    segment: Stretch,
    alignment: int,
    added: Sequence[Stretch],
    same_as: Mapping[int, int],
    others: Mapping[Stretch, int],
) -> tuple[_Area, dict[Stretch, int]]:
    """Also gives where in them each of the other segments lies that is a constant too."""
    offsets = root["constant_segment"]["offsets"]
    extents = {segment.start + a: b - a for a, b in pairwise(sorted({*offsets, segment.size}))}
    starts = (same_as.get(segment.start + each, segment.start + each) for each in offsets)
    stretches = [*(Stretch(start, extents.get(start, 0)) for start in starts), *added]
    shared = {e.start: e for e in others if 0 < e.size <= extents.get(e.start, 0)}
    entries, usual = constant_entries(root), alignment_of(offsets, alignment)
    needed = [stretches[number] for number in sorted({each["data_buffer_idx"] for each in entries})]
    needed += [Stretch(start, extents[start]) for start in shared]
    area, places = _Area(), {}
    for each in dict.fromkeys(needed):
        as_a_segment = others[shared[each.start]] if not each.file and each.start in shared else 1
        own = min(usual, _PAGE) if each.file else usual
        places[each] = area.add([each], each.size, max(own, as_a_segment, _TENSOR_ALIGNMENT))
    area.add([bytes(_OVERREAD)] if added else [], _OVERREAD if added else 0, 1)
    numbers = {each: number for number, each in enumerate(places, 1)}
    for entry in entries:
        entry["data_buffer_idx"] = numbers[stretches[entry["data_buffer_idx"]]]
    root["constant_segment"]["offsets"] = [0, *places.values()]
    return area, {each: places[Stretch(start, extents[start])] for start, each in shared.items()}


def _sort_segments(root: Draft) -> None:
    """The schema wants them in the order of their offsets."""
    segments = root["segments"]
    order = sorted(range(len(segments)), key=lambda index: segments[index].get("offset", 0))
    numbers = {old: new for new, old in enumerate(order)}
    root["segments"] = [segments[old] for old in order]
    tables = [
        root["constant_segment"],
        *root.get("mutable_data_segments", ()),
        *root.get("named_data", ()),
    ]
    for table in tables:
        table["segment_index"] = numbers[table.get("segment_index", 0)]
    for plan in root["execution_plan"]:
        for reference in (each.get("processed", {}) for each in plan.get("delegates", ())):
            if reference.get("location") == _IN_A_SEGMENT:
                reference["index"] = numbers[reference.get("index", 0)]
