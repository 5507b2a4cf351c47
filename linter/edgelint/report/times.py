"""Describes how two run times compare. Only times for the same input shape are compared."""

import math

from edgelint.results import Deployment

_NOTABLE_RATIO = 1.01
THE_SAME = "the same"


def compared(before: Deployment, after: Deployment) -> str | None:
    """Describes the change in time, as in "1.20x as fast". None if it is not known."""
    if not (before.milliseconds and after.milliseconds) or before.is_measured != after.is_measured:
        return None
    old, new = _by_shape(before), _by_shape(after)
    common = [shape for shape in new if shape in old]
    if not common:
        sizes = " and ".join(_words(next(iter(times))) for times in (old, new))
        return f"not compared, as the times are for {sizes}"
    basis = "measured" if after.is_measured else "estimated"
    if after.is_a_decoder:
        ends = dict.fromkeys((min(common, key=math.prod), max(common, key=math.prod)))
        parts = [(_ratio(old[shape], new[shape]), _as_tokens(shape)) for shape in ends]
    else:
        shape = common[0]
        size = "" if len(old) == len(new) == 1 else f" for {_words(shape)}"
        parts = [(_ratio(old[shape], new[shape]), size)]
    if all(ratio == THE_SAME for ratio, _ in parts):
        return THE_SAME
    return f"{' and '.join(map(''.join, parts))}, {basis}"


def size_of_the_shares(deployment: Deployment) -> str | None:
    """Names the input size that the time shares are for, if the model takes several."""
    if not deployment.timings[1:]:
        return None
    shape = deployment.timings[0].shape
    return (_as_tokens(shape) if deployment.is_a_decoder else f" for {_words(shape)}").strip()


def _by_shape(deployment: Deployment) -> dict[tuple[int, ...], float]:
    if deployment.timings and not deployment.is_measured:
        return dict(deployment.timings)
    return {deployment.timings[0].shape if deployment.timings else (): deployment.milliseconds or 0}


def _ratio(before: float, after: float) -> str:
    if 1 / _NOTABLE_RATIO < after / before < _NOTABLE_RATIO:
        return THE_SAME
    return f"{after / before:.2f}x as long" if after > before else f"{before / after:.2f}x as fast"


def _words(shape: tuple[int, ...]) -> str:
    return f"an input of {list(shape)}"


def _as_tokens(shape: tuple[int, ...]) -> str:
    count = math.prod(shape[-1:])
    return " for a step" if count == 1 else f" for a prefill of {count} tokens"
