"""Small networks of common layers, drawn at random."""

import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from probes.case import Case, Parts, cases, layers

_WIDTH = 16
_ACTIVATIONS = (nn.ReLU, nn.ReLU6, nn.SiLU, nn.Hardswish, nn.GELU, nn.LeakyReLU, nn.Tanh, nn.ELU)


def _conv(size: int, **options: Any) -> nn.Module:
    return nn.Conv2d(_WIDTH, _WIDTH, size, padding=size // 2, **options)


def _of_images(chance: random.Random) -> nn.Module:
    activation = chance.choice(_ACTIVATIONS)
    blocks: list[Callable[[], nn.Module]] = [
        lambda: layers(_conv(3), nn.BatchNorm2d(_WIDTH), activation()),
        lambda: layers(_conv(3, groups=_WIDTH), activation(), _conv(1)),
        lambda: layers(_conv(3, stride=2), nn.GroupNorm(4, _WIDTH), activation()),
        lambda: layers(nn.ConvTranspose2d(_WIDTH, _WIDTH, 2, 2), nn.AvgPool2d(2, 2)),
        lambda: layers(
            nn.MaxPool2d(3, 2, 1),
            nn.Upsample(scale_factor=2, mode=chance.choice(["nearest", "bilinear"])),
        ),
        lambda: Parts(lambda m, x: x + m.inner(x), inner=layers(_conv(3), activation())),
        lambda: Parts(lambda m, x: x * m.gate(x.mean((2, 3), True)).sigmoid(), gate=_conv(1)),
        lambda: Parts(lambda m, x: torch.cat(m.inner(x).chunk(2, 1)[::-1], 1), inner=_conv(1)),
    ]
    return chance.choice(blocks)()


def _attend(m: Any, x: Any) -> Any:
    heads = [chunk.unflatten(-1, (2, -1)).transpose(1, 2) for chunk in m.project(x).chunk(3, -1)]
    return x + F.scaled_dot_product_attention(*heads, is_causal=m.is_causal).transpose(
        1, 2
    ).flatten(2)


def _of_sequences(chance: random.Random) -> nn.Module:
    activation, norm = chance.choice(_ACTIVATIONS), chance.choice((nn.LayerNorm, nn.RMSNorm))
    wide = partial(nn.Linear, _WIDTH, 3 * _WIDTH)
    blocks: list[Callable[[], nn.Module]] = [
        lambda: Parts(_attend, project=wide(), is_causal=chance.random() < 0.5),
        lambda: layers(norm(_WIDTH), wide(), activation(), nn.Linear(3 * _WIDTH, _WIDTH)),
        lambda: nn.TransformerEncoderLayer(_WIDTH, 2, 32, batch_first=True),
        lambda: Parts(lambda m, x: m.conv(x.mT).mT, conv=nn.Conv1d(_WIDTH, _WIDTH, 3, padding=1)),
        lambda: Parts(
            lambda m, x: (x @ m.key(x).mT).softmax(-1) @ x, key=nn.Linear(_WIDTH, _WIDTH)
        ),
    ]
    return chance.choice(blocks)()


def _network(seed: str) -> tuple[nn.Module, Any]:
    chance = random.Random(seed)
    if chance.random() < 0.4:
        body = [_of_sequences(chance) for _ in range(chance.randint(2, 3))]
        return layers(*body, nn.Linear(_WIDTH, 4)), torch.randn(1, 12, _WIDTH)
    body = [_of_images(chance) for _ in range(chance.randint(2, 4))]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(_WIDTH, 4)]
    return layers(nn.Conv2d(3, _WIDTH, 3, padding=1), *body, *head), torch.randn(1, 3, 32, 32)


def drawn(seed: int, count: int, targets: str) -> Iterator[Case]:
    names = (f"network {seed}.{number}" for number in range(count))
    return cases(targets, {name: partial(_network, name) for name in names})
