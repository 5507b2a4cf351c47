"""Seeded programs of casts, copies, views, writes, pads, pools, q/dq and their edge cases."""

import random
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch.export import Dim

from exports import NEG_INF, Function, dequantize, dynamic, fresh, quantize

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


_idle = _one_of(
    lambda x, y: x.clone(),
    lambda x, y: x.clone(),
    lambda x, y: x.contiguous(),
    lambda x, y: x.detach(),
    lambda x, y: F.dropout(x, 0.5, training=False),
    lambda x, y: x.to(x.dtype, copy=True),
    lambda x, y: x.expand(x.shape),
    lambda x, y: x.repeat([1] * x.dim()),
    lambda x, y: x.reshape(x.shape),
    lambda x, y: x[..., :99],
    lambda x, y: x.mT.mT,
    lambda x, y: x * 1,
    lambda x, y: x + 0,
)


def _around_idle_steps(*pairs):
    """Some faults need a step that sets them up, an idle one, and a step that shows them."""

    def kind(draw):
        opening, closing = (make(draw) for make in draw.choice(pairs))
        steps = [opening, *(_idle(draw) for _ in range(draw.randint(0, 2)))]

        def step(x, y):
            inner = x
            for apply in steps:
                inner = apply(inner, y)
            return closing(inner, x)

        return step

    return kind


def _with_a_scalar(draw):
    """A 0-dimensional operand takes the other's dtype, whatever its own is."""
    number = draw.choice([200, 200, -1, 0, 3, 2**24 + 1, 0.5])
    own = torch.float64 if isinstance(number, float) else draw.choice([torch.int64, torch.int32])
    dtype = draw.choice([torch.int8, torch.int8, torch.uint8, torch.float16, torch.int32])
    combine = draw.choice(
        [
            torch.minimum,
            torch.minimum,
            torch.maximum,
            torch.add,
            torch.mul,
            torch.clamp_max,
            lambda x, n: torch.where(x > 1, x, n),
            lambda x, n: x.masked_fill(x > 1, n),
        ]
    )
    return lambda x, y: combine(x.to(dtype).relu(), torch.tensor(number, dtype=own)).float()


def _minus_a_zero(draw):
    zero = draw.choice(
        [lambda: 0.0, lambda: -0.0, lambda: -torch.zeros(()), lambda: torch.tensor(-0.0)]
    )
    return lambda x, y: x * 0 - zero()


def _times_a_large_integer(draw):
    factor = draw.choice([3, 2**24 + 1, 2**60 + 2**36 + 1])
    return lambda x, y: torch.ops.aten.mul.Scalar(x.sin(), factor)


def _zero_pad_and_pool(x, y):
    return F.max_pool2d(F.pad(x, [1] * 4), 3, 2)


_complex_numbers = _around_idle_steps(
    (
        _one_of(lambda x, y: torch.complex(x, x + 1).conj()),
        _one_of(lambda z, x: torch.view_as_real(z)[..., 1] + 1, lambda z, x: z.imag * 2),
    ),
    (
        _one_of(lambda x, y: torch.complex(x, x + 1).conj().imag, lambda x, y: x._neg_view()),
        _one_of(lambda z, x: z.view(torch.int32) + 1, lambda z, x: z + 1),
    ),
)
_squeezes = _around_idle_steps(
    (
        _one_of(lambda x, y: x.squeeze(0), lambda x, y: x.unsqueeze(1).squeeze((0, 1))),
        _one_of(lambda z, x: z.sin(), lambda z, x: z.reshape(x.shape), lambda z, x: z[None] + 1),
    )
)
_scalars = _around_idle_steps(
    (_with_a_scalar, _one_of(_zero_pad_and_pool)),
    (_with_a_scalar, _one_of(_zero_pad_and_pool)),
    (_minus_a_zero, _one_of(lambda z, x: 1 / z)),
    (_one_of(lambda x, y: (x * 0).relu()), _one_of(lambda z, x: 1 / _zero_pad_and_pool(z, x))),
    (_times_a_large_integer, _one_of(lambda z, x: z + 1)),
)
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
    _idle,
    _one_of(lambda x, y: x.type_as(y)),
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


# What XNNPACK and the portable kernels run, in float32.
LOWERABLE = [
    _idle,
    _idle,
    _idle,
    _one_of(
        lambda x, y: x + y,
        lambda x, y: x * y,
        lambda x, y: x.sigmoid(),
        lambda x, y: x.erf(),
        lambda x, y: x.double().float(),
        lambda x, y: x.view(-1).view(x.shape),
        lambda x, y: x.unsqueeze(1).squeeze(1),
        lambda x, y: torch.ops.aten.mul.Scalar(x, 0.5),
        lambda x, y: F.max_pool2d(F.pad(x.relu(), [1] * 4), 3, 1),
        lambda x, y: F.scaled_dot_product_attention(x, y, y, is_causal=True),
    ),
    _one_of(lambda x, y: x + y),
    lambda draw: (lambda n: lambda x, y: x + torch.arange(x.shape[-1]) * n)(draw.random()),
]
FLAVOURS = {
    "plain": [],
    "dynamic": [_squeezes] * 5,
    "complex": [_complex_numbers] * 5,
    "scalars": [_scalars] * 8,
    "gradients": [_idle] * 3,
}


class RandomProgram(NamedTuple):
    module: torch.nn.Module
    inputs: tuple
    options: dict  # for export
    trials: list  # arguments to call it with


