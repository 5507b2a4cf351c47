"""Models that fail to deploy, each with the grade of its fix."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn
from torchao import quantization

from exports import noise
from probes.case import Parts, after_conv, conv, dynamic, layers
from probes.xnnpack_cases import by_torchao, dynamic_int8, in_groups, int8, pool, rounded

ROWS, IMAGE, LAST = noise(4, 8), noise(1, 4, 8, 8), torch.channels_last
WHOLE, INDEX = torch.arange(-8, 8).view(4, 4), torch.zeros(4, 2, dtype=torch.int32)
fft, pairs = torch.fft, torch.view_as_real


class FailingModel(NamedTuple):
    grade: str
    build: object  # gives a model and its inputs
    target: str = "portable"


def of(grade, function, *inputs, target="portable"):
    return FailingModel(grade, lambda: (function, *(tensor.clone() for tensor in inputs)), target)


def remembering(m, x):
    m.cache[:4] = m.key(x)
    return m.cache.sin()


def either(m, x):
    return torch.cond(x.sum() > 0, lambda x: m.a(x), lambda x: m.b(x), (x,))


def resized(mode, **options):
    return lambda x: F.interpolate(x, mode=mode, **options)


def power_spectrum(x):
    return torch.stft(x, 16, 4, window=torch.hann_window(16), return_complex=True).abs() ** 2


FAILING_MODELS = {
    "negative pad": of("safe", lambda x: F.pad(x, (-1, 2, 1, -2), value=3), ROWS),
    "negative pad of -0.0": of("safe", lambda x: F.pad(x, (-1, 2), value=-0.0), ROWS),
    "pad of infinity": of(
        "safe", lambda x: F.pad(x, (1, 0, 0, 2), value=-math.inf), ROWS, target="xnnpack"
    ),
    "cast without blocking": of("safe", lambda x: x.to(torch.int32, non_blocking=True), ROWS),
    "cumsum of a scalar": of("safe", lambda x: x.sum().cumsum(0), ROWS),
    "cumsum of a scalar input": of("safe", lambda x: x.cumsum(0), ROWS[0, 0]),
    "sum along a scalar": of("safe", lambda x: x.sum(0), ROWS[0, 0]),
    "unsorted topk": of(
        "unsafe", lambda x: x.topk(3, sorted=False).values.sum(1), ROWS, target="coreml"
    ),
    "narrow_copy": of("safe", lambda x: x.narrow_copy(-1, -3, 2), ROWS),
    "int32 index": of("safe", lambda x, i: x.gather(1, i), ROWS, INDEX),
    "int32 index of scatter_add": of(
        "safe", lambda x, i: x.scatter_add(1, i, x[:, :2]), ROWS, INDEX
    ),
    "max of the channels": of("safe", lambda x: x.max(1).values, IMAGE, target="xnnpack"),
    "prelu of rows": FailingModel("safe", lambda: (nn.PReLU(8), ROWS), "xnnpack"),
    "pool by one number": of("safe", lambda x: F.avg_pool2d(x, [2]), IMAGE, target="xnnpack"),
    "pool without a batch": of("safe", lambda x: F.max_pool2d(x, 2, 2), IMAGE[0], target="xnnpack"),
    "conv3d": FailingModel(
        "rounding",
        lambda: (nn.Conv3d(4, 2, (2, 3, 1), (2, 1, 1), 1, (2, 1, 1), 2), noise(2, 4, 5, 4, 4)),
    ),
    "addmm with alpha": FailingModel(
        "rounding",
        lambda: (
            Parts(lambda m, x: torch.addmm(m.a.bias, x, m.a.weight, alpha=2), a=nn.Linear(8, 8)),
            ROWS,
        ),
        "xnnpack",
    ),
    "dynamic split": FailingModel(
        "safe", lambda: (lambda x: torch.mul(*x.split(4, 1)), dynamic(noise(4, 8), 0))
    ),
    "dynamic size cubed": FailingModel(
        "safe", lambda: (lambda x: x * x.shape[0] ** 3, dynamic(noise(4, 8), 0))
    ),
    "shifts": of("safe", lambda x: (x >> 2) + (x << 3), WHOLE),
    "sort": of("safe", lambda x: x.sort(0, descending=True).values, ROWS),
    "argsort": of("unsafe", lambda x: x.argsort(), ROWS),
    "cumprod of integers": of("safe", lambda x: x.cumprod(1), WHOLE),
    "cumprod": of("unsafe", lambda x: x.cumprod(1), noise(4, 7)),
    "std_mean": of("rounding", lambda x: torch.std_mean(x, 1, correction=0), ROWS),
    "bucketize": of(
        "safe", lambda x, b: torch.bucketize(x, b, right=True), ROWS.round(), torch.arange(-1.0, 2)
    ),
    "bucketize of a float64 number": of(
        "safe", torch.bucketize, torch.tensor(0.1, dtype=torch.float64), torch.tensor([0.1, 2])
    ),
    "searchsorted": of(
        "safe", lambda x, b: torch.searchsorted(b, x, out_int32=True), WHOLE, torch.arange(7.0)
    ),
    "masked_select": of("safe", lambda x: x.masked_select(x[:1] > 0), ROWS),
    "log_softmax in float64": of("rounding", lambda x: x.log_softmax(0), ROWS.double()),
    "antialiased resize": of("unsafe", resized("bicubic", size=(3, 11), antialias=True), IMAGE),
    "resize by a fraction": of(
        "unsafe", resized("bilinear", scale_factor=1.7), IMAGE, target="xnnpack"
    ),
    "8-bit weights": FailingModel(
        "unsafe", lambda: by_torchao(quantization.IntxWeightOnlyConfig()), "xnnpack"
    ),
    "8-bit groups": FailingModel("unsafe", lambda: in_groups(torch.int8, 32), "xnnpack"),
    "magnitudes": of("rounding", lambda x: fft.rfft(x).abs(), ROWS * 1e25),
    "power spectrum": of("rounding", power_spectrum, noise(64)),
    "fft of two dimensions": of(
        "rounding", lambda x: fft.fftn(x, dim=(0, 1), norm="ortho").real, ROWS
    ),
    "rfft of columns, padded": of("rounding", lambda x: pairs(fft.rfft(x, 7, 0)), ROWS),
    "filter by spectra": of(
        "rounding", lambda x: fft.irfft2(fft.rfft2(x) * fft.rfft2(x.sin()).conj()), ROWS
    ),
    "inverse of an odd length": of(
        "rounding", lambda x: fft.ifft(fft.fft(x)[:, 1:], norm="forward").imag, ROWS
    ),
    "float batch norm of half": FailingModel("rounding", lambda: (nn.BatchNorm2d(4), IMAGE.half())),
    "integers plus a float": of(
        "rounding", lambda x: torch.ops.aten.add.Scalar(x, 0.5), WHOLE.int()
    ),
    "two layouts": of("safe", torch.add, IMAGE, IMAGE.to(memory_format=LAST)),
    "channels-last layer norm": FailingModel(
        "safe", lambda: (nn.LayerNorm(8), IMAGE.to(memory_format=LAST)), "xnnpack"
    ),
    "channels-last weights": FailingModel(
        "rounding", lambda: (layers(conv(), conv()).to(memory_format=LAST), IMAGE), "xnnpack"
    ),
    "seven dimensions": of("safe", lambda x: (x + x).relu(), noise(*[2] * 7), target="xnnpack"),
    "state with gradients": FailingModel(
        "rounding",
        lambda: (Parts(remembering, key=nn.Linear(8, 8), cache=nn.Buffer(torch.zeros(6, 8))), ROWS),
    ),
    "linears in cond": FailingModel(
        "rounding", lambda: (Parts(either, a=nn.Linear(8, 2), b=nn.Linear(8, 2)), ROWS), "xnnpack"
    ),
    "bare Sequential": FailingModel(
        "rounding", lambda: (nn.Sequential(conv(), nn.BatchNorm2d(4)), IMAGE), "xnnpack"
    ),
    "conv1d, twice": FailingModel(
        "rounding",
        lambda: (Parts(lambda m, x: m.a(m.a(x)), a=nn.Conv1d(8, 8, 3)), IMAGE[0]),
        "xnnpack",
    ),
    "int8 slices": FailingModel(
        "safe", lambda: int8(*after_conv(lambda y: y[:, :2] * y[:, 2:])), "xnnpack"
    ),
    "pad of integers": of(
        "safe", lambda x: pool(F.pad(rounded(x), (1, 1, 1, 1))), IMAGE, target="xnnpack"
    ),
    "dynamic int8 of a sum": FailingModel(
        "safe",
        lambda: dynamic_int8(
            Parts(lambda m, x: m.a(x + m.b), a=conv(), b=nn.Buffer(torch.rand(1, 4, 1, 1))), IMAGE
        ),
        "xnnpack",
    ),
}
ONLY_LOWERED = {
    "attention": of(
        "rounding",
        lambda x: F.scaled_dot_product_attention(x, x, x, x[:, :1] > 0),
        IMAGE,
        target="vulkan",
    ),
    "clamp from infinity": of("safe", lambda x: x.clamp(-math.inf, 1.0), ROWS, target="vulkan"),
    "clamp by infinity alone": of("safe", lambda x: x.clamp(-math.inf), ROWS, target="vulkan"),
    "clamp by both infinities": of(
        "safe", lambda x: x.clamp(-math.inf, math.inf), ROWS, target="vulkan"
    ),
    "clamp of integers from infinity": of(
        "safe", lambda x: x.clamp(-math.inf, 2), WHOLE.int(), target="vulkan"
    ),
    "mask of infinity": of(
        "rounding", lambda x: x.masked_fill(x > 0, -math.inf), ROWS, target="vulkan"
    ),
    "relu of integers": of("safe", torch.relu, WHOLE.int(), target="coreml"),
    "tanh of integers": of("safe", torch.tanh, WHOLE.int(), target="coreml"),
    "floor of integers": of("unsafe", torch.floor, WHOLE.int(), target="coreml"),
    "product of vectors": of("rounding", torch.matmul, ROWS[0], ROWS[1], target="coreml"),
    "circular pad": of(
        "safe", lambda x: F.pad(x, (1, 2, 0, 3), "circular"), IMAGE, target="coreml"
    ),
    "pool without a stride": of("safe", lambda x: F.max_pool2d(x, 2), IMAGE, target="coreml"),
    "layer without a batch": FailingModel(
        "rounding", lambda: (nn.Conv2d(4, 2, 3), IMAGE[0]), "coreml"
    ),
    "output_padding": FailingModel(
        "rounding", lambda: (nn.ConvTranspose2d(4, 2, 3, (2, 3), 0, (1, 2)), IMAGE), "coreml"
    ),
    "pixel_unshuffle": of("safe", lambda x: F.pixel_unshuffle(x, 2), IMAGE, target="coreml"),
    "gather of fewer rows": of(
        "safe", lambda x, i: x.gather(1, i), ROWS, INDEX[:2].long(), target="coreml"
    ),
    "dilated pool": of(
        "safe", lambda x: F.max_pool2d(x, 2, 2, 1, dilation=2), IMAGE, target="coreml"
    ),
    "divisor": of(
        "rounding", lambda x: F.avg_pool2d(x, (2, 3), divisor_override=3), IMAGE, target="coreml"
    ),
    "copy to channels-last": of(
        "safe", lambda x: x.sin().clone(memory_format=LAST).cos(), IMAGE, target="coreml"
    ),
    "logic of floats": of("safe", torch.logical_not, ROWS.relu(), target="vgf"),
}
