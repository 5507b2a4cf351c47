"""A model to probe, and helpers for writing the cases."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import nn

INTEGER_ONLY = ("ethos-u55", "ethos-u85", "cortex-m")  # these take only what their quantizer made


class Case(NamedTuple):
    name: str
    build: Callable[[], tuple[Any, ...]]  # gives a module or a function, and then its inputs
    targets: tuple[str, ...]  # each may name a recipe, as in `xnnpack/llm`

    @property
    def quantized_for(self) -> str | None:
        return self.targets[0] if self.targets[0] in INTEGER_ONLY else None


def cases(targets: str, builds: dict[str, Callable[[], tuple[Any, ...]]]) -> Iterator[Case]:
    """One case for all the float targets, and a quantized one for each integer-only target."""
    floats = tuple(target for target in targets.split() if target not in INTEGER_ONLY)
    for name, build in builds.items():
        yield from [Case(name, build, floats)] if floats else []
        for target in (target for target in targets.split() if target in INTEGER_ONLY):
            yield Case(f"{name}, quantized for {target}", build, (target,))


class Parts(nn.Module):  # type: ignore[misc]
    """Wraps a function as a module. Given attributes, it passes itself as the first argument."""

    def __init__(self, function: Callable[..., Any], **attributes: Any) -> None:
        super().__init__()
        self.function, self.has_attributes = function, bool(attributes)
        for name, attribute in attributes.items():
            setattr(self, name, attribute)

    def forward(self, *x: Any) -> Any:
        return self.function(self, *x) if self.has_attributes else self.function(*x)


def layers(*modules: Any) -> Any:
    return Parts(lambda m, x: m.layers(x), layers=nn.Sequential(*modules))


def rows(dtype: Any = torch.float32) -> Any:
    return (torch.randn(4, 8) * 3).to(dtype)


def image(channels: int = 4, batch: int = 1) -> Any:
    return torch.randn(batch, channels, 8, 8)


def channels_last() -> Any:
    return image().to(memory_format=torch.channels_last)


def index(*shape: int, dtype: Any = torch.int64) -> Any:
    return torch.randint(0, 2, shape, dtype=dtype)


def dynamic(sample: Any, *dims: int) -> Any:
    """Marks sizes of an input as dynamic."""
    sample.dynamic_dims = dims
    return sample


def conv(**options: Any) -> Any:
    return nn.Conv2d(4, 4, 3, **{"padding": 1, **options})


def after_conv(function: Callable[[Any], Any]) -> tuple[Any, Any]:
    return Parts(lambda m, x: function(m.conv(x)), conv=conv()), image()


def on(make_input: Callable[[], Any], functions: dict[str, Any]) -> dict[str, Any]:
    """For each function, a builder of that function and an input from `make_input`."""
    return {
        name: lambda function=function: (function, make_input())
        for name, function in functions.items()
    }
