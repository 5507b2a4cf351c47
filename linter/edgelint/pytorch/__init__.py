"""What edgelint can do with torch. Importing this package does not import torch."""

import importlib
from typing import TYPE_CHECKING, Any

from edgelint.worker.protocol import NEEDS_TORCH

if TYPE_CHECKING:
    from edgelint.pytorch.fx.integer_io import quantized_io_pass
    from edgelint.pytorch.fx.live import lint
    from edgelint.pytorch.fx.passes import transform_passes

__all__ = ["lint", "quantized_io_pass", "transform_passes"]

_MODULES = {"lint": "live", "quantized_io_pass": "integer_io", "transform_passes": "passes"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(f"{__name__}.fx.{_MODULES[name]}"), name)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("torch", "executorch"):
            raise
        raise ImportError(f"{__name__}.{name} {NEEDS_TORCH}") from error
