"""A piece of a model for each fix. It takes and returns images of 8 channels.

tests/lowering/test_surroundings.py puts each into several surroundings.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.parametrizations import weight_norm

from exports import NEG_INF, Function, dequantize, noise, quantize

torch.manual_seed(0)
attend = F.scaled_dot_product_attention


class Rewrite(NamedTuple):
    rule: str
    piece: nn.Module
    form: str = "aten"
    target: str = "xnnpack"  # another one's fixes are run on the portable kernels
    is_pointwise: bool = False  # then each element is held to its own magnitude
    is_fixed: bool = True  # false for a near miss, which no fix may get wrong
    hides_nan: bool = False
    is_transposed: bool = False  # its sample
    overflows_at: float = math.inf  # the scale of inputs from which the original's sums overflow


def of(rule, function, state=None, **options):
    return Rewrite(rule, Function(function, **state or {}), **options)


def pointwise(rule, function, **options):
    return of(rule, function, is_pointwise=True, **options)


def along_rows(layer, x):
    return layer(x.flatten(2)).view_as(x)


def quantized_product(x):
    rounded = dequantize(quantize(x))
    return dequantize(quantize(rounded @ dequantize(quantize(x.mT.contiguous())), 0.2), 0.2)


def round_trip(x):
    return dequantize(quantize(dequantize(quantize(x))))


def tanh_gelu(x):
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def doubled(x):
    rows, columns = ((torch.arange(2 * side) * 0.5).long() for side in x.shape[2:])
    return x[:, :, rows[:, None], columns]


def reflected(x):
    last = x.shape[3] - 1
    return x[..., last - (last - torch.arange(-2, last + 2).abs()).abs()]


def grouped(x):
    heads = x[:, :2].repeat_interleave(4, 1)
    return attend(x, heads, heads)


FILTER, TABLE = nn.Parameter(noise(8, 8, 1) / 3), nn.Parameter(noise(16, 16) / 4)
REWRITES = {
    "masked_table": of(
        "slow-operator",
        lambda m, x: torch.where(m.mask, m.table(x[:, 0].gt(0).long()).permute(0, 3, 1, 2), -9.0),
        {"table": nn.Embedding(2, 8), "mask": torch.arange(16) % 3 > 0},
    ),
    "cast": pointwise("noop-cast", lambda x: (-x).to(torch.float32).abs()),
    "casts": pointwise("cast-chain", lambda x: (-x).double().float().abs()),
    "int64": of("int64-cast", lambda x: ((x > 0).long() + 1).float(), target="qnn"),
    "clone": pointwise("noop-clone", lambda x: (-x).clone().abs()),
    "cloned_bias": of(
        "noop-clone",
        lambda m, x: F.conv1d(x.flatten(2), m.w, m.b.clone()).view_as(x),
        {"w": FILTER, "b": nn.Parameter(noise(8))},
    ),
    "alias": pointwise("noop-alias", lambda x: torch.ops.aten.alias(-x).abs()),
    "view": pointwise("noop-shape", lambda x: (-x).view(x.shape).abs()),
    "expand": pointwise("noop-shape", lambda x: (-x).expand(x.shape).abs()),
    "assert": pointwise("leftover-assert", lambda x: x.half().float()),
    "times_one": pointwise("identity-arithmetic", lambda x: (-x * 1).abs()),
    "views": pointwise("view-chain", lambda x: (-x).flatten(2).view(x.shape).abs()),
    "permutes": pointwise("permute-chain", lambda x: -x.transpose(2, 3).permute(0, 1, 3, 2)),
    "unsqueeze": of(
        "inner-unsqueeze", lambda x: (-x).unsqueeze(1).abs().view(x.shape), form="edge"
    ),
    "scalar": pointwise("scalar-multiply", lambda x: torch.ops.aten.mul.Scalar(-x, 3), form="edge"),
    "twice": pointwise("repeated-computation", lambda x: x.erf() * x.erf(), form="edge"),
    "pad_then_pool": of(
        "unfused-pad-maxpool", lambda x: F.max_pool2d(F.pad(x, (1, 1, 1, 1), value=NEG_INF), 3, 1)
    ),
    "padded_pool": of("padded-maxpool", lambda x: F.max_pool2d(x, 3, 1, 1), target="qnn"),
    "pool_without_stride": of("unsupported-maxpool", lambda x: F.max_pool2d(x, 2)),
    "round_trip": of("qdq-round-trip", round_trip),
    "float_io": of("float-io", lambda x: dequantize(quantize(dequantize(quantize(x)).abs()))),
    "quantized_product": of("matmul-qdq-layout", quantized_product, form="core", target="ethos-u"),
    "transposed_sample": of("unsupported-layout", lambda x: x.neg(), is_transposed=True),
    "softmax_of_a_pool": of("backend-failure", lambda x: F.max_pool2d(x, 3, 1, 1).softmax(-1)),
    "negative_pad": pointwise("refused-arguments", lambda x: F.pad(x, (-1, 1))),
    "sort": of("missing-kernel", lambda x: x.sort(1).values),
    "global_pool": of("missing-keepdim", lambda x: x * x.mean((2, 3))[..., None, None]),
    "constant": of(
        "constant-computation",
        lambda m, x: x * (m.table.erf() @ m.table).cumsum(0)[3],
        {"table": TABLE},
    ),
    "weight_norm": of("cpu-fallback", lambda m, x: m.a(x), {"a": weight_norm(nn.Conv2d(8, 8, 1))}),
    "weight_norm_1d": of(
        "cpu-fallback", lambda m, x: along_rows(m.a, x), {"a": weight_norm(nn.Conv1d(8, 8, 1))}
    ),
    "filter_twice": of(
        "cpu-fallback",
        lambda m, x: F.conv1d(F.conv1d(x.flatten(2), w := m.w.tanh()), w).view_as(x),
        {"w": FILTER},
    ),
    "tied_head": of("cpu-fallback", lambda m, x: x @ m.table.t(), {"table": TABLE}),
    "computed_weight": of("cpu-fallback", lambda x: F.linear(x, x[0, 0, :1].expand(16, 16).tanh())),
    "erf_gelu": of("handwritten-gelu", lambda x: x * 0.5 * (1 + torch.erf(x / math.sqrt(2)))),
    "tanh_gelu": of("handwritten-gelu", tanh_gelu),
    "attention": of("softmax-guard", lambda x: attend(x, x, x)),
    "causal_attention": of("softmax-guard", lambda x: attend(x, x, x, is_causal=True)),
    "boolean_mask": of("softmax-guard", lambda x: attend(x, x, x, x[:, :1, :, :1] > 0)),
    "additive_mask": of("softmax-guard", lambda x: attend(x, x, x, x[..., :1])),
    "decomposed_attention": of(
        "softmax-guard", lambda x: attend(x, x, x, x[:, :1, :, :1] > 0), form="edge"
    ),
    "grouped_attention": of("repeated-heads", grouped),
    **{f"power_{n}": pointwise("slow-operator", lambda x, n=n: x**n) for n in (2.0, 3, 4, -1, -2)},
    "root": pointwise("slow-operator", lambda x: x**-0.5, is_fixed=False),
    "reciprocal": pointwise("slow-operator", torch.reciprocal),
    "softplus": pointwise("slow-operator", F.softplus),
    "mish": pointwise("slow-operator", F.mish),
    "channel_softmax": of("slow-operator", lambda x: x.softmax(1)),
    "average_pool": of("slow-operator", lambda x: F.avg_pool2d(x, 3, 1, 1)),
    "adaptive_pool": of("slow-operator", lambda x: F.adaptive_avg_pool2d(x, 4)),
    "nearest": of("slow-operator", lambda x: F.interpolate(x, scale_factor=4)),
    "nearest_by_index": of("slow-operator", doubled),
    "reflection": of("slow-operator", lambda x: F.pad(x, (2, 1, 1, 2), "reflect")),
    "reflection_by_index": of("slow-operator", reflected),
    "instance_norm": of("slow-operator", F.instance_norm, overflows_at=1e19),
    "batched_product": of("slow-operator", lambda x: x @ x.mT @ x),
    "masked_nan": pointwise(
        "slow-operator",
        lambda x: x.masked_fill(x.isnan().any(-1, keepdim=True), 0.0),
        is_fixed=False,
        hides_nan=True,
    ),
}
