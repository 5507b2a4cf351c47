"""Tensors as numpy arrays."""

import importlib
from typing import Any

from edgelint_passes.ir import TensorType, sizes

Array = Any


class _Numpy:
    """Imports numpy at first use, since a check only asks what could be computed."""

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("numpy"), name)


np = _Numpy()


def array_of(data: memoryview, type: TensorType, dtype: str | None = None) -> Array:
    """Views `data` as a tensor of that type. numpy checks that the strides stay within it."""
    width = type.dtype.bits // 8
    strides = [sizes.example(stride) * width for stride in type.strides]
    return np.ndarray(type.shape, dtype or type.dtype.name, data, strides=strides)


def in_memory_order(array: Array, type: TensorType) -> Array:
    """The bytes of a dense tensor of that type."""
    return np.ascontiguousarray(array.transpose(type.dim_order)).reshape(-1).view("uint8")
