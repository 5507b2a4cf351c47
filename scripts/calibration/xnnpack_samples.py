"""Calls of XNNPACK's operators, in float32, float16 and the three kinds of quantization."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from calibration import sample
from calibration.sample import F16, F32, RANKS, SHAPES, Sample, at_all_sizes, layers, with_another

_UNARY = (
    "sigmoid tanh gelu exp log sin cos rsqrt sqrt abs neg floor ceil relu hardswish elu leaky_relu"
)


def samples() -> Iterator[Sample]:
    for count in (1, 30):
        steps = partial(_tiny_steps, count=count)
        yield from at_all_sizes(f"{sample.TINY} {count}", steps, [F32], shapes=[(1, 4)] * 4)
    for cold in _without_weights():
        yield cold._replace(calls=partial(_on_fresh_results, cold))
    yield from _products()


def _tiny_steps(x: Any, count: int) -> Any:
    for _ in range(count):
        x = x.sigmoid() * x
    return x.erf()  # which ends the delegate call


def _on_fresh_results(cold: Sample) -> Iterator[sample.Call]:
    """In a model, the operator before has left the input in the cache."""

    def after_another(function: Any, *inputs: Any) -> Any:
        return function(*(x.abs() for x in inputs))

    return ((partial(after_another, function), inputs) for function, inputs in cold.calls())


def _without_weights() -> Iterator[Sample]:
    functions = {name: getattr(torch.ops.aten, name) for name in _UNARY.split()}
    functions |= {
        "square": lambda x: x**2,
        "clamp": lambda x: x.clamp(0.2, 0.8),
        "softmax": lambda x: x.softmax(-1),
        "mean": lambda x: x.mean((2, 3), True),
        "bilinear": partial(F.interpolate, scale_factor=2, mode="bilinear"),
        "pad": lambda x: F.pad(x, (1, 1, 1, 1)),
        "slice": lambda x: x[..., 1:],
        "slice channels": lambda x: x[:, 1:],
        "cat": lambda x: torch.cat([x, -x], 1),
        "cat rows": lambda x: torch.cat([x, -x], 3),
        "view": lambda x: x.flatten(1, 2),
        "chain": lambda x: (x.abs().flatten(1, 2).neg().view(x.shape) + x).abs().flatten(2).neg(),
    }
    for name, function in functions.items():
        yield from at_all_sizes(name, function)
    images = [(1, 16, 8, 8), (1, 32, 56, 56), (1, 64, 28, 28), (1, 16, 128, 128), (1, 256, 14, 14)]
    for pool in (F.max_pool2d, partial(F.avg_pool2d, count_include_pad=False)):
        for taps, stride in ((2, 2), (3, 2), (5, 1)):
            name = f"{getattr(pool, '__name__', 'avg_pool2d')} {taps} {stride}"
            yield from at_all_sizes(
                name, partial(pool, kernel_size=taps, stride=stride), shapes=images
            )
    yield from at_all_sizes("mean of an image", functions["mean"], shapes=images)
    others = {
        "": lambda x: x.flip(-1),
        " by a row": lambda x: x[0, 0, 0],
        " by a column": lambda x: x[..., :1],
    }
    for name in ("add", "sub", "mul", "div", "maximum", "minimum"):
        for how, other in others.items():
            both = partial(with_another, other)
            yield from at_all_sizes(name + how, getattr(torch, name), inputs=both)
            if name in ("add", "mul"):
                yield from at_all_sizes(
                    name + how, getattr(torch, name), [F32], both, SHAPES, "int8"
                )
    yield from at_all_sizes("transpose", lambda x: x.transpose(-1, -2), shapes=RANKS)
    yield from at_all_sizes("permute", lambda x: x.transpose(-2, -3), shapes=RANKS[3:])


def _products() -> Iterator[Sample]:
    kinds = (F32, F16, "int8")
    images = [(3, 8, 8, 3), (3, 16, 128, 3), (3, 32, 224, 3, 2), (16, 32, 64, 3), (32, 16, 64, 3)]
    images += [(64, 64, 56, 3), (128, 128, 28, 3, 2), (256, 256, 14, 3), (512, 512, 7, 3)]
    images += [(1, 32, 28, 3), (24, 3, 96, 3), (3, 64, 224, 7, 2), (3, 96, 224, 4, 4)]
    images += [(3, 192, 224, 16, 16), (96, 192, 28, 2, 2), (32, 48, 40, 5), (64, 64, 28, 3, 1, 4)]
    images += [(64, 64, 28, 7, 1, 64), (160, 160, 14, 7, 1, 160)]
    yield from layers("convolution", images, sample.convolution, kinds)
    points = [
        (16, 96, 112, 1),
        (96, 24, 56, 1),
        (192, 64, 14, 1),
        (320, 1280, 7, 1),
        (32, 2, 64, 1),
    ]
    yield from layers("pointwise", points, sample.convolution, kinds)
    sides = [(8, 8), (32, 112), (96, 56), (144, 28), (576, 14)]
    depthwise = [(n, n, side, taps, 1, n) for n, side in sides for taps in (3, 5)]
    yield from layers("depthwise", depthwise, sample.convolution, kinds)
    sounds = [
        (1, 64, 16000, 10, 5),
        (96, 96, 3000, 3, 2),
        (8, 32, 200, 5, 1),
        (80, 256, 1000, 3, 1),
    ]
    yield from layers("convolution 1d", sounds, sample.convolution_1d, [F32])
    larger = [
        (4, 4, 8, 2, 2),
        (64, 32, 48, 2, 2),
        (128, 64, 24, 4, 2),
        (32, 16, 64, 3, 1),
        (64, 3, 40, 4, 2),
    ]
    yield from layers("transposed", larger, sample.transposed_convolution, (F32, "int8"))
    matrices = [
        (1, 32, 8),
        (1, 64, 256),
        (1, 4096, 160),
        (1, 1024, 4096),
        (1, 512, 512),
        (16, 32, 256),
    ]
    matrices += [(128, 64, 192), (128, 256, 64), (200, 384, 384), (200, 384, 1536), (50, 1536, 384)]
    matrices += [(3000, 64, 256), (256, 768, 3072), (64, 512, 8000), (8, 768, 768), (400, 96, 10)]
    yield from layers("linear", matrices, sample.linear, (*kinds, "dynamic", "4-bit"))
    yield from layers("bmm", sample.BATCHES, sample.bmm, (F32, F16))
