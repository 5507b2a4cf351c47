"""How far tensors are from others, as a signal-to-noise ratio."""

import math
from collections.abc import Hashable
from typing import Any

import torch

from edgelint_passes.rules.options import EXACT_DB


class Noise:
    """Sums the signal and the noise of several tensors over several calls."""

    def __init__(self) -> None:
        self._energies: dict[Hashable, tuple[float, float]] = {}

    def add(self, key: Hashable, expected: Any, actual: Any) -> None:
        """Counts only float tensors of one shape, and only where `expected` is finite."""
        pair = (expected, actual)
        are_floats = all(isinstance(x, torch.Tensor) and x.is_floating_point() for x in pair)
        if are_floats and expected.shape == actual.shape:
            is_finite = expected.isfinite()
            error = (actual.double() - expected).nan_to_num(1e30, 1e30, -1e30)
            own = [float(x.where(is_finite, 0).square().sum()) for x in (expected.double(), error)]
            signal, noise = self._energies.get(key, (0, 0))
            self._energies[key] = signal + own[0], noise + own[1]

    def decibels(self, key: Hashable) -> float | None:
        signal, noise = self._energies.get(key, (None, 0))
        if signal is None:
            return None
        ratio = 10 * (math.log10(signal) - math.log10(noise)) if signal and noise else math.inf
        return round(max(min(-ratio if noise and not signal else ratio, EXACT_DB), -EXACT_DB), 1)
