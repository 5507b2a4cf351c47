"""What the command and the process that has torch both know."""

import os
import re
from typing import NamedTuple

from edgelint.errors import EdgelintError
from edgelint_passes.ir.dtypes import DType
from edgelint_passes.ir.model import Boundary
from edgelint_passes.lowering.outcomes import RELEASES, spell
from edgelint_passes.rules.match import Grade

NEEDS_TORCH = "needs torch and executorch: install edgelint with its `torch` extra, edgelint[torch]"
TIME_LIMIT_VARIABLE, DEFAULT_TIME_LIMIT = "EDGELINT_TIME_LIMIT", 600


class Constant(NamedTuple):
    """A tensor that a fix adds."""

    file: str  # of its bytes
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Stage(NamedTuple):
    """A model after its fixes of one grade, and those of the safer ones."""

    rules: list[str]
    grade: Grade
    graphs: dict[str, bytes]  # by member
    boundaries: dict[str, list[Boundary]]  # by program
    constants: dict[str, Constant]  # by name


def time_limit() -> float:
    try:
        return float(os.environ.get(TIME_LIMIT_VARIABLE) or DEFAULT_TIME_LIMIT)
    except ValueError:
        raise EdgelintError(f"{TIME_LIMIT_VARIABLE} is not a number of seconds") from None


def installed_version() -> str | None:
    """Of ExecuTorch."""
    import importlib.metadata

    return next(
        (each.version for each in importlib.metadata.distributions(name="executorch")), None
    )


def installed_release() -> str:
    """The known release that is nearest to the installed one."""
    number = tuple(map(int, re.findall(r"\d+", installed_version() or "9999")[:2]))
    return spell(next((each for each in reversed(RELEASES) if each <= number), RELEASES[0]))
