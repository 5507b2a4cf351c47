"""A linter for exported PyTorch and ExecuTorch models. docs/python-api.md names what is public."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edgelint.api import check
    from edgelint.errors import EdgelintError
    from edgelint.results import Finding

__version__ = "0.4.0"
__all__ = ["EdgelintError", "Finding", "__version__", "check"]

_MODULE_OF = {"check": "api", "EdgelintError": "errors", "Finding": "results"}


def __getattr__(name: str) -> Any:
    """Imports a name when it is first used, so that `edgelint --version` loads no rule."""
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"edgelint.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
