"""XNNPACK's softmax after a channels-last tensor: where it is wrong, and where it is right."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from deployments import predicted, really
from exports import Function, dequantize, noise, quantize, saved
from helpers import FIX, report

X = noise(1, 4, 6, 8)
CONV, NORM, PRELU = nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4), nn.PReLU(4)


def through_every_operator(m, x):
    y = F.hardtanh(F.relu6(F.leaky_relu(F.gelu(F.silu(m.conv(x))))) - x, -3, 3).clone()
    y = torch.minimum(torch.maximum(F.dropout(y, training=False), x), x.abs()).clamp(-2, 2)
    y = (y.neg().abs().tanh().sigmoid().exp() * x + x).relu() / x.exp()
    return F.pad(torch.cat([dequantize(quantize(y)), x], 1)[:, 1:], (1, 1)).permute(0, 1, 3, 2)


WRONG = {
    "elementwise": through_every_operator,
    "batch norm": lambda m, x: m.norm(x),
    "prelu": lambda m, x: m.prelu(x),
    "max-pool": lambda m, x: F.max_pool2d(x, 2, 2),
    "average pool": lambda m, x: F.avg_pool2d(x, 2, 2, count_include_pad=False),
    "mean": lambda m, x: x.mean((2, 3), keepdim=True),
    "resizing": lambda m, x: F.interpolate(x, (12, 16), mode="bilinear"),
}
RIGHT = {
    "a number": lambda m, x: m.conv(x) * 0.5,
    "fewer dimensions": lambda m, x: m.conv(x) + x[0],
    "a view": lambda m, x: m.conv(x).view(2, 2, 6, 8),
    "the CPU between": lambda m, x: m.conv(x).erf(),
    "a pool on the CPU": lambda m, x: F.avg_pool2d(x, 3, 1, 1),
    "no convolution": lambda m, x: x.relu(),
}


def before_a_softmax(function):
    model = Function(lambda m, x: function(m, x).softmax(-1), conv=CONV, norm=NORM, prelu=PRELU)
    return saved(model, X)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*WRONG, *RIGHT])
def test_the_error_is_given_where_the_results_are_wrong(name):
    path = before_a_softmax((WRONG | RIGHT)[name])
    outcome = "wrong results" if name in WRONG else "runs"
    assert really(path, "xnnpack").outcome == predicted(path, "xnnpack")[0].outcome == outcome


def side_branch(m, x):
    y = m.conv(x)
    return y.softmax(-1), m.conv(torch.ops.aten.alias(y))


def filter_twice(m, x):
    return F.conv1d(F.conv1d(x[0], m.w.clone()), m.w)


@pytest.mark.parametrize("function", [side_branch, filter_twice])
def test_a_safe_fix_leaves_what_keeps_a_fault_away(function):
    path = saved(Function(function, conv=CONV, w=nn.Parameter(noise(6, 6, 1))), X)
    assert not report(path, *FIX)["models"][0]["fixed"]
    assert report(path, *FIX, "--target", "portable")["models"][0]["fixed"]
