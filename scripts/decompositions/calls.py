"""The ATen calls that PyTorch's operator samples (OpInfo) make, and a few more."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from decompositions.extra_samples import extra_samples

_SAMPLES_AN_OPERATOR, _MAX_ELEMENTS = 80, 200_000
_LEFT_OUT = ("jiterator", "sparse", "resize")


class Call(NamedTuple):
    operator: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: Any = None

    def named(self) -> dict[str, Any]:
        """The arguments by name, without those that are left at their default."""
        names = [argument.name for argument in self.operator._schema.arguments]
        return dict(zip(names, self.args, strict=False)) | self.kwargs

    def described(self) -> str:
        """A text that is equal for two calls that differ only in their tensors' elements."""
        return repr(pytree.tree_map_only(torch.Tensor, lambda x: (x.dtype, x.shape), self.named()))

    def with_defaults(self) -> dict[str, Any]:
        parameters = self.operator._schema.arguments
        return {parameter.name: parameter.default_value for parameter in parameters} | self.named()


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        before = copied((args, kwargs or {}))
        results = function(*args, **(kwargs or {}))
        self.calls.append(Call(function, before[0], before[1], results))
        return results


def copied(tree: Any) -> Any:
    copy = partial(torch.clone, memory_format=torch.contiguous_format)
    return pytree.tree_map_only(torch.Tensor, copy, tree)


def tensors_in(tree: Any) -> list[Any]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def calls_of(function: Callable[[], Any]) -> list[Call]:
    recorder = _Recorder()
    # In inference mode a composite operator arrives whole, as in an exported program.
    for mode in (torch.inference_mode, torch.no_grad):
        with suppress(Exception), mode(), recorder:
            function()
    return recorder.calls


def _functions(dtype: Any) -> Iterator[Callable[[], Any]]:
    from torch.testing._internal.common_methods_invocations import op_db

    yield from extra_samples(dtype)
    for info in op_db:
        if dtype in info.supported_dtypes("cpu") and not any(w in info.name for w in _LEFT_OUT):
            torch.manual_seed(0)
            samples = info.sample_inputs("cpu", dtype)
            filled = (
                sample for sample in samples if all(x.numel() for x in tensors_in(sample.input))
            )
            for sample in islice(filled, _SAMPLES_AN_OPERATOR):
                for function in (info, *info.aliases):
                    yield partial(function, sample.input, *sample.args, **sample.kwargs)


def calls_by_operator(dtype: Any) -> dict[str, list[Call]]:
    found: dict[str, dict[str, Call]] = {}
    for function in _functions(dtype):
        for call in filter(_is_usable, calls_of(function)):
            found.setdefault(str(call.operator), {}).setdefault(call.described(), call)
    return {full_name: list(calls.values()) for full_name, calls in found.items()}


def _is_usable(call: Call) -> bool:
    tensors = tensors_in((call.args, call.kwargs, call.results))
    return bool(tensors) and all(
        tensor.layout is torch.strided and 0 < tensor.numel() < _MAX_ELEMENTS for tensor in tensors
    )
