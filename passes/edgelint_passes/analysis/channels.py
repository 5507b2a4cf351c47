"""The channels of a layer that are far smaller than the others, and that the model needs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from edgelint_passes.analysis.scales import is_returned, kind_of, later_results, weight_of
from edgelint_passes.analysis.spans import Spans
from edgelint_passes.ir import Value, sizes
from edgelint_passes.ir.model import Weights

_FAR, _MANY, _MADE_UP_FOR = 20, 0.2, 6  # times smaller; share of the channels; times larger later
_MAX_BYTES = 2**25
_RESCALING = ("batch_norm", "instance_norm", "group_norm", "native_group_norm")
_SIZES = (127, 96, 64, 48, 32, 24, 16, 12, *range(8, -1, -1))
# Rounds each signed byte's magnitude down to one of `_SIZES`, so that a byte search finds a peak.
_ROUNDED_DOWN = bytes(next(n for n in _SIZES if n <= min(byte, 256 - byte)) for byte in range(256))


class SmallChannels(NamedTuple):
    few: int
    among: int
    ratio: float  # of the largest weight to that of a typical one of these channels


def small_channels(layer: Value, weights: Weights) -> SmallChannels | None:
    """A layer's far smaller channels. Dead ones, which nothing scales up later, do not count."""
    weight = weight_of(layer)
    scales = Spans(weights).scales_of(weight) if weight else ()
    # A quantizer lets no scale fall below 2 ** -12, so scales lie closer together than weights do.
    limit = max(scales, default=0) / _MADE_UP_FOR
    low = [scale for scale in scales if scale <= limit] if scales[1:] else scales
    if not scales or len(low) < _MANY * len(scales):
        return None
    peaks = _peaks(layer, 0, weights)
    largest = max(peaks, default=0)
    faint = {channel for channel, peak in enumerate(peaks) if peak * _FAR <= largest}
    if not largest or len(faint) < _MANY * len(peaks) or not _matter(layer, faint, peaks, weights):
        return None
    typical = _median([peaks[channel] for channel in faint])
    return SmallChannels(len(faint), len(peaks), largest / typical if typical else math.inf)


def _matter(layer: Value, faint: set[int], peaks: list[float], weights: Weights) -> bool:
    readers = later_results(layer)
    is_used_as_it_is = is_returned(layer) or any(kind_of(x) in _RESCALING for x in readers)
    if is_used_as_it_is and any(peaks[n] for n in faint):
        return True
    for later in readers:
        gains = _peaks(later, 1, weights)
        if len(gains) == len(peaks):
            rest = _median([gain for n, gain in enumerate(gains) if n not in faint])
            if _median([gains[n] for n in faint]) > _MADE_UP_FOR * rest:
                return True
    return False


def _peaks(layer: Value, side: int, weights: Weights) -> list[float]:
    """The largest weight, roughly, for each channel of the result (0) or of the input (1)."""
    weight = weight_of(layer)
    if not (weight and (scales := Spans(weights).scales_of(weight))):
        return []
    stored, size = weight.value.type, sizes.example(weight.value.type.numel)
    if not (stored.is_dense and stored.is_static and stored.shape[1:] and 0 < size <= _MAX_BYTES):
        return []
    data = b"".join(weights.chunks(weight.value))
    if len(data) != size or stored.dtype.name == "uint8":  # packed, or not around zero
        return []
    axis = 0 if kind_of(layer) == "depthwise" else side
    count = sizes.example(stored.shape[axis])
    run = sizes.example(stored.strides[axis]) if count > 1 else size
    data = data.translate(_ROUNDED_DOWN)
    channels = (
        b"".join(data[n * run + k :: count * run] for k in range(run))
        if count * run < size
        else data[n * run : (n + 1) * run]
        for n in range(count)
    )
    own = scales if len(scales) == count and not axis else [1.0] * count
    pairs = zip(channels, own, strict=True)
    return [scale * next(size for size in _SIZES if size in channel) for channel, scale in pairs]


def _median(numbers: Sequence[float]) -> float:
    return sorted(numbers)[len(numbers) // 2] if numbers else 0
