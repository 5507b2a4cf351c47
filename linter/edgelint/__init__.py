"""A linter for exported PyTorch and ExecuTorch models. docs/python-api.md names what is public."""

__version__ = "0.2.0"

from edgelint.api import check
from edgelint.errors import EdgelintError
from edgelint.results import Finding

__all__ = ["EdgelintError", "Finding", "__version__", "check"]
