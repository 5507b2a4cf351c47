"""Changes of dtype as torch makes them, and the values on which its kernels cannot be matched."""

from typing import Any

from edgelint.constant_folding.arrays import Array, np
from edgelint_passes.ir import FLOAT16, FLOAT32, DType


class UnsureError(Exception):
    """Torch's result may be another, or may depend on the machine."""


def converted(x: Array, dtype: DType) -> Array:
    x = np.asarray(x)
    if x.dtype.kind == "f" and dtype.is_integer:
        whole = np.trunc(x.astype("float64"))
        if not ((whole >= dtype.low) & (whole < dtype.high + 1)).all():
            raise UnsureError(f"it converts a float that {dtype} cannot hold")
    if dtype is FLOAT16:  # torch narrows by way of float32
        x = x.astype("float32", copy=False)
    return x.astype(dtype.name, copy=False)


def operand(given: Any, dtype: DType) -> Array:
    """A single number that the type cannot hold is wrapped, widened or refused, by the operator."""
    found = converted(given, dtype)
    if found.ndim == 0:
        is_kept = found == given if dtype.is_discrete else np.isinf(found) == np.isinf(given)
        if not is_kept:
            raise UnsureError(f"it has the number {given}, which {dtype} cannot hold")
    return found


def summable(x: Array) -> Array:
    """In float64. Near the limits of its type, the order of a sum decides whether it overflows."""
    if x.dtype.kind != "f":
        return x
    limit = FLOAT32.high if x.dtype.itemsize <= 4 else np.finfo(x.dtype).max
    if not max(float(x.max()), -float(x.min())) <= (limit / x.size) ** 0.5:
        raise UnsureError("it sums numbers that are huge or not finite")
    return x.astype("float64")
