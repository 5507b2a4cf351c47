"""How far a tensor's real values reach, as far as the file tells, and how many levels that is."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from edgelint_passes.analysis.scales import (
    LAYERS,
    PASSING,
    Operand,
    Stored,
    kind_of,
    operands_of,
    scale_of,
    source_of,
    stored_as,
    weight_of,
)
from edgelint_passes.ir import Quantization, Value, sizes
from edgelint_passes.ir.model import Weights

# With fewer levels a tensor is at about 17 dB. Bell-shaped values use their range less well.
_FEW_FILLED, _FEW = 8, 16
_MAX_DEPTH, _MAX_ELEMENTS, _LARGEST_INT8 = 20, 2**16, 127


class Span(NamedTuple):
    low: float
    high: float
    is_filled: bool = False  # as a sigmoid's is

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)

    def levels(self, using: Quantization) -> float:
        return (self.high - self.low) / using.scale

    def has_few_levels_in(self, using: Quantization) -> bool:
        return 0 < self.levels(using) < (_FEW_FILLED if self.is_filled else _FEW)

    def __str__(self) -> str:
        return f"{self.low:.3g} to {self.high:.3g}"


_BOUNDED = dict.fromkeys(("sigmoid", "hardsigmoid", "softmax"), Span(0, 1, True))
_BOUNDED |= dict.fromkeys(("tanh", "sin", "cos"), Span(-1, 1, True))


def covered_by(using: Quantization) -> Span:
    low, high = (
        (end - using.zero_point) * using.scale for end in (using.quant_min, using.quant_max)
    )
    return Span(low, high)


def levels_left(levels: float, using: Quantization) -> str:
    return f"{max(round(levels), 1)} of {using.quant_max - using.quant_min + 1:,} levels"


class Spans:
    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._known: dict[tuple[Operand, float | None], Span | None] = {}

    def of(
        self, tensor: Operand, shared: Quantization | None = None, depth: int = 0
    ) -> Span | None:
        """`shared` was calibrated on other tensors too, and so says nothing of this one."""
        key = tensor, shared and shared.scale
        if key not in self._known:
            self._known[key] = self._compute(tensor, shared, depth) if depth < _MAX_DEPTH else None
        return self._known[key]

    def _compute(self, tensor: Operand, shared: Quantization | None, depth: int) -> Span | None:
        if not isinstance(tensor, Value) or stored_as(tensor):
            found = self.elements(tensor)
            return Span(min(found), max(found), True) if found else None
        kind, using, operands = kind_of(tensor), scale_of(tensor), operands_of(tensor)
        if using and not (shared and math.isclose(using.scale, shared.scale, rel_tol=1e-6)):
            return covered_by(using)._replace(is_filled=kind_of(source_of(tensor)) in _BOUNDED)
        if kind in _BOUNDED or not operands:
            return _BOUNDED.get(kind)
        if kind in LAYERS:
            return next(iter(self.of_channels(tensor, depth, only_the_widest=True)), None)
        if kind in PASSING:
            return self.of(operands[0], shared, depth + 1)
        spans = [span for operand in operands if (span := self.of(operand, shared, depth + 1))]
        return _combined(kind, spans) if len(spans) == len(operands) else None

    def of_channels(
        self, layer: Value, depth: int = 0, only_the_widest: bool = False
    ) -> list[Span]:
        """A generous estimate for each output channel, from the weight's scales."""
        weight = weight_of(layer)
        if not weight or not (given := self.of(operands_of(layer)[0], None, depth + 1)):
            return []
        terms = sizes.example(sizes.product(weight.value.shape[1:]))
        scales = self.scales_of(weight)
        scales = [max(scales)] if scales and only_the_widest else scales
        peaks = (math.sqrt(terms) * _LARGEST_INT8 * scale * given.peak for scale in scales)
        return [Span(-peak, peak) for peak in peaks]

    def scales_of(self, weight: Stored) -> Sequence[float]:
        """One for each channel, or one for all."""
        if weight.using:
            return [weight.using.scale] if weight.using.dtype.bits == 8 else ()
        found = self._weights.elements(weight.scales) if weight.scales else None
        return found if found and min(found) > 0 and math.isfinite(sum(found)) else ()

    def elements(self, constant: Operand) -> Sequence[float]:
        """Of a number, or of a small stored tensor."""
        if not isinstance(constant, Value):
            return [constant] if abs(constant) < 1e300 else ()
        stored = stored_as(constant)
        if not stored or stored.scales or sizes.example(constant.type.numel) > _MAX_ELEMENTS:
            return ()
        found, using = self._weights.elements(stored.value) or (), stored.using
        found = [(n - using.zero_point) * using.scale for n in found] if using else found
        return found if all(map(math.isfinite, found)) else ()


def _combined(operator: str, spans: list[Span]) -> Span | None:
    is_filled = all(each.is_filled for each in spans)
    ends = [end for each in spans for end in each[:2]]
    if operator != "cat":
        if len(spans) != 2 or (operator == "div" and spans[1].low <= 0 <= spans[1].high):
            return None
        pairs = [(x, y) for x in spans[0][:2] for y in spans[1][:2]]
        match operator:
            case "add" | "sub":
                ends = [x + y if operator == "add" else x - y for x, y in pairs]
            case "mul" | "div":
                ends = [x * y if operator == "mul" else x / y for x, y in pairs]
            case _:
                return None
    return Span(min(ends), max(ends), is_filled) if all(map(math.isfinite, ends)) else None
