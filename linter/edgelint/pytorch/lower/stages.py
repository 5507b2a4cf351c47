"""Lowers and loads one program, and notes each stage before it starts.

The runtime aborts on some programs. The notes are then all that is left of this process.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from executorch.runtime import Runtime

from edgelint.pytorch.lower import origins
from edgelint.pytorch.lower.backends import Lowering
from edgelint.pytorch.lower.expectations import Expectation
from edgelint.worker.journal import Journal
from edgelint_passes.lowering.outcomes import Outcome


@contextmanager
def noting_failure(journal: Journal) -> Iterator[None]:
    Runtime.get()
    import executorch.kernels.quantized  # noqa: F401  (after the runtime, which it links to)

    with _logging_to(journal.log):
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:
            journal.note(error=innermost_cause(error), node=origins.origin_of_error(error))


def lower(exported: Any, lowering: Lowering, journal: Journal) -> None:
    journal.note(outcome=Outcome.FAILS_TO_LOWER)
    origins.mark_nodes(exported)
    manager = lowering.to_backend(exported)
    journal.note(by_operator=origins.origins_by_operator(manager.exported_program()))
    pte = lowering.to_executorch(manager)
    with open(journal.pte, "wb") as file:
        pte.write_to_file(file)
    journal.note(outcome=Outcome.LOWERS, by_instruction=origins.origins_by_instruction(pte))


def first_call(expected: Expectation, journal: Journal) -> tuple[Any, list[Any]]:
    """Loads the method with fresh state and calls it. Returns the method and its results."""
    from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool

    _unsafe_reset_threadpool(1)
    journal.note(outcome=Outcome.FAILS_TO_LOAD)
    method = Runtime.get().load_program(journal.pte).load_method("forward")
    journal.note(outcome=Outcome.FAILS_TO_RUN, is_at_another_size=expected.is_at_another_size)
    return method, list(method.execute(expected.arguments))


def innermost_cause(error: BaseException) -> str:
    """The innermost cause on one line. A failing pass is wrapped in an error that only names it."""
    while error.__cause__:
        error = error.__cause__
    text = str(error).partition("While executing")[0]
    return f"{type(error).__name__}: {' '.join(text.split())}".removesuffix(": ")


@contextmanager
def _logging_to(path: str) -> Iterator[None]:
    """Redirects the process's standard error, where the runtime says why it fails, to a file."""
    kept = os.dup(2)
    with open(path, "wb") as log:
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept, 2)
            os.close(kept)
