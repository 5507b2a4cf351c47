"""The table of values of one method of a .pte."""

import math
from typing import Any, NamedTuple

from edgelint.formats import limits
from edgelint.formats.pte import schema
from edgelint_passes.ir import DType, TensorType, sizes
from edgelint_passes.ir.layouts import dense_strides
from edgelint_passes.ir.pte_method import Place
from edgelint_passes.ir.scalar_types import dtype_of

_EXTERNAL = 1
MEMORY_FORMATS = ("contiguous", "preserve", "channels_last", "channels_last_3d")


class Tensor(NamedTuple):
    type: TensorType
    place: Place | None  # if memory planning gave it one
    buffer: int  # its index among the constants, or 0
    is_external: bool
    name: str
    order: tuple[int, ...]
    state_table: int  # for a planned tensor with data, which table `buffer` is an index of
    is_on_the_cpu: bool

    @property
    def has_data(self) -> bool:
        return bool(self.buffer or self.is_external)


class References(NamedTuple):
    """A list whose items are other values. A negative one stands for None."""

    indices: list[int]
    may_have_none: bool = False


def decode_enum(number: int, kind: str) -> DType | str | int:
    """The dtype or memory format that an int means for a parameter of that kind, else the int."""
    if kind.startswith("dtype"):
        return dtype_of(number)
    return MEMORY_FORMATS[number] if kind.startswith("memory_format") else number


def place_of(allocation: schema.AllocationDetails, size: int) -> Place:
    offset = allocation.memory_offset_low + (allocation.memory_offset_high << 32)
    return Place(allocation.memory_id, offset, size)


def read_value(value: schema.EValue, index: int) -> Any:
    match value.val:
        case schema.Tensor() as tensor:
            return _tensor(tensor, index)
        case schema.Int(int_val=literal) | schema.Bool(bool_val=literal):
            return literal
        case schema.Double(double_val=literal) | schema.String(string_val=literal):
            return literal
        case schema.IntList() | schema.TensorList() | schema.OptionalTensorList() as references:
            return References(references.items, isinstance(references, schema.OptionalTensorList))
        case schema.DoubleList() | schema.BoolList() as literals:
            return literals.items
    return None


def _tensor(table: schema.Tensor, index: int) -> Tensor:
    extents, order = table.sizes, table.dim_order
    limits.check_rank(len(extents))
    if sorted(order) != list(range(len(extents))) or min(extents, default=0) < 0:
        raise ValueError(f"tensor {index} has an impossible shape")
    shape: tuple[sizes.Size, ...] = tuple(extents)
    if table.shape_dynamism:
        # The file has only each size's upper bound, so no two dynamic tensors are known to agree.
        # Even a bound of 1 may be dynamic, as for a slice of one row or none.
        shape = tuple(n and sizes.symbol(f"<={n}", (0, n), hint=n) for n in extents)
    allocation, extra = table.allocation_info, table.extra_tensor_info
    dtype = dtype_of(table.scalar_type)
    place = place_of(allocation, math.prod(extents) * dtype.bits // 8) if allocation else None
    is_external = bool(extra and extra.location == _EXTERNAL)
    name = extra.fully_qualified_name if extra else ""
    tensor_type = TensorType(dtype, shape, dense_strides(shape, order))
    buffer, state_table = table.data_buffer_idx, extra.mutable_data_segments_idx if extra else 0
    is_on_the_cpu = not (extra and extra.device_type)
    return Tensor(
        tensor_type, place, buffer, is_external, name, tuple(order), state_table, is_on_the_cpu
    )
