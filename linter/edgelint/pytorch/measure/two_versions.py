"""Runs a method beside its earlier version: how far its outputs have moved, and its time."""

import os
import statistics
from typing import Any

import torch

from edgelint.errors import ModelError
from edgelint.formats.model_file import open_model
from edgelint.pytorch.load.loaded_pte import LoadedPte, loaded_as_planned
from edgelint.pytorch.lower.stages import innermost_cause
from edgelint.pytorch.measure.calls import first_that_runs, inputs_to_try, method_named, shapes_of
from edgelint.pytorch.measure.noise import Noise
from edgelint.pytorch.measure.stopwatch import Calls, in_turns
from edgelint.pytorch.verify.on_the_runtime import with_its_numbers
from edgelint_passes.analysis.randomness import random_outputs
from edgelint_passes.analysis.signatures import Port, signature_of
from edgelint_passes.ir import Program
from edgelint_passes.rules.options import EXACT_DB, SideBySide

# Where a file's memory comes to lie changes its time by some percent, for as long as it is loaded.
_LOADS, _SECONDS_A_LOAD, _NOISE = 5, 0.4, 1.05


def run_side_by_side(
    path: str, name: str, inputs: str | None, earlier: bytes, earlier_name: str
) -> SideBySide:
    paths, methods, ports, randoms = (os.fsdecode(earlier), path), [], [], set[int]()
    for file, own_name in zip(paths, (earlier_name, name), strict=True):
        with open_model(file) as (model, _):
            methods.append(method := method_named(model, own_name))
            ports.append(signature_of(method, model))
            randoms |= random_outputs(model.programs)[own_name]
    if len(ports[0].inputs) != len(ports[1].inputs):
        raise ModelError("the two take other inputs")
    old, new = map(loaded_as_planned, paths)
    calls, tried = first_that_runs(inputs_to_try(methods[1], inputs), methods[1], new)
    new.unload()  # so that both start with fresh state
    old_calls = [
        _for_the_earlier(call, ports[1].inputs, ports[0].inputs, methods[0]) for call in calls
    ]
    noise, reshaped = Noise(), set[int]()
    for old_arguments, arguments in zip(old_calls, calls, strict=True):
        try:
            results = old.call(earlier_name, old_arguments), new.call(name, arguments)
        except RuntimeError as error:
            raise ModelError(
                f"they do not both run on {tried} ({innermost_cause(error)})"
            ) from None
        both = (
            map(_as_floats, own, side.outputs) for own, side in zip(results, ports, strict=True)
        )
        for place, (before, after) in enumerate(zip(*both, strict=False)):
            noise.add(place, before, after)
            reshaped.update([place] if before.shape != after.shape else ())
    decibels = [
        None if place in randoms else -EXACT_DB if place in reshaped else noise.decibels(place)
        for place in range(len(ports[1].outputs))
    ]
    times = _times([(old, {earlier_name: old_calls[0]}), (new, {name: calls[0]})])
    return SideBySide(decibels, f"{tried} of {', '.join(map(str, shapes_of(calls[0])))}", *times)


def _as_floats(x: Any, port: Port) -> Any:
    """The numbers that it stands for, whatever its dtype and its scale."""
    x = torch.as_tensor(0 if x is None or isinstance(x, str) else x)
    x = torch.view_as_real(x) if x.is_complex() else x
    return (x.double() - (port.zero_point or 0)) * (port.scale or 1)


def _for_the_earlier(
    arguments: list[Any], now: list[Port], before: list[Port], method: Program
) -> list[Any]:
    """The same values in the earlier version's dtypes and scales."""

    def converted(x: Any, new: Port, old: Port) -> Any:
        if not isinstance(x, torch.Tensor) or old.shape is None or old == new:
            return x
        x, dtype = _as_floats(x, new), getattr(torch, old.dtype)
        if old.scale:
            limits = torch.iinfo(dtype)
            x = (x / old.scale + old.zero_point).round().clamp(limits.min, limits.max)
        is_an_image = old.layout == "channels_last" and x.dim() == 4
        return x.to(dtype).contiguous(
            memory_format=torch.channels_last if is_an_image else torch.contiguous_format
        )

    return with_its_numbers(method, list(map(converted, arguments, now, before)))


def _times(files: list[tuple[LoadedPte, Calls]]) -> tuple[tuple[float, float], float | None]:
    """Each file's milliseconds, and the speedup unless it is within the noise."""
    turns, ratios = [], []
    for number in range(_LOADS):
        for file, _ in files:
            file.unload()
        order = -1 if number % 2 else 1
        own = [turn[::order] for turn in in_turns(files[::order], 1, _SECONDS_A_LOAD)]
        turns += own
        ratios.append(statistics.median(old / max(new, 1e-9) for old, new in own))
    before, after = (statistics.median(times) * 1000 for times in zip(*turns, strict=True))
    return (before, after), speedup_beyond_the_noise(ratios)


def speedup_beyond_the_noise(ratios: list[float]) -> float | None:
    """`ratios` has one for each time that the files were loaded."""
    return statistics.median(ratios) if min(ratios) > _NOISE or max(ratios) < 1 / _NOISE else None
