"""Seeded programs of casts, copies, views, writes, pads, pools and q/dq."""

import random

import torch
import torch.nn.functional as F

from exporting import NEG_INF, Function, dequantize, fresh, quantize

DTYPES = [
    getattr(torch, name)
    for name in [
        "float32",
        "float32",
        "float64",
        "float16",
        "int8",
        "uint8",
        "int32",
        "int64",
        "bool",
    ]
]
FORMATS = [torch.preserve_format, torch.contiguous_format, torch.channels_last]


def _cast(draw):
    dtype, format, copy = (
        draw.choice(DTYPES),
        draw.choice([*FORMATS, *[None] * 6]),
        draw.random() < 0.2,
    )
    options = {"memory_format": format} if format else {}
    return lambda x, y: x.to(dtype, copy=copy, **options)


def _round_trip(draw):
    middle = draw.choice(DTYPES)
    return lambda x, y: x.to(middle).to(x.dtype)


def _clone(draw):
    format = draw.choice(FORMATS)
    return lambda x, y: x.clone(memory_format=format)


def _pad_and_pool(draw):
    amounts = draw.choice([(1, 1, 1, 1)] * 3 + [(2, 2, 1, 1), (0, 1, 0, 1), (1, 1), ()])
    value = draw.choice([NEG_INF, NEG_INF, 0.0, -1.0, -6.55, -128.0])
    kernel, stride, padding = draw.randint(2, 5), draw.randint(1, 3), draw.randint(0, 1)
    dilation, ceil_mode, is_quantized = (
        draw.choice([1, 1, 2]),
        draw.random() < 0.3,
        draw.random() < 0.3,
    )

    def step(x, y):
        x = dequantize(quantize(x)) if is_quantized else x
        x = F.pad(x, amounts, value=value) if amounts else x
        x = dequantize(quantize(x)) if is_quantized else x
        return F.max_pool2d(x, kernel, stride, padding, dilation, ceil_mode)

    return step


def _requantize(draw):
    scale, low = draw.choice([0.05, 0.05, 0.1]), draw.choice([-128, -128, -127])
    return lambda x, y: (dequantize if x.dtype is torch.int8 else quantize)(x, scale, low=low)


def _permute(draw):
    order = draw.sample(range(4), 4)
    return lambda x, y: x.permute(order)


def _one_of(*steps):
    return lambda draw: draw.choice(steps)


KINDS = [
    _cast,
    _cast,
    _round_trip,
    _clone,
    _clone,
    _pad_and_pool,
    _pad_and_pool,
    _requantize,
    _requantize,
    _permute,
    _one_of(
        lambda x, y: x.contiguous(),
        lambda x, y: x.detach(),
        lambda x, y: F.dropout(x, 0.5, training=False),
        lambda x, y: x.type_as(y),
        lambda x, y: x.expand(x.shape),
        lambda x, y: x.repeat(1, 1, 1, 1),
        lambda x, y: x.reshape(x.shape),
        lambda x, y: x[:, :, :99],
        lambda x, y: x * 1,
        lambda x, y: x + 0,
    ),
    _one_of(
        lambda x, y: x.transpose(2, 3),
        lambda x, y: x[:, :, 1:],
        lambda x, y: x[..., ::2],
        lambda x, y: x[:1].expand(2, -1, -1, -1),
        lambda x, y: x.view(-1).view(x.shape),
        lambda x, y: x.reshape(1, 1, -1, x.shape[3]),
        lambda x, y: x.unsqueeze(1).flatten(0, 1),
        lambda x, y: x.chunk(2, 3)[-1],
    ),
    _one_of(
        lambda x, y: x.add_(1),
        lambda x, y: x.mul_(-1),
        lambda x, y: x.relu_(),
        lambda x, y: x.copy_(y.clone()),
        lambda x, y: (x[0, 0].fill_(3), x)[1],
    ),
    _one_of(
        lambda x, y: x.relu(),
        lambda x, y: x.abs(),
        lambda x, y: x.clamp(-1, 5),
        lambda x, y: x * 2,
        lambda x, y: x + y,
        lambda x, y: x > 0,
        lambda x, y: torch.cat([x, y]),
        lambda x, y: quantize(dequantize(quantize(x)) @ dequantize(quantize(y)).mT, 0.3),
    ),
]


def random_program(seed):
    """A module with a buffer, and its inputs."""
    draw, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    shape = (draw.randint(1, 2), draw.randint(1, 3), draw.randint(4, 7), draw.randint(4, 7))
    x, y, state = (torch.randn(shape, generator=generator) * 3 for _ in range(3))
    inputs = (x.to(memory_format=draw.choice(FORMATS)), y.to(draw.choice(DTYPES)))
    steps, length = [], draw.randint(4, 12)

    def run(values):
        for step, first, second in steps:
            values.append(step(values[first], values[second]))
        return values

    while len(steps) < length:
        count = len(steps) + 3
        first = count - 1 if draw.random() < 0.65 else draw.randrange(count)
        steps.append((draw.choice(KINDS)(draw), first, draw.randrange(count)))
        try:
            assert run(fresh([state, *inputs]))[-1].numel()
        except (RuntimeError, AssertionError):
            steps.pop()
    returned = [length + 2, *draw.sample(range(3, length + 2), draw.randint(0, 3))]

    def forward(module, *arguments):
        values = run([module.state, *arguments])
        return [values[index] for index in returned]

    return Function(forward, state=state), inputs
