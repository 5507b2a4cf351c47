"""Takes one program through lowering, loading and running, for `--lower`."""

import statistics
from typing import Any

from edgelint.errors import ModelError
from edgelint.pytorch.load.real_inputs import save_inputs
from edgelint.pytorch.load.stored_program import deserialize, read_stored
from edgelint.pytorch.lower.backends import Lowering
from edgelint.pytorch.lower.expectations import (
    Expectation,
    expectations,
    first_difference,
    largest_noise,
)
from edgelint.pytorch.lower.stages import first_call, lower, noting_failure
from edgelint.pytorch.measure.stopwatch import clock
from edgelint.worker.journal import Journal
from edgelint_passes.engine.selection import target_named
from edgelint_passes.ir import Program
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.lowering.runtime import Recipe

_TIMED_RUNS, _TIMED_SECONDS = 15, 3


def deploy(
    path: str, name: str, target: str, recipe: Recipe, folder: str, inputs: str | None
) -> None:
    """Lowers and runs a program, and writes to the journal. Raises ModelError if it cannot try."""
    lowering, journal = Lowering(target, recipe), Journal(folder)
    program, graph, state, samples = read_stored(path, name)
    exported = deserialize(graph, state, keep_origins=True, will_run=False)
    expected = list(expectations(program, exported, samples, inputs))
    if not expected:
        raise ModelError("it does not run in PyTorch itself")
    save_inputs(expected[0].arguments, journal.samples)
    with noting_failure(journal):
        lower(exported, lowering, journal)
        if target_named(target).runs_on_the_host:
            _run(program, expected, journal)


def _run(program: Program, expected: list[Expectation], journal: Journal) -> None:
    for case in reversed(expected):
        method, results = first_call(case, journal)
        if difference := case.results and first_difference(program, case.results, results):
            place, how = difference
            producer = getattr(program.graph.outputs[program.user_outputs[place]], "producer", None)
            error, node = f"output {place} {how}", producer and producer.name
            noise = [largest_noise(case.results or [], results)]
            return journal.note(outcome=Outcome.WRONG_RESULTS, error=error, node=node, errors=noise)
    journal.note(outcome=Outcome.RUNS)
    return journal.note(milliseconds=_latency(method, expected[0].arguments))


def _latency(method: Any, arguments: list[Any]) -> float:
    times: list[float] = []
    while len(times) < _TIMED_RUNS and sum(times) < _TIMED_SECONDS:
        start = clock()
        method.execute(arguments)
        times.append(clock() - start)
    return statistics.median(times) * 1000
