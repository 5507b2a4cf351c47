"""How far a tensor's real values reach, as far as the file tells, and how many levels that is."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from edgelint_passes.analysis.scaled import LAYERS, NUMBER, PASSING, STORED, Tensor
from edgelint_passes.ir.model import Quantization, Weights

# With fewer levels a tensor is at about 17 dB. Bell-shaped values use their range less well.
_FEW_FILLED, _FEW = 8, 16
_MAX_DEPTH, _MAX_ELEMENTS, _LARGEST_CODE = 12, 2**16, 127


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
        self._known: dict[tuple[Tensor, float | None], Span | None] = {}

    def of(self, tensor: Tensor, shared: Quantization | None = None, depth: int = 0) -> Span | None:
        """`shared` was calibrated on other tensors too, and so says nothing of this one."""
        key = tensor, shared and shared.scale
        if key not in self._known:
            self._known[key] = self._compute(tensor, shared, depth) if depth < _MAX_DEPTH else None
        return self._known[key]

    def _compute(self, tensor: Tensor, shared: Quantization | None, depth: int) -> Span | None:
        name, using = tensor.operator, tensor.using
        if name in (NUMBER, STORED):
            found = self.elements(tensor)
            return Span(min(found), max(found), True) if found else None
        if using and not (shared and math.isclose(using.scale, shared.scale, rel_tol=1e-6)):
            return covered_by(using)._replace(is_filled=tensor.source.operator in _BOUNDED)
        if name in _BOUNDED or not tensor.operands:
            return _BOUNDED.get(name)
        if name in LAYERS:
            return next(iter(self.of_channels(tensor, depth, only_the_widest=True)), None)
        given = tensor.operands[:1] if using or name in PASSING else tensor.operands
        spans = [span for each in given if (span := self.of(each, shared, depth + 1))]
        if len(spans) < len(given):
            return None
        return spans[0] if using or name in PASSING else _combined(name, spans)

    def of_channels(
        self, layer: Tensor, depth: int = 0, only_the_widest: bool = False
    ) -> list[Span]:
        """A generous estimate from the weight's scales, around each channel's bias."""
        if not layer.operands[1:] or not (given := self.of(layer.operands[0], None, depth + 1)):
            return []
        weight = layer.operands[1]
        count = weight.shape[channel_axes(layer)[0]] if weight.shape[1:] else 0
        terms = math.prod(weight.shape) / max(count, 1)
        scales = self.scales_of(weight)
        scales = [max(scales)] if scales and only_the_widest else scales
        peaks = (math.sqrt(terms) * _LARGEST_CODE * each * given.peak for each in scales)
        return [Span(-each, each) for each in peaks]

    def scales_of(self, weight: Tensor) -> Sequence[float]:
        """One for each channel, or one for all."""
        if weight.operator != STORED or (weight.using and weight.using.dtype.bits != 8):
            return ()
        found = self._weights.elements(weight.scales) if weight.scales else None
        is_sound = found and min(found) > 0 and math.isfinite(sum(found))
        return found if found and is_sound else [weight.using.scale] if weight.using else ()

    def elements(self, constant: Tensor) -> Sequence[float]:
        """Of a number, or of a small stored tensor."""
        if constant.operator == NUMBER:
            return [constant.number] if abs(constant.number) < 1e300 else ()
        is_small = constant.operator == STORED and math.prod(constant.shape) <= _MAX_ELEMENTS
        if not (is_small and constant.value) or constant.scales:
            return ()
        found, using = self._weights.elements(constant.value) or (), constant.using
        found = [(each - using.zero_point) * using.scale for each in found] if using else found
        return found if all(map(math.isfinite, found)) else ()


def channel_axes(layer: Tensor) -> tuple[int, int]:
    """Of its weight: that of the results' channels, and that of the input's."""
    if layer.operator == "depthwise":
        return (-1, -1) if layer.is_in_a_blob else (0, 0)
    return 0, -1 if layer.is_in_a_blob else 1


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
