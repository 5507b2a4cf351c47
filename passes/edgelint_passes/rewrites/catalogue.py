"""Every rewrite, in the order in which they are tried."""

from importlib import import_module

from edgelint_passes.rewrites.rewrite import Rewrite

_FAMILIES = """
    pads non_finite indexing reductions elementwise pools layers norms resizes quantized fourier
"""
_FOR_ANY_OPERATOR = "dtypes layouts state"  # last, since a family may know a better way

REWRITES: list[Rewrite] = [
    rewrite
    for name in f"{_FAMILIES} {_FOR_ANY_OPERATOR}".split()
    for function in vars(import_module(f"{__package__}.{name}")).values()
    for rewrite in getattr(function, "rewrites", ())
]
