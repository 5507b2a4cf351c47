"""The inputs that a lowered model is run on, and what eager PyTorch makes of them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from edgelint.pytorch.verify.observing import outputs_of
from edgelint.pytorch.verify.trials import dynamic_sizes, trials
from edgelint_passes.ir import sizes
from edgelint_passes.ir.graph import Value
from edgelint_passes.ir.model import Program
from edgelint_passes.ir.op import Op

# Delegates approximate some functions, so these are looser than those for verifying a fix.
_TOLERANCE, _COARSE_TOLERANCE = 2e-3, 5e-2
_STRAY_SHARE = 1e-3  # of the elements: in a deep model, a few cross a rounding step or a tie


class Expectation(NamedTuple):
    arguments: list[Any]
    results: list[Any] | None  # None where there is nothing to compare with
    is_at_another_size: bool


def expectations(
    program: Program, exported: Any, samples: Any, may_run: bool
) -> Iterator[Expectation]:
    _, first = next(trials(program, samples))
    is_random = any("random" in node.operator.flags and _draws(node) for node in program.nodes)
    for arguments in (first, *_at_another_size(program, first)):
        with suppress(Exception):  # then the model does not take these inputs
            results = outputs_of(exported, arguments) if may_run else None
            passed = list(map(_as_an_app_passes, arguments))
            yield Expectation(passed, None if is_random else results, arguments is not first)


def _draws(node: Any) -> bool:
    if node.op is Op.SCALED_DOT_PRODUCT_ATTENTION:
        return bool(node.args["dropout_p"])
    return bool(node.args.get("train", node.args.get("training", True)))


def _at_another_size(program: Program, arguments: list[Any]) -> Iterator[list[Any]]:
    chosen = {
        atom.name: atom.example + (1 if atom.example < atom.bounds[1] else -1)
        for atom in dynamic_sizes(program)
    }

    def resized(value: Value | None, sample: Any) -> Any:
        if value and value.size is not None:
            return sizes.example(value.size, chosen)
        for dim, size in enumerate(value.shape if value else ()):
            if not isinstance(size, int):  # its own elements again, which are known to be valid
                places = torch.arange(sizes.example(size, chosen)) % sample.shape[dim]
                sample = sample.index_select(dim, places)
        is_channels_last = value and len(value.shape) == 4 and not value.type.is_contiguous
        return sample.to(memory_format=torch.channels_last) if is_channels_last else sample

    if chosen:
        yield list(map(resized, program.user_inputs, arguments))


def _as_an_app_passes(argument: Any) -> Any:
    """The runtime takes only these two layouts, whatever the sample's was."""
    if not isinstance(argument, torch.Tensor):
        return argument
    copy = argument.detach().clone()
    is_channels_last = copy.dim() == 4 and copy.is_contiguous(memory_format=torch.channels_last)
    return copy if is_channels_last else copy.contiguous()


def first_difference(
    program: Program, expected: list[Any], found: list[Any]
) -> tuple[int, str] | None:
    """The output that is wrong, and how."""
    is_coarse = any(
        node.op is Op.DEQUANTIZE or any(v.dtype.is_float and v.dtype.bits < 32 for v in node.inputs)
        for node in program.nodes
    )
    tolerance = _COARSE_TOLERANCE if is_coarse else _TOLERANCE
    # The runtime returns the inputs that were written first.
    for place, pair in enumerate(zip(expected, found[-len(expected) :], strict=False)):
        wanted, got = pytree.tree_map_only((int, float, bool), torch.tensor, pair)
        if not isinstance(wanted, torch.Tensor):
            continue
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            kinds = (f"{x.dtype}{list(x.shape)}".removeprefix("torch.") for x in (got, wanted))
            return place, "is {}, and in PyTorch {}".format(*kinds)
        wrong = ~torch.isclose(got, wanted, tolerance, tolerance, equal_nan=True)
        if wrong.sum() > wrong.numel() * _STRAY_SHARE:
            return place, f"differs from PyTorch's in {wrong.float().mean():.0%} of its elements"
    return None
