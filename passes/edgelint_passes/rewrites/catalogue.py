"""Every rewrite, in the order in which they are tried."""

import importlib

from edgelint_passes.rewrites.rewrite import DECLARED

# `dtypes` may cast any operator, so it comes after the families that know a better way.
_FAMILIES = """
    pads non_finite indexing reductions elementwise pools layers resizes quantized fourier dtypes
    layouts state
"""

_ORDER = [importlib.import_module(f"{__package__}.{name}").__name__ for name in _FAMILIES.split()]
REWRITES = sorted(DECLARED, key=lambda rewrite: _ORDER.index(rewrite.function.__module__))
