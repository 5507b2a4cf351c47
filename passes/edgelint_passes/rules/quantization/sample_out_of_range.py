import math
from collections.abc import Sequence

from edgelint_passes.analysis import scales
from edgelint_passes.analysis.scales import kind_of, scale_of
from edgelint_passes.analysis.spans import Span, Spans, covered_by, levels_left
from edgelint_passes.ir import Quantization, Value
from edgelint_passes.rules.quantization.scale_rule import ScaleRule
from edgelint_passes.rules.rule import Context, Match, Variant
from edgelint_passes.targets.costs import note, warning

_MOST_NOISE, _LEAST_ELEMENTS = 10**-1.6, 16  # as a share of the sample's energy: 16 dB
_PIXELS = (1, 255)


class SampleOutOfRange(ScaleRule):
    """A stored sample that uses a sliver of its input's range, or is mostly clipped.

    Calibration then saw other preprocessing than the sample did, such as bytes in the place of
    fractions. It is reported where quantizing alone leaves the sample under 16 dB.

    A sample may be only a placeholder. So a constant one is passed over, and `torch.randn` beside
    a range that fits pixels is a note. A .pte has no sample.
    """

    name = "sample-out-of-range"
    usual = Variant(warning("if real inputs are like the sample, clipping ruins them"), "A sample")
    of_noise = Variant(note("that is harmless if the sample is a placeholder"), "Noise for pixels")
    advice = (
        "calibrate with the app's preprocessing, as in prepared(preprocess(x)), "
        "or export with a real sample"
    )

    def check_tensor(self, tensor: Value, spans: Spans, graph: Context) -> Match | None:
        if kind_of(tensor) != "input":
            return None
        exact = (x for x in scales.ahead(tensor) if all(map(_keeps_all, scales.behind(x))))
        using, given = next(filter(None, map(scale_of, exact)), None), graph.program.user_inputs
        sample = graph.program.weights.sample_of(tensor, given) if using else None
        if not (using and sample) or len(sample) < _LEAST_ELEMENTS or min(sample) == max(sample):
            return None
        covered, own = covered_by(using), Span(min(sample), max(sample))
        if not math.isfinite(sum(sample)) or _noise(sample, using) < _MOST_NOISE:
            return None
        clipped = sum(not covered.low <= x <= covered.high for x in sample) / len(sample)
        is_a_sliver = own.levels(using) < (using.quant_max - using.quant_min) / 4
        effect = f"uses {levels_left(own.levels(using), using)}"
        effect = effect if is_a_sliver else f"has {clipped:.0%} of its elements clipped"
        place = given.index(tensor) if tensor in given else 0
        message = f"input {place} was calibrated for {covered}, and its sample of {own} {effect}"
        is_for_pixels = not covered.low and any(0.7 < covered.high / n < 1.05 for n in _PIXELS)
        variant = self.of_noise if is_for_pixels and _is_like_randn(sample) else self.usual
        first = next((x.producer for x in scales.later_results(tensor) if not scale_of(x)), None)
        return self.match(first, message, variant=variant, topic=f"input {place}")


def _keeps_all(tensor: Value) -> bool:
    return kind_of(tensor) in ("input", "view", "permute", "squeeze", "unsqueeze", "clone", "cast")


def _noise(sample: Sequence[float], using: Quantization) -> float:
    (low, high, _), step = covered_by(using), using.scale
    lost = ((round(min(max(x, low), high) / step) * step - x) ** 2 for x in sample)
    return sum(lost) / (sum(x * x for x in sample) or 1)


def _is_like_randn(sample: Sequence[float]) -> bool:
    mean, square = sum(sample) / len(sample), sum(x * x for x in sample) / len(sample)
    return abs(mean) < 0.2 and 0.7 < square < 1.4
