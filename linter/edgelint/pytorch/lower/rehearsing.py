"""Lowers a program as a fix would leave it, and measures how far it then is from PyTorch."""

from typing import Any

import torch
from torch.utils import _pytree as pytree

from edgelint.child.journal import Journal
from edgelint.child.protocol import Stage
from edgelint.formats.pt2.program_reader import parse_json, read_program
from edgelint.pytorch.load.conversions import quantized_samples
from edgelint.pytorch.load.loading import deserialize, stored_programs, tensor_of
from edgelint.pytorch.lower.backends import Lowering
from edgelint.pytorch.lower.expectations import Expectation, expectations, relative_error
from edgelint.pytorch.lower.shipping import first_call, lower, noting_failure
from edgelint.pytorch.verify.decoding import conversation, fused_attentions
from edgelint.pytorch.verify.observing import outputs_in_turn
from edgelint_passes.engine.selection import target_named
from edgelint_passes.ir.graph import Value
from edgelint_passes.ir.model import Program
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.lowering.runtime import Recipe

_INPUTS = 3  # real ones, or the samples, random and negative ones


def rehearse(
    path: str,
    name: str,
    target: str,
    recipe: Recipe,
    folder: str,
    inputs: str | None,
    stage: Stage | None,
) -> None:
    """Without a stage, of the program as it is. Raises ModelError if it cannot even be tried."""
    lowering, journal = Lowering(target, recipe), Journal(folder)
    with stored_programs(path) as programs:
        stored = programs[name]
        graph, state, samples = stored.graph(), stored.state(), stored.samples()
    if stage:
        graph = stage.graphs.get(stored.members.graph, graph)
        state |= {name: tensor_of(each) for name, each in stage.constants.items()}
        samples = samples and quantized_samples(samples, stage.boundaries.get(name, []))
    program = read_program(name, parse_json(graph, name))
    exported = deserialize(graph, state, keep_origins=True, will_run=False)
    samples = samples and list(map(_laid_out, pytree.tree_leaves(samples), program.user_inputs))
    runs = target_named(target).runs_on_the_host
    if runs and stage and "kv-cache" in stage.rules and fused_attentions(program):
        return _converse(program, exported, samples, lowering, journal)
    expected = list(expectations(program, exported, samples, inputs, _INPUTS)) if runs else []
    errors: list[float] = []
    with noting_failure(journal):
        lower(exported, lowering, journal)
        for each in expected:
            _, found = first_call(each, journal)
            errors.append(relative_error(program, each.results or [], found))
            journal.note(outcome=Outcome.RUNS, errors=errors)
    return None


def _converse(
    program: Program, exported: Any, samples: Any, lowering: Lowering, journal: Journal
) -> None:
    calls = list(conversation(program, samples))
    expected = list(outputs_in_turn(exported, calls))
    with noting_failure(journal):
        lower(exported, lowering, journal)
        method, found = first_call(Expectation(calls[0], None, False), journal)
        errors = [relative_error(program, expected[0], found)]
        for arguments, results in zip(calls[1:], expected[1:], strict=True):
            errors.append(relative_error(program, results, list(method.execute(arguments))))
        journal.note(outcome=Outcome.RUNS, errors=errors)


def _laid_out(sample: Any, value: Value | None) -> Any:
    """A fix may have made the input contiguous."""
    is_due = value and isinstance(sample, torch.Tensor) and value.type.is_contiguous
    return sample.contiguous() if is_due else sample
