"""Takes one program through lowering, loading and running, and notes each stage before it starts.

The runtime aborts on some programs. The notes are then all that is left of this process.
"""

import os
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from executorch.runtime import Runtime

from edgelint.child.journal import Journal
from edgelint.errors import ModelError
from edgelint.formats.pt2.program_reader import parse_json, read_program
from edgelint.pytorch.load.loading import deserialize, stored_programs
from edgelint.pytorch.load.screening import is_safe_to_run
from edgelint.pytorch.lower import origins
from edgelint.pytorch.lower.backends import Lowering
from edgelint.pytorch.lower.expectations import Expectation, expectations, first_difference
from edgelint_passes.engine.selection import target_named
from edgelint_passes.ir.model import Program
from edgelint_passes.targets.outcomes import Outcome

_TIMED_RUNS, _TIMED_SECONDS = 15, 3


def deploy(path: str, name: str, target: str, folder: str) -> None:
    """Raises ModelError if it cannot even be tried."""
    lowering, journal = Lowering(target), Journal(folder)
    with stored_programs(path) as programs:
        graph, state, samples = (
            programs[name].graph(),
            programs[name].state(),
            programs[name].samples(),
        )
    program = read_program(name, parse_json(graph, name))
    exported = deserialize(graph, state, keep_origins=True, will_run=False)
    may_run = all(is_safe_to_run(node.operator) for node in program.nodes)
    expected = list(expectations(program, exported, samples, may_run))
    if not expected:
        raise ModelError("it does not run in PyTorch itself")
    origins.mark_nodes(exported)
    _register_kernels()
    with _logging_to(journal.log):
        try:
            _lower(exported, lowering, journal)
            if target_named(target).runs_on_the_host:
                _run(program, expected, journal)
        except MemoryError:
            raise
        except Exception as error:
            journal.note(error=_one_line(error), node=origins.origin_of_error(error))


def _register_kernels() -> None:
    Runtime.get()
    import executorch.kernels.quantized  # noqa: F401  (after the runtime, which it links to)


def _lower(exported: Any, lowering: Lowering, journal: Journal) -> None:
    journal.note(outcome=Outcome.FAILS_TO_LOWER)
    manager = lowering.to_backend(exported)
    journal.note(by_operator=origins.origins_by_operator(manager.exported_program()))
    shipped = manager.to_executorch()
    with open(journal.pte, "wb") as file:
        shipped.write_to_file(file)
    journal.note(outcome=Outcome.LOWERS, by_instruction=origins.origins_by_instruction(shipped))


def _run(program: Program, expected: list[Expectation], journal: Journal) -> None:
    from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool

    _unsafe_reset_threadpool(1)
    for each in reversed(expected):
        journal.note(outcome=Outcome.FAILS_TO_LOAD)
        loaded = Runtime.get().load_program(journal.pte)  # anew, for state as it starts
        method = loaded.load_method("forward")
        journal.note(outcome=Outcome.FAILS_TO_RUN, is_at_another_size=each.is_at_another_size)
        results = list(method.execute(each.arguments))
        if difference := each.results and first_difference(program, each.results, results):
            place, how = difference
            maker = getattr(program.graph.outputs[program.user_outputs[place]], "producer", None)
            error, node = f"output {place} {how}", maker and maker.name
            return journal.note(outcome=Outcome.WRONG_RESULTS, error=error, node=node)
    journal.note(outcome=Outcome.RUNS)
    return journal.note(milliseconds=_latency(method, expected[0].arguments))


def _latency(method: Any, arguments: list[Any]) -> float:
    times: list[float] = []
    while len(times) < _TIMED_RUNS and sum(times) < _TIMED_SECONDS:
        start = time.process_time()
        method.execute(arguments)
        times.append(time.process_time() - start)
    return statistics.median(times) * 1000


def _one_line(error: BaseException) -> str:
    """Of the innermost cause, since a failing pass is wrapped in a message that only names it."""
    while error.__cause__:
        error = error.__cause__
    text = str(error).partition("While executing")[0]
    return f"{type(error).__name__}: {' '.join(text.split())}".removesuffix(": ")


@contextmanager
def _logging_to(path: str) -> Iterator[None]:
    """The runtime says why it fails on the process's own standard error."""
    kept = os.dup(2)
    with open(path, "wb") as log, torch.no_grad():
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept, 2)
            os.close(kept)
