"""Types and settings that the command and the worker process share."""

import os
import threading
from contextlib import suppress
from typing import NamedTuple

from edgelint.config.settings import Settings
from edgelint.errors import EdgelintError
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir.model import Boundary
from edgelint_passes.lowering.releases import RELEASES, Release

NEEDS_TORCH = "needs torch and executorch: install edgelint with its `torch` extra, edgelint[torch]"
TIME_LIMIT_VARIABLE, DEFAULT_TIME_LIMIT = "EDGELINT_TIME_LIMIT", 600
FOR_BOTH_FILES = "for-both-files"  # a .ptd with the weights of an old .pte and of its new version


class Step(NamedTuple):
    """The fixes of one grade, on top of those of the safer grades."""

    grade: Grade
    rules: list[str]
    edited: dict[str, list[Boundary]]  # programs, with the inputs and outputs that became integers

    @property
    def fuses_a_cache(self) -> bool:
        return "kv-cache" in self.rules


class Agreement(NamedTuple):
    """The result of running the original and a fixed file on the same inputs."""

    inputs: int = 0  # on which both ran
    outputs: int = 0  # of the programs that were run
    compared: int = 0  # of those
    gap: float = 0  # the largest difference
    difference: str | None = None  # how the fix broke its grade's promise
    unchecked: str | None = None  # why the runs say nothing of some fix
    is_decoding: bool = False  # the inputs were the calls of one decoding


class StoredTensor(NamedTuple):
    """Where a weight or a buffer of a recovered program was in its .pte."""

    name: str
    is_external: bool
    has_first_values: bool  # a buffer whose first contents the file stores


Origins = dict[str, list[StoredTensor]]  # by method


class Times(NamedTuple):
    """Two files, called in turns with the same inputs."""

    milliseconds: tuple[float, float]
    speedup: float  # the median of the turns
    least_speedup: float  # their lower quartile
    shape: list[int]  # of the first input, if any size is dynamic


def time_limit() -> float:
    with suppress(ValueError):
        seconds = float(os.environ.get(TIME_LIMIT_VARIABLE) or DEFAULT_TIME_LIMIT)
        if seconds > 0:
            return min(seconds, threading.TIMEOUT_MAX)
    raise EdgelintError(f"{TIME_LIMIT_VARIABLE} is not a positive number of seconds")


def installed_version() -> str | None:
    """The version of the installed ExecuTorch, if there is one."""
    import importlib.metadata

    installed = importlib.metadata.distributions(name="executorch")
    return next((package.version for package in installed), None)


def installed_release() -> Release:
    """The known release that is nearest to the installed one."""
    installed = Release.parse(installed_version() or "") or RELEASES[-1]
    return max((release for release in RELEASES if release <= installed), default=RELEASES[0])


def for_the_installed_release(settings: Settings) -> Settings:
    runtime = settings.options.runtime._replace(release=installed_release())
    return settings._replace(options=settings.options._replace(runtime=runtime))
