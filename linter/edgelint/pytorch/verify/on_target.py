"""Lowers a program for a target, and measures how far it then is from PyTorch."""

from typing import Any

from edgelint.pytorch.load.stored_program import deserialize, read_stored
from edgelint.pytorch.lower.backends import Lowering
from edgelint.pytorch.lower.expectations import Expectation, expectations, relative_error
from edgelint.pytorch.lower.stages import first_call, lower, noting_failure
from edgelint.pytorch.verify.decode_calls import decode_calls, fused_attentions
from edgelint.pytorch.verify.observations import outputs_in_turn
from edgelint.pytorch.verify.trials import bounds_that_fit
from edgelint.worker.journal import Journal
from edgelint_passes.engine.selection import target_named
from edgelint_passes.ir import Program
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.lowering.runtime import Recipe

_INPUTS = 3  # real ones, or the samples, random and negative ones


def try_on_target(
    path: str,
    name: str,
    target: str,
    recipe: Recipe,
    folder: str,
    inputs: str | None,
    is_decoding: bool,
) -> None:
    """Lowers and runs a program, and writes to the journal. Raises ModelError if it cannot try."""
    lowering, journal = Lowering(target, recipe), Journal(folder)
    program, graph, state, samples = read_stored(path, name)
    runs = target_named(target).runs_on_the_host
    # Loading allocates the arena for the upper bounds, which may be more than the machine has.
    bounds = bounds_that_fit(program, inputs) if runs else {}
    exported = deserialize(graph, state, keep_origins=True, will_run=False, lower_bounds_to=bounds)
    if runs and is_decoding and fused_attentions(program):
        return _converse(program, exported, samples, lowering, journal)
    expected = list(expectations(program, exported, samples, inputs, _INPUTS)) if runs else []
    errors: list[float] = []
    with noting_failure(journal):
        lower(exported, lowering, journal)
        for expectation in expected:
            _, actual = first_call(expectation, journal)
            results = expectation.results or []
            errors.append(relative_error(program, results, actual))
            compared = sum(result is not None for result in results), len(program.user_outputs)
            journal.note(outcome=Outcome.RUNS, errors=errors, compared=compared)
    return None


def _converse(
    program: Program, exported: Any, samples: Any, lowering: Lowering, journal: Journal
) -> None:
    calls = list(decode_calls(program, samples))
    expected = list(outputs_in_turn(exported, calls))
    with noting_failure(journal):
        lower(exported, lowering, journal)
        method, actual = first_call(Expectation(calls[0], None, False), journal)
        errors = [relative_error(program, expected[0], actual)]
        for arguments, results in zip(calls[1:], expected[1:], strict=True):
            errors.append(relative_error(program, results, list(method.execute(arguments))))
        journal.note(outcome=Outcome.RUNS, errors=errors, compared=(len(expected[0]),) * 2)
