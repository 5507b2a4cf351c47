"""Computes the constants that fixes add, one at a time, and keeps each in a file."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from edgelint.constant_folding.arrays import Array, array_of, in_memory_order
from edgelint.constant_folding.casts import MayDifferFromTorchError
from edgelint.constant_folding.evaluator import evaluate
from edgelint.disk.scratch import Scratch
from edgelint.errors import ModelError
from edgelint.formats.pt2.stored_weights import StoredWeights, bytes_at
from edgelint_passes.editing.state import PRECOMPUTED
from edgelint_passes.ir import Program, TensorType, Value, sizes


class Constant(NamedTuple):
    """A tensor that a fix adds."""

    type: TensorType
    file: str  # the path of the file that holds its bytes


Constants = Mapping[str, Constant]  # by name


class ConstantFiles:
    def __init__(self, folder: Scratch) -> None:
        self._folder = folder
        self.by_name: dict[str, Constant] = {}

    def store(self, program: Program, constant: Value, salt: str) -> str:
        """Saves a constant and returns its name, which is a hash: a .ptd is keyed by name."""
        type = constant.type
        shape, strides = (tuple(map(sizes.example, dims)) for dims in (type.shape, type.strides))
        data = in_memory_order(evaluate(constant, lambda value: _load(program, value)), type)
        digest = hashlib.sha256(repr((type.dtype, shape, strides, *filter(None, [salt]))).encode())
        digest.update(data)
        name = f"{PRECOMPUTED}_{digest.hexdigest()[:24]}"
        file = self._folder / name
        file.write_bytes(data)
        self.by_name[name] = Constant(TensorType(type.dtype, shape, strides), str(file))
        return name


def folding_blocker(program: Program, value: Value) -> str | None:
    """Evaluates a value, and returns why the result cannot be trusted, if it cannot."""
    try:
        evaluate(value, lambda stored: _load(program, stored))
    except MayDifferFromTorchError as error:
        return str(error)
    return None


def _load(program: Program, value: Value) -> Array:
    if not isinstance(program.weights, StoredWeights):
        return array_of(memoryview(b"".join(program.weights.chunks(value))), value.type)
    place = program.weights.place_of(value)
    assert place, "a fix computes only from what can be read"
    try:
        return array_of(bytes_at(place), place.type)
    except (ValueError, TypeError):
        raise ModelError(f"{place.member} is too short to hold {value.state_name}") from None
