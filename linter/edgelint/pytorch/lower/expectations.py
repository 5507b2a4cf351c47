"""The inputs that a lowered model is run on, and eager PyTorch's results for them."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from edgelint.pytorch.load.allowlist import is_safe_to_run
from edgelint.pytorch.verify.observations import outputs_of
from edgelint.pytorch.verify.trials import dynamic_sizes, trials
from edgelint_passes.analysis.randomness import random_outputs
from edgelint_passes.ir import Op, Program, Value, sizes

# Delegates approximate some functions, so these are looser than those for verifying a fix.
_TOLERANCE, _COARSE_TOLERANCE = 2e-3, 5e-2
_OUTLIER_SHARE = 1e-3  # in a deep model, a few elements cross a rounding step or a tie
_LEAST_MASK = 1e9  # what a mask fills in must not set the scale for the other elements
_MAX_ERROR = 1e30  # JSON has no infinity


class Expectation(NamedTuple):
    arguments: list[Any]
    results: list[Any] | None  # the list or an item is None if there is nothing to compare with
    is_at_another_size: bool


def expectations(
    program: Program, exported: Any, samples: Any, inputs: str | None, count: int = 1
) -> Iterator[Expectation]:
    """Yields the first `count` test inputs with their results, then one at another size."""
    usual = [arguments for _, arguments in islice(trials(program, samples, inputs), count)]
    may_run = all(is_safe_to_run(node.operator) for node in program.nodes)
    random = random_outputs([program])[program.name]
    for place, arguments in enumerate((*usual, *_at_another_size(program, usual[0]))):
        with suppress(Exception):  # then the model does not take these inputs
            results = outputs_of(exported, arguments) if may_run else None
            results = results and [None if n in random else x for n, x in enumerate(results)]
            passed = list(map(in_runtime_layout, arguments))
            yield Expectation(passed, results, place >= len(usual))


def _at_another_size(program: Program, arguments: list[Any]) -> Iterator[list[Any]]:
    chosen = {
        atom.name: atom.example + (1 if atom.example < atom.bounds[1] else -1)
        for atom in dynamic_sizes(program)
    }

    def resized(value: Value | None, sample: Any) -> Any:
        if value and value.size is not None:
            return sizes.example(value.size, chosen)
        for dim, size in enumerate(value.shape if value else ()):
            if not isinstance(size, int):  # repeat the sample's elements, which are known valid
                places = torch.arange(sizes.example(size, chosen)) % sample.shape[dim]
                sample = sample.index_select(dim, places)
        is_channels_last = value and len(value.shape) == 4 and not value.type.is_contiguous
        return sample.to(memory_format=torch.channels_last) if is_channels_last else sample

    if chosen:
        yield list(map(resized, program.user_inputs, arguments))


def in_runtime_layout(argument: Any) -> Any:
    """A copy that is contiguous or channels-last, the only layouts that the runtime takes."""
    if not isinstance(argument, torch.Tensor):
        return argument
    copy = argument.detach().clone()
    is_channels_last = copy.dim() == 4 and copy.is_contiguous(memory_format=torch.channels_last)
    return copy if is_channels_last else copy.contiguous()


def _tolerance(program: Program) -> float:
    dtypes = (value.dtype for node in program.nodes for value in node.inputs)
    is_narrow = any(dtype.is_float and dtype.bits < 32 for dtype in dtypes)
    is_quantized = any(node.op is Op.DEQUANTIZE for node in program.nodes)
    return _COARSE_TOLERANCE if is_narrow or is_quantized else _TOLERANCE


def _paired(expected: list[Any], actual: list[Any]) -> Iterator[tuple[int, Any, Any]]:
    # The runtime returns mutated inputs ahead of the outputs.
    for place, pair in enumerate(zip(expected, actual[-len(expected) :], strict=False)):
        wanted, got = pytree.tree_map_only((int, float, bool), torch.tensor, pair)
        if isinstance(wanted, torch.Tensor):
            yield place, wanted, got


def first_difference(
    program: Program, expected: list[Any], actual: list[Any]
) -> tuple[int, str] | None:
    """The position of the first wrong output, and how it is wrong."""
    tolerance = _tolerance(program)
    for place, wanted, got in _paired(expected, actual):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            kinds = (f"{x.dtype}{list(x.shape)}".removeprefix("torch.") for x in (got, wanted))
            return place, "is {}, and in PyTorch {}".format(*kinds)
        wrong = ~torch.isclose(got, wanted, tolerance, tolerance, equal_nan=True)
        if wrong.sum() > wrong.numel() * _OUTLIER_SHARE:
            return place, f"differs from PyTorch's in {wrong.float().mean():.0%} of its elements"
    return None


def largest_noise(expected: list[Any], actual: list[Any]) -> float:
    """The largest ratio of the norm of an output's error to the norm of that output."""
    shares = [
        float((got.double() - wanted).norm() / wanted.double().norm())
        if got.shape == wanted.shape and wanted.is_floating_point()
        else math.inf
        for _, wanted, got in _paired(expected, actual)
        if got.shape != wanted.shape or not torch.equal(got, wanted)
    ]
    return max((share if share < _MAX_ERROR else _MAX_ERROR for share in shares), default=0)


def relative_error(program: Program, expected: list[Any], actual: list[Any]) -> float:
    """The largest error in tolerances, relative to each output's magnitude, however small."""
    errors = [_error(wanted, got) for _, wanted, got in _paired(expected, actual) if wanted.numel()]
    return min(max(errors, default=0) / _tolerance(program), _MAX_ERROR)


def _error(wanted: Any, got: Any) -> float:
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return math.inf
    wide = torch.complex128 if wanted.is_complex() else torch.float64
    wanted, got = wanted.to(wide).flatten(), got.to(wide).flatten()
    ordinary = wanted.abs()[wanted.abs() < _LEAST_MASK]
    scale = (ordinary.mean() if ordinary.numel() else 0) + torch.finfo().tiny
    errors = ((got - wanted).abs() / (wanted.abs() + scale)).nan_to_num(math.inf, math.inf)
    errors[(got == wanted) | (got.isnan() & wanted.isnan())] = 0
    return float(errors.topk(1 + int(errors.numel() * _OUTLIER_SHARE)).values[-1])
