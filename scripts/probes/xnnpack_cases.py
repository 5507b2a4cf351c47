"""Both sides of each of XNNPACK's conditions, and what the recipes change."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from torch import nn
from torchao import quantization
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from probes.case import (
    Parts,
    after_conv,
    cases,
    channels_last,
    conv,
    dynamic,
    image,
    layers,
    on,
    rows,
)

qd = torch.ops.quantized_decomposed


def int8(model: Any, x: Any, is_run: bool = True, **options: Any) -> tuple[Any, Any]:
    config = xnnpack_quantizer.get_symmetric_quantization_config(
        **{"is_per_channel": True, **options}
    )
    module = torch.export.export(model.eval(), (x,)).module(check_guards=False)
    prepared = prepare_pt2e(module, xnnpack_quantizer.XNNPACKQuantizer().set_global(config))
    if is_run:
        prepared(x)
    return convert_pt2e(prepared), x


def dynamic_int8(model: Any, x: Any, **options: Any) -> tuple[Any, Any]:
    return int8(model, x, is_dynamic=True, **options)


def by_torchao(config: Any) -> tuple[Any, Any]:
    model = layers(nn.Linear(64, 64))
    quantization.quantize_(model, config)
    return model, torch.randn(2, 64)


def in_groups(dtype: Any, size: int) -> tuple[Any, Any]:
    group = quantization.PerGroup(size)
    return by_torchao(quantization.Int8DynamicActivationIntxWeightConfig(dtype, group))


def before_conv(function: Any) -> tuple[Any, Any]:
    return Parts(lambda m, x: m.conv(function(x)), conv=conv()), image()


def pool(x: Any, **options: Any) -> Any:
    return F.avg_pool2d(x, (2, 2), (2, 2), **{"count_include_pad": False, **options})


def rounded(x: Any) -> Any:
    using = (0.05, 0, -128, 127, torch.int8)
    return qd.dequantize_per_tensor(qd.quantize_per_tensor(x, *using), *using)


def scaled_by_input_channel() -> tuple[Any, Any]:
    def layer(m: Any, x: Any) -> Any:
        weight = qd.dequantize_per_channel(m.codes, m.scales, m.zeros, 0, -127, 127, torch.int8)
        return rounded(F.conv_transpose2d(rounded(x), weight))

    state = {
        "codes": torch.ones(4, 4, 2, 2).char(),
        "scales": torch.rand(4),
        "zeros": torch.zeros(4).long(),
    }
    return Parts(layer, **{name: nn.Buffer(tensor) for name, tensor in state.items()}), image()


OF_IMAGES = on(
    image,
    {
        "add": lambda x: x + x.sin(),
        "add with alpha": lambda x: torch.add(x, x.sin(), alpha=2),
        "add of integers": lambda x: x.int() + x.int(),
        "average pool": pool,
        "average pool with ceil_mode": lambda x: pool(x, ceil_mode=True),
        "average pool with a divisor": lambda x: pool(x, divisor_override=3),
        "average pool that would count padding": lambda x: pool(x, count_include_pad=True),
        "average pool that counts padding": lambda x: pool(x, padding=1, count_include_pad=True),
        "average pool by one number": lambda x: F.avg_pool2d(x, [2]),
        "average pool without a stride": lambda x: F.avg_pool2d(x, 2, count_include_pad=False),
        "average pool without a batch": lambda x: pool(x[0]),
        "average pool of rows": lambda x: F.avg_pool1d(x[0], 2),
        "max-pool": lambda x: F.max_pool2d(x, 2, 2),
        "max-pool without a stride": lambda x: F.max_pool2d(x, 2),
        "max-pool by one number": lambda x: F.max_pool2d(x, [2], [2]),
        "max-pool without a batch": lambda x: F.max_pool2d(x[0], 2, 2),
        "max-pool with a long stride": lambda x: F.max_pool2d(x, 2, 3),
        "max-pool with ceil_mode": lambda x: F.max_pool2d(x, 3, 2, ceil_mode=True),
        "cat": lambda x: torch.cat([x, x.sin()]),
        "cat of one tensor twice": lambda x: torch.cat([x, x]),
        "clone": lambda x: x.sin().clone().cos(),
        "clone to channels-last": lambda x: x.sin().clone(memory_format=torch.channels_last),
        "cast to channels-last": lambda x: x.sin().to(memory_format=torch.channels_last),
        "pad of integers, and then a pool": lambda x: pool(F.pad(rounded(x), (1, 1, 1, 1))),
        "cast to half": lambda x: x.sin().half().cos(),
        "elu": F.elu,
        "selu": F.selu,
        "silu": F.silu,
        "silu in half": lambda x: F.silu(x.half()),
        "hardswish": F.hardswish,
        "gelu": F.gelu,
        "gelu in half": lambda x: F.gelu(x.half()),
        "gelu by tanh": lambda x: F.gelu(x, approximate="tanh"),
        "softmax": lambda x: x.softmax(-1),
        "softmax of the channels": lambda x: x.softmax(1),
        "global mean": lambda x: x.mean((2, 3), True),
        "global mean without keepdim": lambda x: x.mean((2, 3)),
        "square": lambda x: x**2,
        "cube": lambda x: x**3,
        "slice": lambda x: x[:, 1:],
        "slice with a step": lambda x: x[:, ::2],
        "unsqueeze at the end": lambda x: x.unsqueeze(-1),
        "unsqueeze at the start": lambda x: x.unsqueeze(0),
        "pad": lambda x: F.pad(x, (1, 1)),
        "negative pad": lambda x: F.pad(x, (-1, 1)),
        "pad of infinity": lambda x: F.pad(x, (1, 1), value=-math.inf),
        "max of the width": lambda x: x.max(3, True).values,
        "max of the channels": lambda x: x.max(1, True).values,
        "max with its indices": lambda x: tuple(x.max(3, True)),
        "max of three dimensions": lambda x: x[0].max(2, True).values,
        "resize": lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"),
        "resize by a fraction": lambda x: F.interpolate(x, scale_factor=1.7, mode="bilinear"),
        "permute of a scalar": lambda x: x.sum().permute([]),
        "prelu of a computed weight": lambda x: F.prelu(x, x[0, :, 0, 0]),
        "convolution by a computed weight": lambda x: F.conv2d(x, x.sin()),
        "addmm": lambda x: torch.addmm(x[0, 0, 0], x[0, 1], x[0, 2]),
    },
)
OF_LAYERS = {
    "empty tensor": lambda: (lambda x, y: (x.sin(), y.sin()), rows(), torch.randn(0, 2)),
    "six dimensions": lambda: (torch.relu, torch.randn([2] * 6)),
    "seven dimensions": lambda: (torch.relu, torch.randn([2] * 7)),
    "transposed sample": lambda: (torch.sigmoid, rows().t()),
    "channels-last sample": lambda: (layers(conv(), nn.ReLU()), channels_last()),
    "channels-last weight": lambda: (conv().to(memory_format=torch.channels_last), image()),
    "dynamic view by -1": lambda: (lambda x: x.view(-1, 2, 4).sin(), dynamic(rows(), 0)),
    "dynamic view": lambda: (lambda x: x.view(x.shape[0], 2, 4).sin(), dynamic(rows(), 0)),
    "dynamic slice": lambda: (lambda x: x[:, 1:], dynamic(rows(), 0)),
    "dynamic unsqueeze": lambda: (lambda x: x.unsqueeze(-1), dynamic(rows(), 0)),
    "unsqueeze of two dynamic sizes": lambda: (lambda x: x.unsqueeze(-1), dynamic(rows(), 0, 1)),
    "dynamic resize": lambda: (
        lambda x: F.interpolate(x, scale_factor=2.0, mode="bilinear"),
        dynamic(image(batch=2), 0),
    ),
    "dynamic max-pool with ceil_mode": lambda: (
        lambda x: F.max_pool2d(x, 3, 2, ceil_mode=True),
        dynamic(image(batch=2), 0),
    ),
    "dynamic batch of 15": lambda: (conv(), dynamic(image(batch=15), 0)),
    "dynamic batch of 16": lambda: (conv(), dynamic(image(batch=16), 0)),
    "strided convolution of a dynamic batch": lambda: (conv(stride=2), dynamic(image(batch=15), 0)),
    "conv1d of one dynamic size": lambda: (nn.Conv1d(8, 8, 1), dynamic(image()[0], 2)),
    "conv1d of two dynamic sizes": lambda: (nn.Conv1d(8, 8, 1), dynamic(image()[0], 0, 2)),
    "conv1d, twice": lambda: (Parts(lambda m, x: m.a(m.a(x)), a=nn.Conv1d(8, 8, 3)), image()[0]),
    "conv3d": lambda: (nn.Conv3d(2, 2, 3), torch.randn(1, 2, 4, 4, 4)),
    "transposed convolution": lambda: (nn.ConvTranspose2d(4, 4, 3, 2, output_padding=1), image()),
    "transposed convolution, padded beyond its stride": lambda: (
        nn.ConvTranspose2d(4, 4, 3, 1, output_padding=1, dilation=2),
        image(),
    ),
    "linear": lambda: (nn.Linear(8, 4), rows()),
    "linear in bfloat16": lambda: (nn.Linear(8, 4).bfloat16(), rows(torch.bfloat16)),
    "linear with a computed bias": lambda: (
        Parts(lambda m, x: F.linear(x, m.a.weight, m.a.bias * 2), a=nn.Linear(8, 4)),
        rows(),
    ),
    "addmm of weights": lambda: (
        Parts(lambda m, x: torch.addmm(m.a.bias, x, m.a.weight), a=nn.Linear(8, 8)),
        rows(),
    ),
    "addmm of weights, with alpha": lambda: (
        Parts(lambda m, x: torch.addmm(m.a.bias, x, m.a.weight, alpha=2), a=nn.Linear(8, 8)),
        rows(),
    ),
    "prelu": lambda: (nn.PReLU(4), image()),
    "prelu of rows": lambda: (nn.PReLU(8), rows()),
    "batch norm after a convolution": lambda: (layers(conv(), nn.BatchNorm2d(4)), image()),
    "batch norm in a bare Sequential": lambda: (nn.Sequential(nn.BatchNorm2d(4)), image()),
    "batch norm of volumes": lambda: (nn.BatchNorm3d(2), torch.randn(1, 2, 2, 2, 2)),
    "softmax after a convolution": lambda: after_conv(lambda y: y.permute(0, 2, 3, 1).softmax(-1)),
    "softmax of rows after a convolution": lambda: after_conv(lambda y: y.flatten(2).softmax(-1)),
}
QUANTIZED = {
    "int8 convolution": lambda: int8(layers(conv(), nn.ReLU(), conv()), image()),
    "int8 mean between layers": lambda: int8(
        Parts(lambda m, x: m.b(m.a(x).mean((2, 3))), a=conv(), b=nn.Linear(4, 2)), image()
    ),
    "int8 slices": lambda: int8(*after_conv(lambda y: y[:, :2] * y[:, 2:])),
    "int8 slice alone": lambda: int8(*after_conv(lambda y: y[:, :2])),
    "int8 chunks": lambda: int8(*after_conv(lambda y: torch.mul(*y.chunk(2, 1)))),
    "int8 convolution, twice": lambda: int8(Parts(lambda m, x: m.a(m.a(x)), a=conv()), image()),
    "int8 transposed convolution": lambda: int8(layers(nn.ConvTranspose2d(4, 4, 2, 2)), image()),
    "int8 transposed convolution in groups": lambda: int8(
        layers(nn.ConvTranspose2d(4, 4, 2, 2, groups=2)), image()
    ),
    "int8 transposed convolution, scaled by input channel": scaled_by_input_channel,
    "int8 padded convolution": lambda: int8(layers(nn.Conv2d(4, 4, 2, padding="same")), image()),
    "dynamic int8": lambda: dynamic_int8(layers(nn.Linear(8, 8), nn.Linear(8, 4)), rows()),
    "dynamic int8 per tensor": lambda: dynamic_int8(
        layers(nn.Linear(8, 4)), rows(), is_per_channel=False
    ),
    "dynamic int8 convolution": lambda: dynamic_int8(layers(conv()), image()),
    "dynamic int8 convolution of a product": lambda: dynamic_int8(
        *before_conv(lambda x: x * x.sigmoid())
    ),
    "dynamic int8 convolution of a sum with a weight": lambda: dynamic_int8(
        Parts(lambda m, x: m.a(x + m.b), a=conv(), b=nn.Buffer(torch.rand(1, 4, 1, 1))), image()
    ),
    "dynamic int8 convolutions": lambda: dynamic_int8(layers(conv(), nn.ReLU(), conv()), image()),
    "4-bit groups": lambda: in_groups(torch.int4, 32),
    "4-bit groups of 16": lambda: in_groups(torch.int4, 16),
    "8-bit groups": lambda: in_groups(torch.int8, 32),
    "only 8-bit weights": lambda: by_torchao(quantization.IntxWeightOnlyConfig()),
}
BY_RECIPE = on(
    image,
    {
        "attention": lambda x: F.scaled_dot_product_attention(x, x, x),
        "var_mean": lambda x: torch.var_mean(x, 1),
        "shift": lambda x: torch.bitwise_right_shift(x.int(), 1),
        "cumprod": lambda x: x.cumprod(1),
        "constants": lambda x: x.view(4, 64).erf() + torch.arange(64).float().erf(),
    },
) | {
    "4-bit layers beside floats": lambda: in_groups(torch.int4, 64),
    "split of a dynamic batch": lambda: (lambda x: torch.mul(*x.split(4, 1)), dynamic(rows(), 0)),
}

CASES = [
    *cases("xnnpack", OF_IMAGES | OF_LAYERS | QUANTIZED),
    *cases("xnnpack xnnpack/backend xnnpack/llm", BY_RECIPE),
]
