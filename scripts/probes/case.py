"""A model to probe, and the words in which the cases are written."""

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
    """A model that has to be quantized is another one for each target."""
    floats = tuple(each for each in targets.split() if each not in INTEGER_ONLY)
    for name, build in builds.items():
        yield from [Case(name, build, floats)] if floats else []
        for target in (each for each in targets.split() if each in INTEGER_ONLY):
            yield Case(f"{name}, quantized for {target}", build, (target,))


class Parts(nn.Module):  # type: ignore[misc]
    """A function of the inputs, and before them of this module if it has any parts."""

    def __init__(self, function: Callable[..., Any], **parts: Any) -> None:
        super().__init__()
        self.function, self.has_parts = function, bool(parts)
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *x: Any) -> Any:
        return self.function(self, *x) if self.has_parts else self.function(*x)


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
    """Cases of functions that have one input alike."""
    return {name: lambda each=each: (each, make_input()) for name, each in functions.items()}
