"""Proves profiles.py: a warning costs a kernel or a split, and a note costs neither."""

import pytest
import torch
import torch.nn.functional as F

from edgelint_passes.findings import Severity
from edgelint_passes.profiles import COSTS, TARGETS
from exporting import Function, dequantize, export, noise, quantize
from toolchain import lowered_cost, quantized

IMAGE, aten = noise(1, 4, 8, 8), torch.ops.aten


def attention(x):
    return F.scaled_dot_product_attention(x, x, x)


# Each is the wasteful step, and the same step without the waste.
PAIRS = {
    "noop-cast": (lambda x: x.to(torch.float32), lambda x: x),
    "cast-chain": (
        lambda x: (x > 0).to(torch.int8).short().int().float(),
        lambda x: (x > 0).to(torch.int8).float(),
    ),
    "int64-cast": (lambda x: ((x > 0).long() > 0).float(), lambda x: ((x > 0).int() > 0).float()),
    "noop-clone": (torch.clone, lambda x: x),
    "noop-clone:integer": (lambda x: (x > 0).clone().float(), lambda x: (x > 0).float()),
    "noop-alias": (aten.alias, lambda x: x),
    "noop-alias:dropout": (lambda x: F.dropout(x, 0.5, False), lambda x: x),
    "noop-shape:expand": (lambda x: x.expand(x.shape), lambda x: x),
    "noop-shape:repeat": (lambda x: x.repeat(1, 1, 1, 1), lambda x: x),
    "noop-shape:slice": (lambda x: aten.slice(x, 1, 0, 4), lambda x: x),
    "noop-shape:view": (lambda x: x.view(x.shape), lambda x: x),
    "leftover-assert": (lambda x: aten._assert_tensor_metadata(x, dtype=x.dtype) or x, lambda x: x),
    "unfused-pad-maxpool": (
        lambda x: F.max_pool2d(F.pad(x.relu(), [1] * 4), 3, 1),
        lambda x: F.max_pool2d(x.relu(), 3, 1, 1),
    ),
    "view-chain": (lambda x: x.view(4, 64).view(1, 4, 4, 16), lambda x: x.view(1, 4, 4, 16)),
    "permute-chain": (
        lambda x: x.permute(0, 2, 3, 1).permute(0, 3, 2, 1),
        lambda x: x.permute(0, 1, 3, 2),
    ),
    "identity-arithmetic": (lambda x: x * 1.0, lambda x: x),
    "identity-arithmetic:scalar": (lambda x: aten.mul.Scalar(x, 1.0), lambda x: x),
    "scalar-multiply": (lambda x: aten.mul.Scalar(x, 0.5), lambda x: x * 0.5),
    "inner-unsqueeze": (
        lambda x: x.unsqueeze(1).sigmoid().view(x.shape),
        lambda x: x.view(1, 1, 4, 8, 8).sigmoid().view(x.shape),
    ),
    "repeated-computation": (lambda x: x.erf() + x.erf(), lambda x: (y := x.erf()) + y),
    "qdq-round-trip": (
        lambda x: dequantize(quantize(dequantize(quantize(x)))),
        lambda x: dequantize(quantize(x)),
    ),
}
# Proven by tests of their own, or stating no cost of lowering.
ELSEWHERE = {"matmul-qdq-layout", "float-io", "softmax-guard", "constant-computation"}
MEASURED = [name for name, target in TARGETS.items() if target.is_measured]


def program_with(step, target):
    torch.manual_seed(0)
    layers = {name: torch.nn.Conv2d(4, 4, 1) for name in ("first", "last")}
    model = Function(lambda m, x: m.last(step(m.first(x))), **layers)
    return quantized(target, model, IMAGE) if target == "ethos-u" else export(model, IMAGE)


@pytest.mark.parametrize(
    ("key", "target"),
    [(key, target) for key in PAIRS for target in MEASURED if target in COSTS[key]],
)
def test_a_severity_is_what_real_lowering_shows(key, target):
    wasteful, lean = (lowered_cost(program_with(step, target), target) for step in PAIRS[key])
    print(">>>", key, target, tuple(wasteful), tuple(lean), COSTS[key][target].severity.label)
    costs_more = sum(wasteful) > sum(lean)
    assert costs_more == (COSTS[key][target].severity is Severity.WARNING)
