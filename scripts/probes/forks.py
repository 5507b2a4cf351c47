"""Runs work in a forked process, since compilers and the runtime abort on some programs."""

import gc
import json
import os
import signal
import tempfile
import time
from collections.abc import Callable
from typing import Any

Note = Callable[..., None]
WALL_CLOCK_SECONDS = 600  # generous, since the machine may be loaded
TIMED_OUT = "timed out"
_CPU_SECONDS = 120


def exit_code_of(pid: int, seconds: float) -> int | None:
    """Waits for a forked process. Kills it and returns None if it takes longer than `seconds`."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        time.sleep(0.005)
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    return None


def in_a_fork(work: Callable[[Note], None], seconds: float = WALL_CLOCK_SECONDS) -> dict[str, Any]:
    """What the work has noted, with its `error` and the first C++ message in its `log`.

    If the wall-clock limit stops it, the result has only an `error` and the key `TIMED_OUT`.
    """
    with tempfile.TemporaryFile("w+") as notes, tempfile.TemporaryFile("w+") as log:
        if (pid := os.fork()) == 0:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
            signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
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
        exit_code = exit_code_of(pid, seconds)
        if exit_code is None:
            return {"error": f"killed after {seconds:g} s of wall-clock time", TIMED_OUT: True}
        if exit_code == -signal.SIGPROF:
            return {"error": f"killed after {_CPU_SECONDS} s of CPU time"}
        notes.seek(0)
        log.seek(0)
        message = next(
            (
                line.strip()
                for line in log
                if ".cpp:" in line or ".h:" in line
                if "cpuinfo" not in line
            ),
            "",
        )
        return {"log": message} | {
            key: fact for line in notes for key, fact in json.loads(line).items()
        }
