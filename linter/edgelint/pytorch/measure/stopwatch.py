"""Times two versions of a .pte on one thread, in turns, so that the host's noise hits both."""

import statistics
import sys
import time
from collections.abc import Sequence
from typing import Any

from edgelint.formats.model_file import open_model
from edgelint.formats.pte.method_names import is_constant
from edgelint.pytorch.load.loaded_pte import LoadedPte, loaded_as_planned
from edgelint.pytorch.load.real_inputs import real_inputs
from edgelint.pytorch.verify import trials
from edgelint.pytorch.verify.on_the_runtime import with_exact_sizes, with_its_numbers
from edgelint.worker.protocol import Times

Calls = dict[str, list[Any]]  # the arguments of each method
_LEAST_TURNS, _MOST_TURNS, _SECONDS = 7, 201, 2
clock = time.perf_counter if sys.platform == "win32" else time.thread_time  # coarse there


def time_both(path: str, new: str, recovered: str, inputs: str | None) -> Times:
    """A turn calls each method once, on the first real input, or else on a random one."""
    import executorch.kernels.quantized  # noqa: F401  (after the runtime, which it links to)

    calls, shape = {}, list[int]()
    with open_model(path) as (model, _):
        for method, program in with_exact_sizes(model, recovered).items():
            real = real_inputs(inputs, program, None)
            given = real[0] if real else trials.random_arguments(program, None, {}, None)
            if not is_constant(method):
                calls[method.name] = with_its_numbers(method, given)
            pairs = zip(program.user_inputs, given, strict=True)
            dynamic = (x for value, x in pairs if value and not value.type.is_static)
            shape = shape or next((list(x.shape) for x in dynamic), [])
    files = loaded_as_planned(path), loaded_as_planned(new)
    turns = in_turns([(file, calls) for file in files], _LEAST_TURNS, _SECONDS)
    before, after = (statistics.median(times) * 1000 for times in zip(*turns, strict=True))
    lower_quartile, median, _ = statistics.quantiles([old / new for old, new in turns], n=4)
    return Times((before, after), median, lower_quartile, shape)


def in_turns(
    files: Sequence[tuple[LoadedPte, Calls]], least: int, seconds: float
) -> list[list[float]]:
    """For each turn, the seconds that each file took for its calls."""
    turns = list[list[float]]()
    for file, calls in files:
        seconds_of(file, calls)  # loads it
    while len(turns) < least or (len(turns) < _MOST_TURNS and sum(map(sum, turns)) < seconds):
        turns.append([min(seconds_of(*file) for _ in range(2)) for file in files])
    return turns


def seconds_of(file: LoadedPte, calls: Calls) -> float:
    start = clock()
    for name, arguments in calls.items():
        file.call(name, arguments)
    return clock() - start