def _random_function(draw, kinds, arguments, length):
    """A function of as many tensors, which returns several."""
    steps = []

    def run(values):
        for step, first, second in steps:
            values.append(step(values[first], values[second]))
        return values

    while len(steps) < length:
        count = len(steps) + len(arguments)
        first = count - 1 if steps and draw.random() < 0.65 else draw.randrange(count)
        steps.append((draw.choice(kinds)(draw), first, draw.randrange(count)))
        try:
            result = run(fresh(list(arguments)))[-1]
            assert result.numel()
        except (RuntimeError, AssertionError, IndexError):
            steps.pop()
    last = len(arguments) + length - 1
    returned = [
        last,
        *draw.sample(range(len(arguments), last), draw.randint(0, min(3, length - 1))),
    ]

    def function(*given):
        values = run(list(given))
        return [values[index] for index in returned]

    return function


def random_program(seed, flavour):
    """A module with a buffer."""
    draw, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    batch = 3 if flavour == "dynamic" else draw.randint(1, 2)
    shape = (batch, draw.randint(1, 3), draw.randint(4, 7), draw.randint(4, 7))
    layout, dtype = draw.choice(FORMATS), draw.choice(DTYPES)

    def inputs(batch=batch, scale=3):
        x, y = (torch.randn(batch, *shape[1:], generator=generator) * scale for _ in range(2))
        return x.to(memory_format=layout).requires_grad_(flavour == "gradients"), y.to(dtype)

    sample, state = inputs(), torch.randn(shape, generator=generator) * 3
    trials, options = [sample, inputs(scale=-120)], {}
    if flavour == "dynamic":
        state, rows = state[:1].clone(), {0: Dim.AUTO(min=1, max=5)}
        trials, options = [*trials, inputs(1), inputs(5)], dynamic(rows, rows)
    kinds = KINDS + FLAVOURS[flavour]
    function = _random_function(draw, kinds, [state, *sample], draw.randint(3, 10))
    module = Function(lambda m, *given: function(m.state, *given), state=state)
    return RandomProgram(module, sample, options, trials)


def random_methods(seed):
    """Modules by name, which share a buffer that the first may write, and their one input."""
    draw, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    x, weight = (torch.randn(1, 2, 4, 4, generator=generator) for _ in range(2))
    state, is_written = torch.zeros(1, 2, 4, 4), seed % 2

    def method(writes):
        function = _random_function(draw, LOWERABLE, [x + x, weight, x], draw.randint(3, 7))

        def forward(m, x):
            if writes:
                m.state.copy_(x)
            held = m.state if is_written else m.weight
            return [*function(x + x, held.expand(x.shape), x), (held.erf() * 2).erf() + x]

        return Function(forward, state=state, weight=torch.nn.Parameter(weight, False))

    count = draw.randint(1 + is_written, 2)
    return {name: method(is_written and name == "a") for name in "ab"[:count]}, x


# Steps whose fixes add tensors, or make one live longer.
_MOVING = _one_of(
    lambda x, y: x.view(4, 2, 4).transpose(0, 1).transpose(1, 2).sin().view(x.shape),
    lambda x, y: torch.cat([x, y]).clone()[:1],
    lambda x, y: x.erf() * x.erf(),
    lambda x, y: x.sin().clone(),
    lambda x, y: x.clone() + y.sum(),
)


def _of_few_rows(draw):
    """A data-dependent size whose upper bound is 0, 1 or 2."""
    bound, step = (
        draw.choice([0, 1, 1, 1, 2]),
        draw.choice([torch.sin, torch.clone, torch.ones_like]),
    )
    idle = draw.choice([torch.clone, lambda x: x * 1, lambda x: x.double().float(), torch.erf])

    def total(x, count):
        rows = (count * bound).item()
        torch._check(rows >= 0)
        torch._check(rows <= bound)
        return idle(step(x.view(8, 4)[:rows])).sum()

    return total


def random_stateful_methods(seed):
    """Modules by name, from which to make up a .pte, each with a list of inputs to call it with.

    They write and read some of three buffers, and some only return one.
    """
    draw, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    x, weight = (torch.randn(1, 2, 4, 4, generator=generator) for _ in range(2))
    state = {"count": torch.zeros(1), "last": torch.zeros_like(x), "total": torch.zeros_like(x)}
    writes = {
        "count": lambda m, y: m.count.add_(1),
        "last": lambda m, y: m.last.copy_(y.sigmoid()),
        "total": lambda m, y: m.total.add_(y.clone().sigmoid()),
    }

    def method(written):
        kinds, length = [*LOWERABLE[2:5], _MOVING, _MOVING], draw.randint(2, 4)
        function = _random_function(draw, kinds, [x, x, x], length)
        read, writes_first = draw.choice(["last", "total", "weight"]), draw.random() < 0.5
        few_rows = _of_few_rows(draw) if draw.random() < 0.3 else None

        def forward(m, x, *count):
            for name in written if writes_first else ():
                writes[name](m, x)
            results = [y + 1 for y in function(getattr(m, read), x, x.cos() + m.count)]
            for name in () if writes_first else written:
                writes[name](m, results[0])
            return [*results, *(few_rows(x, rows) for rows in count)]

        counts = [[torch.tensor(n)] * bool(few_rows) for n in (1, 0)]
        module = Function(forward, weight=torch.nn.Parameter(weight, False), **state)
        return module, [[x, *counts[0]], [x * -3, *counts[1]]]

    methods = {f"m{n}": method(draw.sample(list(state), n % 4)) for n in (3, 2, 1, 0, 6)}
    for name in draw.sample(list(state), 2):
        methods[f"get_{name}"] = Function(lambda m, name=name: getattr(m, name), **state), [[]]
    return methods
