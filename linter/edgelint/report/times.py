"""Describes how two run times compare. Only times for the same input shape are compared."""

import math

from edgelint.results import Deployment

_NOTABLE_RATIO = 1.01
_NOISE = 1.25  # of two times that were measured one after the other, and not in turns
THE_SAME = "the same"


def compared(before: Deployment, after: Deployment) -> str | None:
    """Describes the change in time, as in "1.20x as fast". None if it is not known."""
    if both := after.side_by_side:
        times = " -> ".join(map(in_milliseconds, both.milliseconds))
        change = _ratio(both.speedup, 1) if both.speedup else "the same within the noise"
        return f"{times}, {change}, measured in turns"
    if not (before.milliseconds and after.milliseconds) or before.is_measured != after.is_measured:
        return None
    old, new = _by_shape(before), _by_shape(after)
    common = [shape for shape in new if shape in old]
    if not common:
        sizes = " and ".join(_words(next(iter(times))) for times in (old, new))
        return f"not compared, as the times are for {sizes}"
    basis = "measured" if after.is_measured else "estimated"
    if after.is_measured and 1 / _NOISE < old[common[0]] / new[common[0]] < _NOISE:
        return THE_SAME
    if after.is_a_decoder and common[0]:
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
    if not (deployment.timed_shapes and deployment.time_shares):
        return None
    shape = tuple(deployment.timed_shapes[0])
    size = (_as_tokens(shape) if deployment.is_a_decoder else f" for {_words(shape)}").strip()
    is_at_its_bounds = deployment.release is None and not deployment.is_measured
    return size + ", the largest that it takes" * is_at_its_bounds


def in_milliseconds(milliseconds: float) -> str:
    return f"{float(f'{milliseconds:.3g}'):,g} ms"


def _by_shape(deployment: Deployment) -> dict[tuple[int, ...], float]:
    if deployment.timings and not deployment.is_measured:
        return dict(deployment.timings)
    return {tuple(next(iter(deployment.timed_shapes), ())): deployment.milliseconds or 0}


def _ratio(before: float, after: float) -> str:
    if 1 / _NOTABLE_RATIO < after / before < _NOTABLE_RATIO:
        return THE_SAME
    return f"{after / before:.2f}x as long" if after > before else f"{before / after:.2f}x as fast"


def _words(shape: tuple[int, ...]) -> str:
    return f"an input of {list(shape)}"


def _as_tokens(shape: tuple[int, ...]) -> str:
    count = math.prod(shape[-1:])
    return " for a step" if count == 1 else f" for a prefill of {count} tokens"
