"""Progress, shown only once the work turns out to be long."""

import itertools
import shutil
import sys
import threading
import time

from edgelint.report.escapes import printable

_PATIENCE_SECONDS, _REDRAW_SECONDS = 0.5, 0.1
LOG_PATIENCE_SECONDS = 5.0


class Progress:
    """A terminal gets one line that is redrawn. A log gets a line for each slow step."""

    def __init__(self, total: int, wanted: bool) -> None:
        self._total, self._started, self._path, self._activity = total, 0, "", ""
        self._finished = threading.Event()
        show = self._draw if sys.stderr.isatty() else self._log
        self._thread = threading.Thread(target=show, daemon=True) if wanted else None

    def __enter__(self) -> "Progress":
        if self._thread:
            self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._finished.set()
        if self._thread:
            self._thread.join()

    def advance(self, path: str) -> None:
        self._started, self._path, self._activity = self._started + 1, path, ""

    def announce(self, activity: str) -> None:
        self._activity = f": {activity}"

    @property
    def _status(self) -> str:
        return printable(f"{self._started}/{self._total} {self._path}{self._activity}")

    def _draw(self) -> None:
        if self._finished.wait(_PATIENCE_SECONDS):
            return
        width = shutil.get_terminal_size().columns - 1
        for spinner in itertools.cycle("|/-\\"):
            line = f"{spinner} {self._status}"
            print(f"\r{line[:width]:{width}}", end="", file=sys.stderr, flush=True)
            if self._finished.wait(_REDRAW_SECONDS):
                break
        print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)

    def _log(self) -> None:
        start, last = time.monotonic(), ""
        while not self._finished.wait(LOG_PATIENCE_SECONDS):
            if self._status != last:
                last = self._status
                print(f"edgelint: {time.monotonic() - start:.0f} s, {last}", file=sys.stderr)
