"""Reads a program's tensors from its archive, when a rule or a fix asks for one."""

import io
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, TYPE_CHECKING

from edgelint.disk.paths import read_in_chunks
from edgelint.errors import ModelError
from edgelint.formats.elements import STRUCT_CODES, unpacked
from edgelint.formats.pt2.archive import Archive, reading_zip
from edgelint_passes.ir import FLOAT32, Node, Role, TensorType, Value, sizes
from edgelint_passes.ir.model import Weights

if TYPE_CHECKING:
    from edgelint.formats.pt2.saved_tensors import Place
    from edgelint.formats.pt2.weight_tables import WeightTable

_SAMPLED = 24_000


class StoredWeights(Weights):
    """A program's weights. `tables` are the members that list tensors, the constants last."""

    def __init__(self, archive: Archive, tables: list[str], samples: str) -> None:
        self._archive, self._samples = archive, samples
        self._names = [name for name in tables if name in archive.members]
        self._tables: dict[str, WeightTable] = {}

    def elements(self, value: Value) -> Sequence[float] | None:
        with _unknown_if_corrupt():
            return unpacked(value, self.chunks(value)) if value.type.is_contiguous else None
        return None

    def sample_of(self, value: Value, inputs: Sequence[Value | None]) -> Sequence[float] | None:
        from edgelint.formats.pt2.saved_tensors import SavedTensors

        def kind(type: TensorType) -> tuple[object, ...]:
            return type.dtype, *map(sizes.example, type.shape)

        if value.dtype is not FLOAT32 or value not in inputs:
            return None
        with _unknown_if_corrupt():
            saved = SavedTensors(io.BytesIO(self._archive.read(self._samples)))
            places = filter(None, map(saved.place_of, saved.contents.walk()))
            alike = [other for other in inputs if other and kind(other.type) == kind(value.type)]
            samples = [place for place in places if kind(place.type) == kind(value.type)]
            place = samples[alike.index(value)]
            elements = bytes_at(place).cast("f")
            # The step is no multiple of 2 or 3, so that it meets every channel and every column.
            step = len(elements) // _SAMPLED * 6 + 1
            return elements[::step].tolist() if place.type.is_dense else None
        return None

    def is_all_zero(self, value: Value) -> bool | None:
        with _unknown_if_corrupt():
            if value.type.is_dense and self.place_of(value):
                return all(chunk.count(0) == len(chunk) for chunk in self.chunks(value))
        return None

    def chunks(self, value: Value) -> Iterator[bytes]:
        if value.type.is_dense and (place := self.place_of(value)):
            with reading_zip(place.member):
                yield from read_in_chunks(stream_at(place), value.type.nbytes)

    def storage_of(self, value: Value) -> Hashable:
        if value.recipe:
            return value
        place = self.place_of(value)
        return place and (place.archive, place.member)

    def can_read(self, value: Value) -> bool:
        return value.dtype.name in STRUCT_CODES and self.place_of(value) is not None

    def can_reshape(self, value: Value) -> bool:
        place = self.place_of(value)
        has_json_tables = all(name.endswith(".json") for name in self._names)
        return bool(place and not place.type.offset) and has_json_tables

    def can_compute(self, node: Node) -> bool:
        from edgelint.constant_folding.evaluator import can_evaluate

        return bool(self._names) and can_evaluate(node)

    def place_of(self, value: Value) -> "Place | None":
        """Where the tensor is, or None unless it is stored plainly and as the graph describes."""
        from edgelint.formats.pt2.weight_tables import read_table

        with _unknown_if_corrupt():
            for name in self._names[:: -1 if value.role is Role.CONSTANT else 1]:
                if name not in self._tables:
                    self._tables[name] = read_table(self._archive, name)
                if place := self._tables[name].place_of(value.state_name):
                    is_alike = place.type.dtype is value.dtype and place.type.shape == value.shape
                    return place if is_alike and place.type.has_same_strides(value.type) else None
        return None


def stream_at(place: "Place") -> IO[bytes]:
    stream = place.archive.open(place.member)
    stream.seek(sizes.example(place.type.offset) * place.type.dtype.bits // 8)
    return stream


def bytes_at(place: "Place") -> memoryview:
    """The bytes from a tensor's first element to its last."""
    steps = zip(place.type.shape, place.type.strides, strict=True)
    reach = 1 + sum(sizes.example((size - 1) * stride) for size, stride in steps)
    width = place.type.dtype.bits // 8
    start = sizes.example(place.type.offset) * width
    # Read all of the member, so that its checksum is verified before its bytes are used.
    whole = place.archive.read(place.member, limit=2**62)
    return memoryview(whole)[start : start + reach * width]


@contextmanager
def _unknown_if_corrupt() -> Iterator[None]:
    """Suppresses errors from corrupt weights. A rule that cannot read one assumes the worst."""
    with suppress(ModelError, LookupError, TypeError, AttributeError), reading_zip("a weight"):
        yield
