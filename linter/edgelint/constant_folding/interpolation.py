"""Bilinear and bicubic resizing, as for a position embedding."""

from edgelint.constant_folding.arrays import Array, np
from edgelint_passes.ir import sizes
from edgelint_passes.ir.layouts import Shape

_SHARPNESS = -0.75  # of torch's cubic kernel


def resized(images: Array, shape: Shape, align_corners: bool, is_cubic: bool) -> Array:
    rows, columns = (
        _weights(images.shape[dim], sizes.example(shape[dim]), align_corners, is_cubic)
        for dim in (-2, -1)
    )
    return rows @ images @ columns.T


def _weights(old: int, new: int, align_corners: bool, is_cubic: bool) -> Array:
    """The (new, old) matrix of interpolation weights along one dimension."""
    steps = np.arange(new)
    if align_corners:
        positions = steps * (old - 1) / max(new - 1, 1)
    else:
        positions = (steps + 0.5) * old / new - 0.5
    weights = np.zeros((new, old))
    for offset in (-1, 0, 1, 2) if is_cubic else (0, 1):
        neighbours = np.floor(positions) + offset
        gap = np.abs(positions - neighbours)
        share = _cubic(gap) if is_cubic else 1 - gap
        np.add.at(weights, (steps, neighbours.clip(0, old - 1).astype("int64")), share)
    return weights


def _cubic(gap: Array) -> Array:
    near = ((_SHARPNESS + 2) * gap - (_SHARPNESS + 3)) * gap**2 + 1
    return np.where(gap <= 1, near, _SHARPNESS * (gap - 1) * (gap - 2) ** 2)
