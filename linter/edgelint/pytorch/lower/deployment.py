"""Takes one program through lowering, loading and running, for `--lower`."""

import statistics
import time
from typing import Any

from edgelint.errors import ModelError
from edgelint.formats.pt2.program_reader import parse_json, read_program
from edgelint.pytorch.load.stored_program import deserialize, stored_programs
from edgelint.pytorch.lower.backends import Lowering
from edgelint.pytorch.lower.expectations import (
    Expectation,
    expectations,
    first_difference,
    loudest_noise,
)
from edgelint.pytorch.lower.stages import first_call, lower, noting_failure
from edgelint.worker.journal import Journal
from edgelint_passes.engine.selection import target_named
from edgelint_passes.ir import Program
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.lowering.runtime import Recipe

_TIMED_RUNS, _TIMED_SECONDS = 15, 3


def deploy(
    path: str, name: str, target: str, recipe: Recipe, folder: str, inputs: str | None
) -> None:
    """Raises ModelError if it cannot even be tried."""
    lowering, journal = Lowering(target, recipe), Journal(folder)
    with stored_programs(path) as programs:
        graph, state, samples = (
            programs[name].graph(),
            programs[name].state(),
            programs[name].samples(),
        )
    program = read_program(name, parse_json(graph, name))
    exported = deserialize(graph, state, keep_origins=True, will_run=False)
    expected = list(expectations(program, exported, samples, inputs))
    if not expected:
        raise ModelError("it does not run in PyTorch itself")
    with noting_failure(journal):
        lower(exported, lowering, journal)
        if target_named(target).runs_on_the_host:
            _run(program, expected, journal)


def _run(program: Program, expected: list[Expectation], journal: Journal) -> None:
    for each in reversed(expected):
        method, results = first_call(each, journal)
        if difference := each.results and first_difference(program, each.results, results):
            place, how = difference
            maker = getattr(program.graph.outputs[program.user_outputs[place]], "producer", None)
            error, node = f"output {place} {how}", maker and maker.name
            noise = [loudest_noise(each.results or [], results)]
            return journal.note(outcome=Outcome.WRONG_RESULTS, error=error, node=node, errors=noise)
    journal.note(outcome=Outcome.RUNS)
    return journal.note(milliseconds=_latency(method, expected[0].arguments))


def _latency(method: Any, arguments: list[Any]) -> float:
    times: list[float] = []
    while len(times) < _TIMED_RUNS and sum(times) < _TIMED_SECONDS:
        start = time.process_time()
        method.execute(arguments)
        times.append(time.process_time() - start)
    return statistics.median(times) * 1000
