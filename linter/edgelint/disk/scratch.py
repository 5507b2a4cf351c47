"""A temporary folder that is made only if it is needed."""

from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path


class Scratch(ExitStack):
    def __enter__(self) -> "Scratch":
        return self

    def __truediv__(self, name: str) -> "Path":
        return self._folder / name

    @cached_property
    def _folder(self) -> "Path":
        import tempfile
        from pathlib import Path

        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="edgelint-")))
