"""The range of a tensor's real values, as far as the file tells, and how many levels it spans."""

import math
from collections.abc import Sequence
from operator import add, mul, sub, truediv
from typing import NamedTuple

from edgelint_passes.analysis import scales
from edgelint_passes.analysis.scales import Operand, Stored, kind_of, stored_as
from edgelint_passes.ir import Quantization, Value, sizes
from edgelint_passes.ir.model import Weights

# With fewer levels a tensor is at about 17 dB. Bell-shaped values use their range less well.
_FEW_FILLED, _FEW = 8, 16
_MAX_DEPTH, _MAX_ELEMENTS, _LARGEST_INT8 = 20, 2**16, 127
_ARITHMETIC = {"add": add, "sub": sub, "mul": mul, "div": truediv}


class Span(NamedTuple):
    low: float
    high: float
    is_filled: bool = False  # the values use the whole range, as a sigmoid's do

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
    low, high = using.quant_min - using.zero_point, using.quant_max - using.zero_point
    return Span(low * using.scale, high * using.scale)


def levels_left(levels: float, using: Quantization) -> str:
    return f"{max(round(levels), 1)} of {using.quant_max - using.quant_min + 1:,} levels"


class Spans:
    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._known: dict[tuple[Operand, float | None], Span | None] = {}

    def of(self, value: Operand, shared: Quantization | None = None, depth: int = 0) -> Span | None:
        """A tensor's span. The scale `shared` is ignored, as other tensors also calibrated it."""
        key = value, shared and shared.scale
        if key not in self._known:
            self._known[key] = self._compute(value, shared, depth) if depth < _MAX_DEPTH else None
        return self._known[key]

    def _compute(self, tensor: Operand, shared: Quantization | None, depth: int) -> Span | None:
        if not isinstance(tensor, Value) or stored_as(tensor):
            elements = self.elements(tensor)
            return Span(min(elements), max(elements), True) if elements else None
        kind, using, operands = kind_of(tensor), scales.scale_of(tensor), scales.operands_of(tensor)
        if using and not (shared and math.isclose(using.scale, shared.scale, rel_tol=1e-6)):
            is_filled = kind_of(scales.source_of(tensor)) in _BOUNDED
            return covered_by(using)._replace(is_filled=is_filled)
        if kind in _BOUNDED or not operands:
            return _BOUNDED.get(kind)
        if kind in scales.LAYERS:
            return next(iter(self.of_channels(tensor, depth, only_widest=True)), None)
        if kind in scales.PASSING:
            return self.of(operands[0], shared, depth + 1)
        spans = [span for operand in operands if (span := self.of(operand, shared, depth + 1))]
        return _combined(kind, spans) if len(spans) == len(operands) else None

    def of_channels(self, layer: Value, depth: int = 0, only_widest: bool = False) -> list[Span]:
        """A generous estimate for each output channel, from the weight's scales."""
        weight = scales.weight_of(layer)
        if not weight or not (given := self.of(scales.operands_of(layer)[0], None, depth + 1)):
            return []
        terms = sizes.example(sizes.product(weight.value.shape[1:]))
        steps = self.scales_of(weight)
        steps = [max(steps)] if steps and only_widest else steps
        peaks = (math.sqrt(terms) * _LARGEST_INT8 * scale * given.peak for scale in steps)
        return [Span(-peak, peak) for peak in peaks]

    def scales_of(self, weight: Stored) -> Sequence[float]:
        """A weight's scales: one for each channel, or one for all."""
        if weight.using:
            return [weight.using.scale] if weight.using.dtype.bits == 8 else ()
        steps = self._weights.elements(weight.scales) if weight.scales else None
        return steps if steps and min(steps) > 0 and math.isfinite(sum(steps)) else ()

    def elements(self, constant: Operand) -> Sequence[float]:
        """The real values of a number, or of a small stored tensor."""
        if not isinstance(constant, Value):
            return [constant] if abs(constant) < 1e300 else ()
        stored = stored_as(constant)
        if not stored or stored.scales or sizes.example(constant.type.numel) > _MAX_ELEMENTS:
            return ()
        numbers, using = self._weights.elements(stored.value) or (), stored.using
        numbers = [(n - using.zero_point) * using.scale for n in numbers] if using else numbers
        return numbers if all(map(math.isfinite, numbers)) else ()


def _combined(operator: str, spans: list[Span]) -> Span | None:
    is_filled = all(span.is_filled for span in spans)
    ends = [end for span in spans for end in span[:2]]
    if operator != "cat":
        if operator not in _ARITHMETIC or len(spans) != 2:
            return None
        if operator == "div" and spans[1].low <= 0 <= spans[1].high:
            return None
        ends = [_ARITHMETIC[operator](x, y) for x in spans[0][:2] for y in spans[1][:2]]
    return Span(min(ends), max(ends), is_filled) if all(map(math.isfinite, ends)) else None
