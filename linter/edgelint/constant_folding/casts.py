"""Casts as torch does them, and checks for values on which numpy may differ from torch."""

from typing import Any

from edgelint.constant_folding.arrays import Array, np
from edgelint_passes.ir import FLOAT16, FLOAT32, DType


class MayDifferFromTorchError(Exception):
    """Torch's result may differ from numpy's, or may depend on the machine."""


def converted(x: Array, dtype: DType) -> Array:
    x = np.asarray(x)
    if x.dtype.kind == "f" and dtype.is_integer:
        whole = np.trunc(x.astype("float64"))
        if not ((whole >= dtype.low) & (whole < dtype.high + 1)).all():
            raise MayDifferFromTorchError(f"it converts a float that {dtype} cannot hold")
    if dtype is FLOAT16:  # torch narrows by way of float32
        x = x.astype("float32", copy=False)
    return x.astype(dtype.name, copy=False)


def operand(given: Any, dtype: DType) -> Array:
    """Casts an operand. Rejects a scalar that does not fit, as torch's operators differ on it."""
    cast = converted(given, dtype)
    if cast.ndim == 0:
        fits = cast == given if dtype.is_discrete else np.isinf(cast) == np.isinf(given)
        if not fits:
            raise MayDifferFromTorchError(f"it has the number {given}, which {dtype} cannot hold")
    return cast


def summable(x: Array) -> Array:
    """Widens floats to float64. Rejects huge ones, whose sum may overflow in another order."""
    if x.dtype.kind != "f":
        return x
    limit = FLOAT32.high if x.dtype.itemsize <= 4 else np.finfo(x.dtype).max
    if not max(float(x.max()), -float(x.min())) <= (limit / x.size) ** 0.5:
        raise MayDifferFromTorchError("it sums numbers that are huge or not finite")
    return x.astype("float64")
