"""How far a fix of each grade may move a result."""

import math
from functools import partial
from typing import Any

import torch

from edgelint.pytorch.verify.observations import Observation, differences, distance
from edgelint.pytorch.verify.trials import SATURATING
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import Op, Program

_BY_DTYPE = {"float64": 1e-9, "float32": 1e-4, "float16": 1e-2}
_COARSE = 5e-2  # for bfloat16, and where a value may cross a step of quantization
_OUTLIER_SHARE = 0.01  # of integer results, such as an argmax, which a near tie may flip


def judge(
    grade: Grade, tolerance: float, inputs: str, expected: Observation, actual: Observation
) -> tuple[str | None, float]:
    """How the results differ more than the grade allows, if so, and the largest difference."""
    # Such inputs saturate a softmax, where the last bit of a score decides the whole result.
    is_saturated = grade is Grade.ROUNDING and inputs in SATURATING
    if grade is not Grade.SAFE:  # it may have dropped state that it folded
        expected = {name: snapshot for name, snapshot in expected.items() if name in actual}
    measure = no_longer_finite if is_saturated else partial(beyond_rounding, tolerance)
    measure = distance if grade is Grade.SAFE else measure
    if grade is not Grade.UNSAFE and (how := next(differences(expected, actual, measure), None)):
        return f"differed on {inputs}: {how}", math.inf
    results = [name for name in expected if not (is_saturated or name.startswith("input"))]
    return None, max((distance(expected[n].value, actual[n].value) for n in results), default=0)


def tolerance_for(program: Program) -> float:
    """The rounding tolerance, by the narrowest dtype that the program computes in."""
    delegated = [node for call in program.delegate_calls for node in call.delegated or ()]
    has_integers = any(node.op is Op.DEQUANTIZE for node in delegated)
    if has_integers or any(node.op is Op.QUANTIZE for node in (*program.nodes, *delegated)):
        return _COARSE
    dtypes = {value.dtype for node in program.nodes for value in node.outputs}
    floats = [dtype.name for dtype in dtypes if dtype.is_float]
    return max((_BY_DTYPE.get(name, _COARSE) for name in floats), default=0)


def beyond_rounding(tolerance: float, before: Any, after: Any) -> float:
    """The largest difference, or 0 if that is within the tolerance of the tensor's magnitude."""
    gap = distance(before, after)
    if not gap or not isinstance(before, torch.Tensor) or before.shape != after.shape:
        return gap
    if not (before.is_floating_point() or before.is_complex()):
        return gap if (before != after).sum() > before.numel() * _OUTLIER_SHARE else 0
    # Masks hold the lowest finite number, which must not set the scale for the other elements.
    sizes = before.abs().double().nan_to_num(0, 0, 0)
    ordinary = sizes[sizes < torch.finfo(before.dtype).max / 2]
    scale = max(float(ordinary.max()) if ordinary.numel() else 0, 1e-2)
    wide = torch.complex128 if before.is_complex() else torch.float64
    is_close = torch.isclose(after.to(wide), before.to(wide), tolerance, tolerance * scale, True)
    return 0 if is_close.all() else gap


def no_longer_finite(before: Any, after: Any) -> float:
    """Infinity if results that were finite are not, beyond the few at the edge of an overflow."""
    if not isinstance(before, torch.Tensor) or before.shape != after.shape:
        return distance(before, after)
    lost = before.isfinite() & ~after.isfinite()
    return math.inf if lost.sum() > before.numel() * _OUTLIER_SHARE else 0
