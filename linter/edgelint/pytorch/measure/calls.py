"""The calls on which a method of a .pte is measured."""

from typing import Any

import torch

from edgelint.errors import ModelError
from edgelint.pytorch.load.loaded_pte import LoadedPte
from edgelint.pytorch.load.real_inputs import real_inputs
from edgelint.pytorch.lower.stages import innermost_cause
from edgelint.pytorch.verify import trials
from edgelint.pytorch.verify.on_the_runtime import with_its_numbers
from edgelint.worker.journal import Journal
from edgelint_passes.ir import Model, Program
from edgelint_passes.lowering.recovery import usual_lengths
from edgelint_passes.phrases import counted

Inputs = tuple[list[list[Any]], str]  # the arguments of each call, and what they are in words


def method_named(model: Model, name: str) -> Program:
    return next(method for method in model.programs if method.name == name)


def inputs_to_try(method: Program, inputs: str | None) -> list[Inputs]:
    import executorch.kernels.quantized  # noqa: F401  (after the runtime, which it links to)

    if given := real_inputs(inputs, method, None):
        are_samples = inputs and inputs.endswith(Journal.SAMPLES)
        return [(given, "the sample inputs" if are_samples else counted(len(given), "real input"))]
    seeded = (trials.random_arguments(method, None, chosen, None) for chosen in _sizes(method))
    return [([arguments], "seeded inputs") for arguments in seeded]


def first_that_runs(options: list[Inputs], method: Program, file: LoadedPte) -> Inputs:
    for calls, tried in options:
        calls = [with_its_numbers(method, arguments) for arguments in calls]
        try:
            file.call(method.name, calls[0])
        except RuntimeError as error:
            cause = f"it does not run here on {tried} ({innermost_cause(error)})"
            file.unload()
        else:
            return calls, tried
    raise ModelError(cause)


def _sizes(method: Program) -> list[dict[str, int]]:
    """A .pte has only upper bounds. Those are used, unless that takes too much time and memory."""
    bounds = {atom.name: atom.example for atom in trials.dynamic_sizes(method)}
    usual = bounds | {f"<={bound}": length for bound, length in usual_lengths(method).items()}
    return [bounds] if trials.fits(method, bounds) else [usual, bounds]


def shapes_of(arguments: list[Any]) -> list[list[int]]:
    return [list(x.shape) for x in arguments if isinstance(x, torch.Tensor)]
