"""What a file format brings to fixing: a writer and a runner."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import IO, NamedTuple

from edgelint.config.settings import Settings
from edgelint.disk.scratch import Scratch
from edgelint.fix.constants import Constant
from edgelint.worker.client import Worker
from edgelint.worker.protocol import Agreement, Step
from edgelint_passes.editing.state import StateChange
from edgelint_passes.ir import Model, Program


class Source(NamedTuple):
    """The file that is being fixed, and what a format needs to work on it."""

    path: str  # with links resolved
    file: IO[bytes]
    settings: Settings
    scratch: Scratch
    worker: Worker


class Draft(ABC):
    """A fixed file that has yet to be written."""

    broken_promise: str | None = None  # why some fix has to be left out
    notices: tuple[str, ...] = ()  # for once it is written

    @abstractmethod
    def write(self, out: IO[bytes]) -> None: ...

    @abstractmethod
    def read_back(self, written: IO[bytes]) -> Model:
        """Raises ModelError unless the file holds the fixed graphs."""


class Format(ABC):
    runs_where: str  # as in "the results matched on 5 inputs in PyTorch"
    needs_lowering: bool  # else the file states its own size and arena, which only writing tells
    outcome_if_not_run: str

    def __init__(self, source: Source) -> None:
        self.source = source

    def prepare(self, model: Model) -> list[str]:
        """Called before any fix. Marks what cannot be rewritten, and returns the reasons."""
        return []

    @abstractmethod
    def draft(
        self, model: Model, states: Mapping[Program, StateChange], constants: Mapping[str, Constant]
    ) -> Draft: ...

    @abstractmethod
    def compare(self, fixed: str, step: Step) -> Agreement:
        """Runs the original and the file at `fixed`. Raises ModelError if it cannot."""
