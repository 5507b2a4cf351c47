"""Times whole processes, side by side."""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

CACHED = [str(Path(sys.executable).with_name("edgelint")), "check", "--isolated"]
EDGELINT = [*CACHED, "--no-cache"]
FIX = ["--fix", "--no-verify"]
Command = Sequence[str | Path]
# A child inherits the peak memory of the process that forks it, so a small one does that.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def measure(command: Command) -> Usage:
    launched = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    seconds, peak, code = subprocess.run(launched, capture_output=True, check=True).stdout.split()
    if int(code) not in (0, 1 if "check" in command else 0):
        raise RuntimeError(f"exit code {int(code)} from {command}")
    return Usage(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6)


def side_by_side(
    commands: Mapping[str, Command], rounds: int, prepare: Callable[[], object] = lambda: None
) -> dict[str, Usage]:
    """The median of each, with the runs interleaved and each prepared alike."""
    runs: dict[str, list[Usage]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            prepare()
            os.sync()
            runs[name].append(measure(command))
    return {
        name: Usage(*map(statistics.median, zip(*found, strict=True)))
        for name, found in runs.items()
    }
