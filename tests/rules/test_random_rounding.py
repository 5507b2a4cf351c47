"""Rounding fixes of random programs, with masks, infinities and dynamic sizes."""

import random

import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

from exports import NEG_INF, Function, dynamic, export
from helpers import seeds
from rounding_cases import fixed_by_rounding

FORMS = ("aten", "aten", "core", "aten", "edge")


def _mask(draw):
    """Of a boolean [batch, length, length]."""
    shaped = draw.choice(
        [
            lambda m: m[:, None],
            lambda m: m[0],
            lambda m: m[:, None, :1],
            lambda m: m[:, None].tril(),
        ]
    )
    low = draw.choice([None, None, NEG_INF, NEG_INF, -1e9])
    return lambda m: shaped(m) if low is None else torch.where(shaped(m), 0.0, low)


def _attention(draw):
    mask, scale = draw.choice([None, _mask(draw), _mask(draw)]), draw.choice([None, None, 1.0, 0.2])
    is_causal, grouping = (
        not mask and draw.random() < 0.5,
        draw.choice(["none", "flag", "repeated"]),
    )

    def step(state, x, m):
        key = x.flip(-1) if grouping == "none" else x[:, :2]
        key = key.repeat_interleave(2, 1) if grouping == "repeated" else key
        options = {"is_causal": is_causal, "scale": scale, "enable_gqa": grouping == "flag"}
        return F.scaled_dot_product_attention(x, key, key.cos(), mask and mask(m), **options)

    return step


def _by_hand(draw):
    fill, dim = draw.choice([NEG_INF, -1e4, 0.0]), draw.choice([-1, -1, -2])
    return lambda state, x, m: (
        (x @ x.mT / 4).masked_fill(~m[:, None], fill).softmax(dim).nan_to_num() @ x
    )


def _one_of(*steps):
    return lambda draw: draw.choice(steps)


KINDS = [
    *[_attention] * 3,
    _by_hand,
    _one_of(
        lambda state, x, m: x.tanh() ** 3,
        lambda state, x, m: (x * x + 1) ** -0.5,
        lambda state, x, m: F.mish(x) - F.softplus(x),
        lambda state, x, m: x * 0.5 * (1 + torch.erf(x * 0.5**0.5)),
        lambda state, x, m: 0.5 * x * (1 + torch.tanh(0.8 * (x + 0.04 * x**3))),
        lambda state, x, m: torch.where(m[:, None, :, :1], x.sqrt(), 0.0).nan_to_num(1),
    ),
    _one_of(
        lambda state, x, m: x @ state.weight.t(),
        lambda state, x, m: F.linear(x, state.weight.tril() / state.weight.norm(), state.weight[0]),
        lambda state, x, m: F.linear(x, state.written.mul_(-1) * 0.5),
        lambda state, x, m: x + state.weight.cumsum(0)[3] * torch.arange(8) / 8,
    ),
    _one_of(
        lambda state, x, m: x.transpose(1, 2).contiguous().transpose(1, 2),
        lambda state, x, m: x.clone().mul_(-1),
        lambda state, x, m: x * m.logical_not_()[:, None, :, :1],
    ),
]


def random_program(seed):
    draw, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    steps = [draw.choice(KINDS)(draw) for _ in range(draw.randint(2, 4))]

    def forward(state, x, m):
        for step in steps:
            x = step(state, x, m)
        return x

    def inputs(length, share):
        x = torch.randn(2, 4, length, 8, generator=generator)
        return x, torch.rand(2, length, length, generator=generator) < share

    weight, written = torch.randn(2, 8, 8, generator=generator) / 3
    module = Function(forward, weight=torch.nn.Parameter(weight.clone()), written=written.clone())
    trials, options = [inputs(12, 0.7), inputs(12, 0.1), inputs(12, 0)], {}
    if seed % 2:
        length = Dim.AUTO(min=2, max=32)
        trials, options = [*trials, inputs(5, 0.3)], dynamic({2: length}, {1: length, 2: length})
    return export(module, *trials[0], form=FORMS[seed % len(FORMS)], **options), trials


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(20, share=0.2))
def test_a_rounding_fix_changes_only_the_last_bits(seed):
    program, trials = random_program(seed)
    fixed = fixed_by_rounding(program, *trials)
    assert "softmax-guard" in fixed or "scaled_dot_product" not in str(program.graph)
