"""Everyday layers on the targets that only lower here, and both sides of their conditions."""

import math

import torch
import torch.nn.functional as F
from torch import nn

from probes.case import (
    Parts,
    after_conv,
    cases,
    channels_last,
    conv,
    dynamic,
    image,
    index,
    layers,
    on,
    rows,
)
from probes.xnnpack_cases import in_groups

INT32 = torch.int32


def residual(m: nn.Module, x: torch.Tensor) -> torch.Tensor:
    y = m.norm(m.first(x)).relu()
    return m.head(F.adaptive_avg_pool2d(F.max_pool2d(y + m.second(y), 2, 2), 1).flatten(1))


def block(m: nn.Module, x: torch.Tensor) -> torch.Tensor:
    y = m.project(m.norm(x)).view(1, 4, 2, 4).transpose(1, 2)
    return F.gelu(F.scaled_dot_product_attention(y, y, y).transpose(1, 2).reshape(x.shape)) + x


EVERYDAY = {
    "residual network": lambda: (
        Parts(residual, first=conv(), norm=nn.BatchNorm2d(4), second=conv(), head=nn.Linear(4, 2)),
        image(),
    ),
    "transformer block": lambda: (
        Parts(block, norm=nn.LayerNorm(8), project=nn.Linear(8, 8)),
        rows()[None],
    ),
    "activations": lambda: (layers(conv(), nn.SiLU(), conv(groups=4), nn.Hardswish()), image()),
    "resize and cat": lambda: after_conv(
        lambda y: F.interpolate(torch.cat([y, y.sigmoid()], 1), scale_factor=2)
    ),
    "rare operator": lambda: (
        Parts(lambda m, x: m.b(m.a(x).atan2(x)), a=conv(), b=conv()),
        image(),
    ),
    "embedding": lambda: (layers(nn.Embedding(4, 8), nn.Linear(8, 2)), index(1, 3)),
}
VULKAN = on(
    image,
    {
        "clamp": lambda x: x.clamp(-1e30, 1.0),
        "clamp from infinity": lambda x: x.clamp(-math.inf, 1.0),
        "leaky_relu by NaN": lambda x: F.leaky_relu(x, math.nan),
        "compare with NaN": lambda x: x == math.nan,
        "relu of integers": lambda x: x.int().relu(),
        "sigmoid of five dimensions": lambda x: x[None].sigmoid(),
        "sum of the last dimension": lambda x: x.sum(-1),
        "sum of the channels": lambda x: x.sum(1, True),
        "sum of the channels, without keepdim": lambda x: x.sum(1),
        "sum of three dimensions": lambda x: x.sum((1, 2, 3), True),
        "sum of the batch": lambda x: x.sum(0, True),
        "argmax of the last dimension": lambda x: x.argmax(-1),
        "argmax of the height": lambda x: x.argmax(2, True),
        "index of a vector": lambda x: x.flatten()[x[0, 0, 0].long().abs()],
        "index of a matrix": lambda x: x[0, 0][x[0, 0, 0].long().abs()],
        "index by a matrix": lambda x: x.flatten()[x[0, 0].long().abs()],
        "copy": lambda x: x.sin().copy_(x),
        "copy that broadcasts": lambda x: x.sin().copy_(x[:, :1]),
        "grid_sample": lambda x: F.grid_sample(x, x[:, :, :, :2], "bilinear", "border", True),
        "grid_sample by the nearest": lambda x: F.grid_sample(x, x[:, :, :, :2], "nearest"),
    },
) | {
    "convolution of a batch": lambda: (conv(), image(batch=2)),
    "transposed conv1d": lambda: (nn.ConvTranspose1d(8, 8, 2), image()[0, :1]),
    "batch norm of rows": lambda: (nn.BatchNorm1d(8), rows()),
    "dynamic linear": lambda: (layers(nn.Linear(8, 4), nn.ReLU()), dynamic(image()[0], 1)),
}
CORE_ML = on(
    image,
    {
        "add": lambda x: x + x.sin(),
        "add with alpha": lambda x: torch.add(x, x.sin(), alpha=2),
        "argmax of a dimension": lambda x: x.argmax(1),
        "argmax of all": lambda x: x.argmax(),
        "amax of a dimension": lambda x: x.amax(1),
        "amax of all": torch.amax,
        "clone": lambda x: x.sin().clone(memory_format=torch.contiguous_format),
        "clone to channels-last": lambda x: x.sin().clone(memory_format=torch.channels_last),
        "topk": lambda x: x.topk(2).values,
        "topk, unsorted": lambda x: x.topk(2, sorted=False).values,
        "pad": lambda x: F.pad(x, (1, 1)),
        "negative pad": lambda x: F.pad(x, (-1, 1)),
        "dilated max-pool": lambda x: F.max_pool2d(x, 2, 2, dilation=2),
        "average pool": lambda x: F.avg_pool2d(x, 2),
        "average pool with a divisor": lambda x: F.avg_pool2d(x, 2, divisor_override=3),
        "pixel_unshuffle": lambda x: F.pixel_unshuffle(x, 2),
        "six dimensions between reshapes": lambda x: (
            x.view(1, 4, 2, 4, 2, 4).permute(0, 1, 2, 4, 3, 5).reshape(16, 16).sin()
        ),
        "sigmoid of six dimensions": lambda x: x.view(1, 4, 2, 4, 2, 4).sigmoid().flatten(),
        "cast to bfloat16": lambda x: x.bfloat16().sin().float(),
        "spectrum": torch.fft.rfft,
        "magnitudes of a spectrum": lambda x: torch.fft.rfft(x).abs(),
        "magnitudes of a spectrum, with a norm": lambda x: torch.fft.rfft(
            x, 8, -1, "backward"
        ).abs(),
        "relu of integers": lambda x: x.int().relu(),
        "convolution by a computed weight": lambda x: F.conv2d(x, x.sin()),
        "convolution with a computed bias": lambda x: F.conv2d(x, x.sin(), x[0, 0, 0, :1]),
        "layer norm by a computed weight": lambda x: F.layer_norm(x, [8], x[0, 0, 0]),
        "cat of masks": lambda x: torch.cat([x > 0, x > 1]),
        "tanh of integers": lambda x: x.int().tanh(),
        "convolution of integers": lambda x: F.conv2d(x.int(), x.sin().int()),
        "product of integers": lambda x: x.int() @ x.sin().int(),
        "product of two vectors": lambda x: x.flatten() @ x.sin().flatten(),
        "circular pad": lambda x: F.pad(x, (1, 1, 1, 1), "circular"),
        "max-pool without a stride": lambda x: F.max_pool2d(x, 2),
        "max-pool without a batch": lambda x: F.max_pool2d(x[0], 2, 2),
    },
) | {
    "output_padding alone": lambda: (nn.ConvTranspose2d(4, 4, 3, 2, 0, 1), image()),
    "output_padding beside a padding": lambda: (nn.ConvTranspose2d(4, 4, 3, 2, 1, 1), image()),
    "weights of torchao": lambda: in_groups(torch.int4, 32),
    "input of int32": lambda: (torch.abs, rows(INT32)),
    "input of uint8": lambda: (torch.abs, rows(torch.uint8)),
    "input of float16": lambda: (torch.abs, rows(torch.float16)),
    "transposed sample": lambda: (torch.sigmoid, rows().t()),
    "gather": lambda: (lambda x, i: x.gather(1, i), rows(), index(4, 2)),
    "gather of fewer rows": lambda: (lambda x, i: x.gather(1, i), rows(), index(2, 2)),
}
TOSA = on(
    image,
    {
        "pad": lambda x: F.pad(x, (1, 1)),
        "negative pad": lambda x: F.pad(x, (-1, 1)),
        "relu of integers": lambda x: x.int().relu(),
        "logical_not": lambda x: (x > 0).logical_not(),
        "logical_not of floats": torch.logical_not,
        "convolution by a computed weight": lambda x: F.conv2d(x, x.sin()),
        "only views": lambda x: x.view(4, 64).clone(),
        "sigmoid of seven dimensions": lambda x: x.view(1, 1, 4, 2, 4, 2, 4).sigmoid(),
        "sigmoid in bfloat16": lambda x: x.bfloat16().sigmoid(),
        "dilated max-pool with a stride": lambda x: F.max_pool2d(x, 2, 2, dilation=2),
        "max with its indices": lambda x: tuple(x.max(1)),
        "max": lambda x: x.max(1).values,
        "max-pool with its indices": lambda x: F.max_pool2d(x, 2, 2, return_indices=True),
        "compare integers": lambda x: x.int() > 1,
        "lgamma": lambda x: x.sin().lgamma(),
    },
) | {
    "dynamic size": lambda: (torch.sigmoid, dynamic(rows(), 0)),
    "dynamic size as an argument": lambda: (
        lambda x: x.view(x.shape[0], 2, 4).sigmoid(),
        dynamic(rows(), 0),
    ),
    "weights of torchao": lambda: in_groups(torch.int4, 32),
    "embedding by int32": lambda: (nn.Embedding(4, 8), index(1, 3, dtype=INT32)),
    "dilated transposed convolution": lambda: (nn.ConvTranspose2d(4, 4, 2, dilation=2), image()),
}
ETHOS_U = {
    "convolution with a long stride": lambda: (conv(stride=4), image()),
    "convolution with a stride": lambda: (conv(stride=2), image()),
    "transposed convolution": lambda: (nn.ConvTranspose2d(4, 4, 2, 2), image()),
    "transposed convolution by three": lambda: (nn.ConvTranspose2d(4, 4, 3, 3), image()),
    "average pool": lambda: after_conv(lambda y: F.avg_pool2d(y, 2, 2)),
    "average pool with a long stride": lambda: after_conv(lambda y: F.avg_pool2d(y, 4, 4)),
    "where": lambda: after_conv(lambda y: torch.where(y > 0, y, y.sigmoid())),
    "permute of booleans": lambda: after_conv(lambda y: (y > 0).permute(0, 2, 3, 1)),
    "mean of many": lambda: (lambda x: x.mean((1, 2), True), torch.randn(1, 300, 300)),
    "mean of few": lambda: (lambda x: x.mean((1, 2), True), torch.randn(1, 30, 30)),
}
CORTEX_M = {
    "channels-last network": lambda: (
        layers(conv(), nn.ReLU(), nn.MaxPool2d(2, 2), conv(groups=4), nn.ReLU6(), nn.AvgPool2d(2)),
        channels_last(),
    ),
    "channels-last activations": lambda: (
        layers(conv(), nn.SiLU(), conv(), nn.Hardswish()),
        channels_last(),
    ),
    "linear and softmax": lambda: (layers(nn.Linear(8, 4), nn.Softmax(-1)), rows()),
    "linear in half": lambda: (nn.Linear(8, 4).half(), rows().half()),
    "linear by a sliced weight": lambda: (
        Parts(lambda m, x: F.linear(x, m.a.weight[:4]), a=nn.Linear(8, 8)),
        rows(),
    ),
    "product with a number": lambda: (Parts(lambda m, x: m.a(x) * 0.3, a=nn.Linear(8, 8)), rows()),
}
QNN = on(image, {"erf": torch.erf, "roll": lambda x: x.roll(1, 1), "any": lambda x: (x > 0).any()})

CASES = [
    *cases("vulkan coreml vgf qnn ethos-u85 ethos-u55 cortex-m", EVERYDAY),
    *cases("vulkan", VULKAN),
    *cases("coreml", CORE_ML),
    *cases("vgf", TOSA),
    *cases("ethos-u55", ETHOS_U),
    *cases("cortex-m", CORTEX_M),
    *cases("qnn", QNN),
]
