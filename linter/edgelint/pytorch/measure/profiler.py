"""Runs one method on the runtime, with its event tracer where the wheel has one."""

import os
import re
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from edgelint.errors import ModelError
from edgelint.formats.etdump import mismatch, profile_of, read_dump
from edgelint.formats.model_file import open_model
from edgelint.pytorch.load.loaded_pte import LoadedPte, data_file_for
from edgelint.pytorch.measure.calls import first_that_runs, inputs_to_try, method_named, shapes_of
from edgelint.pytorch.measure.stopwatch import seconds_of
from edgelint_passes.forecast.profile import Profile
from edgelint_passes.ir import Program

_LEAST_CALLS, _MOST_CALLS, _SECONDS = 3, 21, 2


def profile(path: str, name: str, inputs: str | None) -> Profile:
    with open_model(path) as (model, _):
        method = method_named(model, name)
        file = LoadedPte(path, model, data_file_for(model, path), traces=True)
        options, memory = inputs_to_try(method, inputs), _peak_bytes()
        calls, tried = first_that_runs(options, method, file)
        peak = _peak_bytes() - memory
    file.unload()
    start = time.perf_counter()
    file.load()
    loading, call = time.perf_counter() - start, {name: calls[0]}
    first, seconds = seconds_of(file, call), list[float]()
    while len(seconds) < _LEAST_CALLS or (len(seconds) < _MOST_CALLS and sum(seconds) < _SECONDS):
        try:
            seconds.append(seconds_of(file, call))
        except RuntimeError:  # its state, such as a cache, is full
            break
    typical = statistics.median(seconds or [first])
    loading += 0 if file.shares_state else max(first - typical, 0)  # then its first call loads it
    return (_traced(file, method) or Profile(typical * 1e9))._replace(
        shapes=shapes_of(calls[0]),
        tried=tried,
        load_nanoseconds=loading * 1e9,
        peak_bytes=peak or None,
    )


def _traced(file: LoadedPte, method: Program) -> Profile | None:
    with tempfile.TemporaryDirectory(prefix="edgelint-") as folder:
        path = os.path.join(folder, "etdump")
        with suppress(RuntimeError, OSError, ModelError):  # this wheel has no tracer
            file.write_etdump(path)
            calls = [call for call in read_dump(path).calls if not mismatch(call, method)]
            return profile_of(calls, method) if calls else None
    return None


def _peak_bytes() -> int:
    """The most memory that this process has held. Windows does not say."""
    if sys.platform == "linux":  # where `resource` starts from the parent process's peak
        found = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(found[1]) * 1024 if found else 0
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 0
