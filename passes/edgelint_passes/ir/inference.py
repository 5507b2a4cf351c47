"""The dtype, sizes and strides of an operator's result, as torch gives them."""

from collections.abc import Sequence
from functools import reduce

from edgelint_passes.ir import sizes
from edgelint_passes.ir.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, INT16, INT64, DType
from edgelint_passes.ir.layouts import CHANNELS_LAST, Shape, TensorType, dense_strides
from edgelint_passes.ir.sizes import Size

Operand = TensorType | bool | int | float
_CATEGORIES = {"bool": 0, "int": 1, "float": 2}
_NUMBER_DTYPES = {bool: BOOL, int: INT64, float: FLOAT32}


class CannotBuildError(ValueError):
    """A fix does not apply to this node. Any other error while building one is a bug."""


def require(holds: object) -> None:
    """Gives up the fix that is being built, unless a condition holds."""
    if not holds:
        raise CannotBuildError


def fresh(like: TensorType, shape: Sequence[Size], dtype: DType | None = None) -> TensorType:
    """A new contiguous tensor on the same device."""
    dims = tuple(shape)
    return TensorType(dtype or like.dtype, dims, dense_strides(dims), 0, like.device)


def broadcast(shapes: Sequence[Shape]) -> Shape:
    rank, result = max(map(len, shapes)), []
    for dim in range(-rank, 0):
        extents = {shape[dim] for shape in shapes if len(shape) >= -dim} - {1}
        if len(extents) > 1:
            raise CannotBuildError(f"the shapes {shapes} do not broadcast")
        result.append(extents.pop() if extents else 1)
    return tuple(result)


def promoted(operands: Sequence[Operand]) -> DType:
    """The result's dtype. A 0-D tensor, and then a number, counts only if of a higher category."""
    tensors = [operand for operand in operands if isinstance(operand, TensorType)]
    with_dims = [tensor.dtype for tensor in tensors if tensor.shape]
    without_dims = [tensor.dtype for tensor in tensors if not tensor.shape]
    numbers = [_NUMBER_DTYPES[type(operand)] for operand in operands if operand not in tensors]
    widest = [reduce(_wider, tier) for tier in (with_dims, without_dims, numbers) if tier]
    return max(widest, key=lambda dtype: _CATEGORIES[dtype.kind])


def _wider(first: DType, second: DType) -> DType:
    if first.kind != second.kind:
        return max(first, second, key=lambda dtype: _CATEGORIES[dtype.kind])
    if first.holds(second) or second.holds(first):
        return first if first.holds(second) else second
    return FLOAT32 if first in (FLOAT16, BFLOAT16) else INT16


def elementwise(operands: Sequence[Operand], dtype: DType) -> TensorType:
    """An elementwise result, in the dim order that the operands agree on. Earlier ones win."""
    tensors = [operand for operand in operands if isinstance(operand, TensorType)]
    shape = broadcast([tensor.shape for tensor in tensors])
    result = fresh(tensors[0], shape, dtype)
    if len(tensors) == len(operands) and all(tensor.shape == shape for tensor in tensors):
        # With nothing to broadcast, torch takes the first common layout that fits them all.
        usual = [result, result.packed(CHANNELS_LAST)] if len(shape) == 4 else [result]
        for layout in usual:
            if all(tensor.has_same_strides(layout) for tensor in tensors):
                return layout
        if tensors[0].is_dense and len({tensor.strides for tensor in tensors}) == 1:
            return result._replace(strides=tensors[0].strides)
    if all(tensor.strides == dense_strides(tensor.shape) for tensor in tensors):
        return result
    strides = [list(map(sizes.example, expanded(tensor, shape).strides)) for tensor in tensors]
    extents = [sizes.example(size) for size in shape]

    def comparison(first: int, second: int) -> int:
        for steps in strides:
            if steps[first] and steps[second] and steps[first] != steps[second]:
                return 1 if steps[first] > steps[second] else -1
            if steps[first] and steps[second] and extents[first] > extents[second]:
                return 1
        return 0

    order = list(reversed(range(len(shape))))  # innermost first
    for start in range(1, len(shape)):  # an insertion sort, since some pairs have no order
        moving = start
        for other in reversed(range(start)):
            verdict = comparison(order[other], order[moving])
            if verdict < 0:
                break
            if verdict > 0:
                order[other], order[moving], moving = order[moving], order[other], other
    return result.packed(order[::-1])


def empty_like(source: TensorType, dtype: DType | None = None) -> TensorType:
    """The type of a copy or a cast. It keeps even the strides of dimensions of size 1."""
    if source.is_dense:
        return source._replace(dtype=dtype or source.dtype, offset=0)
    return elementwise([source], dtype or source.dtype)


def viewed(source: TensorType, shape: Sequence[Size]) -> TensorType | None:
    """The type of a view with that shape, or None if the elements would have to be copied."""
    if source.is_contiguous:
        return fresh(source, shape)._replace(offset=source.offset)
    # Runs of dimensions that are contiguous among themselves, each with its count and its step.
    runs: list[tuple[Size, Size]] = []
    for size, stride in zip(reversed(source.shape), reversed(source.strides), strict=True):
        if size != 1 and runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1] = (runs[-1][0] * size, runs[-1][1])
        elif size != 1:
            runs.append((size, stride))
    strides: list[Size] = []
    taken: Size = 1
    for size in reversed(shape):
        if size != 1 and taken == runs[0][0] and runs[1:]:
            runs, taken = runs[1:], 1
        strides.insert(0, taken * runs[0][1])
        taken *= size
    if runs[1:] or taken != runs[0][0]:
        return None
    return source._replace(shape=tuple(shape), strides=tuple(strides))


def permuted(source: TensorType, order: Sequence[int]) -> TensorType:
    shape, strides = (tuple(dims[dim] for dim in order) for dims in (source.shape, source.strides))
    return source._replace(shape=shape, strides=strides)


def expanded(source: TensorType, shape: Sequence[Size]) -> TensorType:
    added = len(shape) - len(source.shape)
    kept = zip(source.shape, source.strides, shape[added:], strict=True)
    strides = [0] * added + [stride if old == new else 0 for old, stride, new in kept]
    return source._replace(shape=tuple(shape), strides=tuple(strides))


def narrowed(source: TensorType, dim: int, start: int, length: Size) -> TensorType:
    offset = source.offset + source.strides[dim] * start
    return source._replace(shape=with_size(source.shape, dim, length), offset=offset)


def joined(parts: Sequence[TensorType], dim: int) -> TensorType:
    total = sum(part.shape[dim] for part in parts)
    result = fresh(parts[0], with_size(parts[0].shape, dim, total), promoted(parts))
    orders = {tuple(part.suggested_order) for part in parts}
    return result.packed(orders.pop()) if len(orders) == 1 else result


def padded(source: TensorType, amounts: Sequence[int]) -> TensorType:
    shape = list(source.shape)
    for index in range(len(amounts) // 2):
        shape[-1 - index] += amounts[2 * index] + amounts[2 * index + 1]
    return source._replace(shape=tuple(shape)).packed(source.suggested_order)


def with_size(shape: Shape, dim: int, size: Size) -> Shape:
    changed = list(shape)
    changed[dim] = size
    return tuple(changed)
