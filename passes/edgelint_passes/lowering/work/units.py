"""A kernel's work, and the counts that the CPU's kernels and XNNPACK's have in common."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from edgelint_passes.analysis import weights
from edgelint_passes.ir import Node, Op, Value, sizes

Chosen = Mapping[str, int] | None  # values of dynamic sizes by name; None uses the sample's
Amounts = dict[str, float]  # by unit, such as "element" or "multiply_add"


class Work(NamedTuple):
    amounts: Amounts
    path: str = ""  # through the kernel's code, where it has a slower or a faster one
    kernel: str = ""  # if it is not the operator's name
    dtype: str | None = None  # if it is not that of the first input


def elements(value: Value, at: Chosen = None) -> int:
    return max(sizes.example(value.type.numel, at), 0)


def shape_of(value: Value, at: Chosen) -> list[int]:
    return [size if type(size) is int else max(sizes.example(size, at), 0) for size in value.shape]


def bytes_of(value: Value, at: Chosen) -> float:
    return elements(value, at) * value.dtype.bits / 8


def rows(value: Value, at: Chosen) -> int:
    """How often its last dimension starts anew."""
    return math.prod(shape_of(value, at)[:-1])


def largest(node: Node, at: Chosen) -> int:
    return max((elements(value, at) for value in (*node.inputs, *node.outputs)), default=0)


def dims_in(given: object, value: Value) -> list[int]:
    """The dimensions that a `dim` argument names. None, and an empty list, name all."""
    rank = max(len(value.shape), 1)
    dims = given if isinstance(given, list) else [given]
    return sorted(dim % rank for dim in dims if isinstance(dim, int)) or list(range(rank))


def window_of(pool: Node) -> int:
    sides = pool.args.get("kernel_size")
    known = [n for n in sides if isinstance(n, int)] if isinstance(sides, list) else []
    return math.prod(known * 2 if len(known) == 1 and "2d" in pool.operator.title else known)


def multiply_adds(node: Node, at: Chosen = None) -> int:
    count, (source, weight, _) = elements(node.output, at), weights.operands_of(node)
    if node.op is not Op.CONVOLUTION:
        return count * sizes.example(source.shape[-1], at) if source.shape else count
    window = sizes.example(sizes.product(weight.shape[1:]), at)
    return (elements(source, at) if is_transposed(node) else count) * window


def is_transposed(convolution: Node) -> bool:
    return bool(convolution.args.get("transposed")) or "transpose" in convolution.operator.title


def is_broadcast(tensors: Sequence[Value], result: Value) -> bool:
    return any(tensor.type.numel != result.type.numel for tensor in tensors)


def kind_of_dtype(value: Value) -> str:
    """Kernels are about as fast for the dtypes of one kind. That of float32 has no name."""
    dtype = value.dtype
    return "integer" if dtype.is_discrete else "half" if dtype.bits == 16 else ""
