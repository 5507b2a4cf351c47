"""The table of values of one method of a .pte."""

from typing import Any, NamedTuple

from edgelint.formats import limits
from edgelint.formats.flat_tables import BOOL, BYTE, DOUBLE, INT, LONG, UBYTE, UINT, Fields
from edgelint_passes import dtypes, sizes
from edgelint_passes.dtypes import DType
from edgelint_passes.layouts import TensorType, dense_strides

_DTYPES = {0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64"}
_DTYPES |= {5: "float16", 6: "float32", 7: "float64"}
_DTYPES |= {8: "complex32", 9: "complex64", 10: "complex128", 11: "bool", 15: "bfloat16"}
_DTYPES |= {23: "float8_e5m2", 24: "float8_e4m3fn", 25: "float8_e5m2fnuz", 26: "float8_e4m3fnuz"}
_DTYPES |= {27: "uint16", 28: "uint32", 29: "uint64"}
_SCALARS = {2: LONG, 3: BOOL, 4: DOUBLE}
_NULL, _TENSOR, _STRING, _INT_LIST, _DOUBLE_LIST, _BOOL_LIST = 1, 5, 6, 7, 8, 9
_TENSOR_LISTS = (10, 11)
_EXTERNAL = 1


class Tensor(NamedTuple):
    type: TensorType
    place: tuple[int, int] | None  # arena and offset, if memory planning gave it one
    has_data: bool
    name: str


class References(NamedTuple):
    """A list whose items are other values. A negative one stands for None."""

    indices: list[int]


def dtype_of(number: int) -> DType:
    return dtypes.named(_DTYPES.get(number, f"dtype{number}"))


def read_value(table: Fields, index: int) -> Any:
    kind, member = table.union(0)
    if kind in _SCALARS:
        return member.number(0, _SCALARS[kind])
    if kind == _TENSOR:
        return _tensor(member, index)
    if kind == _INT_LIST or kind in _TENSOR_LISTS:
        return References(member.numbers(0, LONG if kind == _INT_LIST else INT))
    if kind in (_DOUBLE_LIST, _BOOL_LIST):
        return member.numbers(0, DOUBLE if kind == _DOUBLE_LIST else BOOL)
    return member.text(0) if kind == _STRING else None


def _tensor(table: Fields, index: int) -> Tensor:
    extents, order = table.numbers(2, INT), table.numbers(3, UBYTE)
    limits.check_rank(len(extents))
    if sorted(order) != list(range(len(extents))) or min(extents, default=0) < 0:
        raise ValueError(f"tensor {index} has an impossible shape")
    shape: tuple[sizes.Size, ...] = tuple(extents)
    if table.number(8, BYTE):
        # The file has only each size's upper bound, so no two dynamic tensors are known to agree.
        shape = tuple(n if n < 2 else sizes.symbol(f"<={n}", (0, n), hint=n) for n in extents)
    allocation, extra = table.child(6), table.child(9)
    place = None
    if allocation:
        place = (
            allocation.number(0, UINT),
            allocation.number(1, UINT) + (allocation.number(2, UINT) << 32),
        )
    has_data = bool(table.number(5, UINT) or (extra and extra.number(2, BYTE) == _EXTERNAL))
    found = TensorType(dtype_of(table.number(0, BYTE)), shape, dense_strides(shape, order))
    return Tensor(found, place, has_data, extra.text(1) if extra else "")
