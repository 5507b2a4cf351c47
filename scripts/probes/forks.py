"""Runs work in a child, since compilers and the runtime abort on some programs."""

import gc
import json
import os
import signal
import tempfile
from collections.abc import Callable
from typing import Any

Note = Callable[..., None]
_SECONDS = 120


def in_a_fork(work: Callable[[Note], None]) -> dict[str, Any]:
    """What the work has noted, with its `error` and the first line of its `log`."""
    with tempfile.TemporaryFile("w+") as notes, tempfile.TemporaryFile("w+") as log:
        if (child := os.fork()) == 0:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
            signal.setitimer(signal.ITIMER_PROF, _SECONDS)
            gc.disable()

            def note(**facts: Any) -> None:
                print(json.dumps(facts), file=notes, flush=True)

            try:
                work(note)
            except BaseException as error:
                while error.__cause__:
                    error = error.__cause__
                note(error=f"{type(error).__name__}: {' '.join(str(error).split())}")
            os._exit(0)
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGPROF:
            return {"error": "out of time"}
        notes.seek(0)
        log.seek(0)
        said = next(
            (
                line.strip()
                for line in log
                if ".cpp:" in line or ".h:" in line
                if "cpuinfo" not in line
            ),
            "",
        )
        return {"log": said} | {
            key: each for line in notes for key, each in json.loads(line).items()
        }
