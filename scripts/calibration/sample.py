"""One kernel's calls at several sizes, as a program."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

F32, F16, I64, BOOL = torch.float32, torch.float16, torch.int64, torch.bool
SHAPES = [(1, 2, 8, 16), (1, 8, 48, 48), (1, 64, 56, 24), (1, 4, 128, 256), (1, 12, 256, 256)]
TINY = "tiny"  # the samples that show what a kernel costs beside its work
Call = tuple[Any, Sequence[Any]]  # a function or a module, and its inputs


class Sample(NamedTuple):
    name: str
    calls: Callable[[], Iterator[Call]]
    quantization: str | None = None  # "int8", "dynamic" or "4-bit"


class SideBySide(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, calls: Sequence[Call]) -> None:
        super().__init__()
        self.functions = [function for function, _ in calls]
        self.layers = torch.nn.ModuleList(
            f for f in self.functions if isinstance(f, torch.nn.Module)
        )

    def forward(self, *inputs: Any) -> list[Any]:
        pairs = zip(self.functions, inputs, strict=True)
        return list(pytree.tree_leaves([function(*own) for function, own in pairs]))


def tensor(shape: Sequence[int], dtype: Any = F32) -> Any:
    """Values in the domain of nearly every function. A mask is regular, as a model's are."""
    if dtype is BOOL:
        return (torch.arange(shape[-1]) < shape[-1] * 0.75).expand(shape).contiguous()
    values = torch.rand(shape)
    return (values * 0.9 + 0.05 if dtype.is_floating_point else values * 5 + 1).to(dtype)


def with_another(other: Callable[[Any], Any], x: Any) -> list[Any]:
    return [x, other(x).contiguous()]


def at_all_sizes(
    name: str,
    function: Callable[..., Any],
    dtypes: Sequence[Any] = (F32, F16),
    inputs: Callable[[Any], Sequence[Any]] = lambda x: [x],
    shapes: Sequence[Sequence[int]] = SHAPES,
    quantization: str | None = None,
) -> Iterator[Sample]:
    """A sample for each dtype. `inputs` makes all the arguments from a tensor of each shape."""
    for dtype in dtypes:

        def calls(dtype: Any = dtype) -> Iterator[Call]:
            return ((function, inputs(tensor(shape, dtype))) for shape in shapes)

        yield Sample(f"{name} {quantization or str(dtype)[6:]}", calls, quantization)


def layers(
    name: str, rows: Sequence[Any], build: Callable[..., Call], kinds: Sequence[Any]
) -> Iterator[Sample]:
    """A sample for each kind, which is a dtype or a quantization, with a call for each row."""
    for kind in kinds:

        def calls(kind: Any = kind) -> Iterator[Call]:
            dtype = F32 if isinstance(kind, str) else kind
            for function, inputs in (build(*row) for row in rows):
                is_a_module = isinstance(function, torch.nn.Module)
                yield function.to(dtype) if is_a_module else function, [x.to(dtype) for x in inputs]

        label = str(kind).removeprefix("torch.")
        yield Sample(f"{name} {label}", calls, kind if isinstance(kind, str) else None)


def convolution(
    inputs: int, outputs: int, side: int, taps: int, stride: int = 1, groups: int = 1
) -> Call:
    layer = torch.nn.Conv2d(inputs, outputs, taps, stride, taps // 2 * (taps != stride), 1, groups)
    return layer, [tensor((1, inputs, side, side))]


def convolution_1d(inputs: int, outputs: int, length: int, taps: int, stride: int) -> Call:
    return torch.nn.Conv1d(inputs, outputs, taps, stride), [tensor((1, inputs, length))]


def transposed_convolution(inputs: int, outputs: int, side: int, taps: int, stride: int) -> Call:
    layer = torch.nn.ConvTranspose2d(inputs, outputs, taps, stride)
    return layer, [tensor((1, inputs, side, side))]


def linear(rows: int, inputs: int, outputs: int, has_bias: bool = True) -> Call:
    return torch.nn.Linear(inputs, outputs, has_bias), [tensor((rows, inputs))]


def bmm(batch: int, rows: int, inner: int, columns: int) -> Call:
    return torch.bmm, [tensor((batch, rows, inner)), tensor((batch, inner, columns))]


BATCHES = [(1, 8, 8, 8), (4, 100, 16, 100), (4, 100, 100, 16), (8, 200, 32, 200), (8, 200, 200, 32)]
BATCHES += [(6, 256, 64, 256), (6, 256, 256, 64), (8, 1, 64, 512), (8, 1, 512, 64)]
BATCHES += [(1, 300, 400, 500), (16, 50, 48, 50), (2, 512, 128, 512)]
RANKS = [(16, 16), (300, 500), (1200, 400), (8, 100, 64), (60, 70, 80), (1, 8, 100, 48)]
RANKS += [(1, 60, 56, 56), (1, 12, 200, 200), (1, 4, 10, 30, 30), (2, 3, 8, 24, 24, 5)]
