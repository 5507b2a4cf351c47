"""One line of progress on a terminal, shown only once the work turns out to be long."""

import itertools
import shutil
import sys
import threading

from edgelint.report.escaping import printable

_PATIENCE_SECONDS, _REDRAW_SECONDS = 0.5, 0.1


class Progress:
    def __init__(self, total: int, wanted: bool) -> None:
        self._total, self._started, self._path = total, 0, ""
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._draw, daemon=True)
        self._is_shown = wanted and sys.stderr.isatty()

    def __enter__(self) -> "Progress":
        if self._is_shown:
            self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._finished.set()
        if self._is_shown:
            self._thread.join()

    def advance(self, path: str) -> None:
        self._started, self._path = self._started + 1, path

    def _draw(self) -> None:
        if self._finished.wait(_PATIENCE_SECONDS):
            return
        width = shutil.get_terminal_size().columns - 1
        for spinner in itertools.cycle("|/-\\"):
            line = f"{spinner} {self._started}/{self._total} {printable(self._path)}"
            print(f"\r{line[:width]:{width}}", end="", file=sys.stderr, flush=True)
            if self._finished.wait(_REDRAW_SECONDS):
                break
        print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)
