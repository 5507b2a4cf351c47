"""Models that between them use nearly every kind of node that XNNPACK has."""

import torch
import torch.nn.functional as F
from torch import nn

from exports import Function, noise

IMAGE, ROWS = noise(2, 4, 6, 8), noise(3, 4, 8)


def of_rows(m, x):
    y, positive = m.linear(x), x.abs() + x.sigmoid()
    floats = (x.floor(), x.ceil(), -x, x**2, x.tanh(), x.exp(), x.sin(), x.cos(), F.gelu(x))
    activations = (F.hardswish(x), F.leaky_relu(x, 0.3), x.clamp(-0.5, 0.25))
    pairs = (x / positive, x * y, x - y, x.minimum(y), x.maximum(y), (x + y).relu())
    cats = (torch.cat([x, y, positive, -x, -y][:count], 1) for count in (2, 3, 4, 5))
    moved = (x[:, 1:3], x.reshape(12, 8).softmax(-1), torch.bmm(x, y.transpose(1, 2)))
    roots = (positive.sqrt(), positive.rsqrt(), positive.log())
    return (*floats, *activations, *pairs, *cats, *moved, *roots, F.pad(y, (1, 2, 0, 1), value=3))


def of_images(m, x):
    y = m.conv(x)
    layers = (m.depthwise(y).relu(), m.grouped(y), m.transposed(y), m.prelu(y))
    pools = (
        F.max_pool2d(y, (3, 2), (2, 1), (1, 0)),
        F.avg_pool2d(y, (2, 2), (2, 2), count_include_pad=False),
        y.mean((2, 3), True),
    )
    resized = (F.interpolate(y, (9, 5), mode="bilinear", align_corners=n) for n in (True, False))
    moved = (torch.cat([y, -y], 1), y[:, :, 1:4], F.pad(y, (1, 0, 2, 3)), y * m.gain)
    return (*layers, *pools, *resized, *moved, y.permute(0, 3, 1, 2), y.flatten(1))


def images():
    model = Function(
        of_images,
        conv=nn.Conv2d(4, 6, (3, 1), padding=(1, 0)),
        depthwise=nn.Conv2d(6, 6, 3, groups=6, dilation=(1, 2)),
        grouped=nn.Conv2d(6, 4, 3, stride=(2, 1), groups=2),
        transposed=nn.ConvTranspose2d(6, 3, (2, 3), stride=2),
        prelu=nn.PReLU(6),
    )
    model.gain = nn.Parameter(noise(1, 6, 1, 1))
    return model


def network():
    layers = (nn.Conv2d(4, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3, groups=8, padding=1), nn.ReLU6())
    return nn.Sequential(*layers, nn.MaxPool2d(2, 2), nn.Flatten(), nn.Linear(48, 5))
