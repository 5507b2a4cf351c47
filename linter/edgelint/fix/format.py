"""The interface that a file format implements to be fixed: a writer and a runner."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import IO, NamedTuple

from edgelint.config.settings import Settings
from edgelint.disk.scratch import Scratch
from edgelint.fix.constants import Constants
from edgelint.worker.client import Worker
from edgelint.worker.protocol import Agreement, Step
from edgelint_passes.editing.state import StateChange
from edgelint_passes.ir import Model, Program

States = Mapping[Program, StateChange]


class Source(NamedTuple):
    """The file that is being fixed, and what a format needs to work on it."""

    path: str  # with links resolved
    file: IO[bytes]
    settings: Settings
    scratch: Scratch
    worker: Worker


class Draft(ABC):
    """A fixed file that has yet to be written."""

    blocker: str | None = None  # why some fix has to be left out
    notices: tuple[str, ...] = ()  # shown once the file is written

    @abstractmethod
    def write(self, out: IO[bytes]) -> None: ...

    @abstractmethod
    def read_back(self, written: IO[bytes]) -> Model:
        """Reads the written file. Raises ModelError unless it holds the fixed graphs."""


class Format(ABC):
    runs_where: str  # as in "the results matched on 5 inputs in PyTorch"
    needs_lowering: bool  # if not, its size and arena are known only once it is written
    outcome_if_not_run: str

    def __init__(self, source: Source) -> None:
        self.source = source

    def prepare(self, model: Model) -> list[str]:
        """Marks what cannot be rewritten, and returns the reasons. Called before any fix."""
        return []

    @abstractmethod
    def draft(self, model: Model, states: States, constants: Constants) -> Draft: ...

    @abstractmethod
    def compare(self, fixed: str, step: Step) -> Agreement:
        """Runs the original and the file at `fixed`. Raises ModelError if it cannot."""
