"""Runs a .pte and its fixed version on the real runtime, with the same calls in the same order."""

import importlib
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from executorch.extension.pybindings import portable_lib

from edgelint.child.journal import Journal
from edgelint.child.protocol import Stage
from edgelint.errors import ModelError
from edgelint.formats.opening import open_model
from edgelint.formats.pte.mapping import read_mapped
from edgelint.formats.pte.program import locate_program
from edgelint.pytorch.load.conversions import across_boundary
from edgelint.pytorch.lower.shipping import noting_failure
from edgelint.pytorch.verify.observing import distance
from edgelint.pytorch.verify.tolerances import beyond_rounding, tolerance_for
from edgelint.pytorch.verify.trials import ANY_INTEGER, SATURATING, trials
from edgelint_passes.ir.model import Model, Program
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.rules.match import Grade

_HOPELESS = 1e30  # JSON has no infinity


def run_both(path: str, fixed: bytes, stage: Stage, folder: str, inputs: str | None) -> None:
    """The journal says `runs` while the original is called, so that its abort blames no fix."""
    journal, errors = Journal(folder), list[float]()
    with open_model(path) as (model, _):
        data = _prepare(model, path)
    with noting_failure(journal):
        old = new = None
        for program, description, arguments in _calls(model, stage.grade, inputs):
            journal.note(outcome=Outcome.RUNS, errors=errors)
            try:
                old = old or _load(path, data)
                expected = old.run_method(program.name, _copies(arguments))
            except RuntimeError:  # it does not take these inputs, and may have changed its state
                old = new = None
                continue
            journal.note(outcome=Outcome.FAILS_TO_RUN)
            new, boundaries = (
                new or _load(os.fsdecode(fixed), data),
                stage.boundaries.get(program.name, []),
            )
            found = new.run_method(
                program.name, across_boundary(_copies(arguments), boundaries, "input")
            )
            pairs = list(zip(expected, across_boundary(found, boundaries, "output"), strict=True))
            gaps = [] if _is_random(program) else [distance(*each) for each in pairs]
            for place, gap in enumerate(gaps if stage.grade is not Grade.UNSAFE else ()):
                if gap and (
                    stage.grade is Grade.SAFE
                    or beyond_rounding(tolerance_for(program), *pairs[place])
                ):
                    error = f"output {place} of {program.name} is off by {gap:.3g} on {description}"
                    return journal.note(outcome=Outcome.WRONG_RESULTS, error=error)
            errors.append(min(max(gaps, default=0), _HOPELESS))
        journal.note(outcome=Outcome.RUNS, errors=errors)
    return None


def _prepare(model: Model, path: str) -> str | None:
    """Returns the .ptd that it needs."""
    nodes = [node for program in model.programs for node in program.nodes]
    backends = {
        call.args["delegate"].backend for each in model.programs for call in each.delegate_calls
    }
    if lacking := sorted(backends.difference(portable_lib._get_registered_backend_names())):
        raise ModelError(f"the runtime here lacks {lacking[0][:80]}")
    if any(node.operator.namespace == "llama" for node in nodes):
        with suppress(ImportError, OSError):
            importlib.import_module("executorch.extension.llm.custom_ops.custom_ops")
    files = model.external.files if model.external else []
    return os.path.join(os.path.dirname(path), files[0]) if files else None


def _load(path: str, data: str | None) -> Any:
    portable_lib._unsafe_reset_threadpool(1)
    with open(path, "rb") as file:
        start, size = read_mapped(file, ".pte", locate_program)
        if start:
            file.seek(start)
            return portable_lib._load_for_executorch_from_buffer(file.read(size))
    return portable_lib._load_for_executorch(path, data)


def _calls(
    model: Model, grade: Grade, real: str | None
) -> Iterator[tuple[Program, str, list[Any]]]:
    """The methods take turns, as they may share state."""
    methods = [each for each in model.programs if not each.is_getter]
    tried = [
        (n, each, *trial) for each in methods for n, trial in enumerate(_inputs(each, grade, real))
    ]
    return (each[1:] for each in sorted(tried, key=lambda each: each[0]))


def _inputs(program: Program, grade: Grade, real: str | None) -> Iterator[tuple[str, list[Any]]]:
    assert program.shipped
    numbers, passed_over = program.shipped.numbers, (ANY_INTEGER, *(SATURATING if grade else ()))
    for place, (description, given) in enumerate(trials(program, None, real)):
        arguments = [
            numbers.get(value, each) if value else each
            for value, each in zip(program.user_inputs, given, strict=True)
        ]
        tensors = [each for each in arguments if isinstance(each, torch.Tensor)]
        if description not in passed_over and all(each.numel() for each in tensors):
            yield description, arguments
        whole = [x for x in tensors if not (x.is_floating_point() or x.is_complex())]
        if whole and not place:  # a mask that hides nothing
            yield (
                "inputs of ones",
                [torch.ones_like(x) if any(x is n for n in whole) else x for x in arguments],
            )


def _copies(arguments: list[Any]) -> list[Any]:
    return [each.clone() if isinstance(each, torch.Tensor) else each for each in arguments]


def _is_random(program: Program) -> bool:
    return any("random" in node.operator.flags for node in program.nodes)
