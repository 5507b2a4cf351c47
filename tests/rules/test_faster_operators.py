"""Operators and weights that keep work off the delegate."""

import math

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrizations, prune

from exports import FORMS, Function, noise
from rounding_cases import left, rewritten, verdicts

torch.manual_seed(0)
X, IMAGE = noise(4, 32, 64) * 3, noise(1, 4, 24, 24)
# On a small tensor, ten delegated operators take longer than one kernel.
PHOTO, SOUND = noise(1, 16, 64, 64), noise(2, 32, 1000) * 3
EXTREME = torch.tensor([0, -0.0, 1e-30, -1e-12, 30, -30, 100, -100, 1e10, -1e10] * 820)[
    : X.numel()
].view_as(X)
MASK, MAPS = noise(1, 1, 64) > 0, noise(1, 32, 24, 24)


def everywhere(function, **options):
    return rewritten(function, X, also=[(EXTREME,)], **options)


def masked_lookup(mask):
    def forward(m, x):
        return torch.where(mask(m, x), m.table((x[..., 0] > 0).long()), -9.0)

    return Function(forward, table=nn.Embedding(2, 64), mask=MASK)


def standardized(m, x):
    weight = F.batch_norm(m.weight.view(1, 6, -1), None, None, training=True, momentum=0.0)
    return F.conv2d(x, weight.view_as(m.weight))


def halves():
    return (torch.arange(48.0) * 0.5).long()


test_slow_operator = verdicts(
    "slow-operator",
    **{f"power_{n}": everywhere(lambda x, n=n: x**n) for n in (2.0, 3, 4, -1, -2)},
    cube_decomposed=everywhere(lambda x: x**3, forms=FORMS),
    other_power=left(lambda x: x**2.5, X),
    integers=left(lambda x: x**3, X.long()),
    reciprocal=everywhere(torch.reciprocal),
    softplus=everywhere(F.softplus),
    early_threshold=left(lambda x: F.softplus(x, threshold=1), X),
    mish=everywhere(F.mish),
    masked_nan=left(lambda x, m: torch.where(m, x, 0.0), X.masked_fill(~MASK, math.nan), MASK),
    logarithm_of_softplus=rewritten(lambda x: F.softplus(x).log(), X, also=[(X - 60,)]),
    inner_softmax=rewritten(lambda x: x.softmax(1), X, forms=FORMS),
    pool=rewritten(lambda x: F.avg_pool2d(x, 2), IMAGE, forms=FORMS),
    padded_pool=rewritten(lambda x: F.avg_pool2d(x, 3, (2, 1), (1, 0)), IMAGE),
    adaptive_pool=rewritten(lambda x: F.adaptive_avg_pool2d(x, (6, 4)), IMAGE),
    uneven_pool=left(lambda x: F.adaptive_avg_pool2d(x, 7), IMAGE),
    overlapping_pool=left(lambda x: F.adaptive_avg_pool2d(x, 11), noise(1, 4, 23, 23)),
    masked_lookup=rewritten(masked_lookup(lambda m, x: m.mask), X),
    mask_from_floats=left(masked_lookup(lambda m, x: x[:1, :1] > 0), X),
    batched_matmul=rewritten(lambda x: x @ x.mT, IMAGE),
    nearest=rewritten(lambda x: F.interpolate(x, scale_factor=(2, 3)), MAPS, forms=FORMS),
    nearest_to_a_size=rewritten(lambda x: F.interpolate(x, (48, 72)), MAPS),
    nearest_by_a_fraction=left(lambda x: F.interpolate(x, scale_factor=1.5), MAPS),
    nearest_as_an_index=rewritten(lambda x: x[:, :, halves()[:, None], halves()], IMAGE),
    other_pixels=left(lambda x: x[:, :, halves()[:, None], 23 - halves()], IMAGE),
    reflection=rewritten(lambda x: F.pad(x, (1, 2, 3, 0), "reflect"), IMAGE, forms=FORMS),
    replication=rewritten(lambda x: F.pad(x, (0, 2, 1, 1), "replicate"), IMAGE),
    wide_reflection=left(lambda x: F.pad(x, (9, 9, 9, 9), "reflect"), IMAGE),
    instance_norm=rewritten(
        lambda x: F.instance_norm(x.abs(), None, None, x[0, :, 0, 0], x[0, :, 0, 1]).neg(),
        PHOTO,
        forms=FORMS,
    ),
    instance_norm_of_rows=rewritten(F.instance_norm, SOUND, also=[(SOUND + 30,)]),
    standardized_weight=rewritten(
        Function(standardized, weight=nn.Parameter(noise(6, 4, 3, 3))), IMAGE, forms=FORMS
    ),
    running_statistics=left(nn.InstanceNorm2d(4, track_running_stats=True).eval(), IMAGE),
)

test_handwritten_gelu = verdicts(
    "handwritten-gelu",
    gpt2=everywhere(
        lambda x: (
            0.5 * x * (1.0 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x.pow(3.0))))
        ),
        forms=FORMS,
    ),
    factored=everywhere(lambda x: x * 0.5 * (1 + (0.79788456 * x * (1 + 0.044715 * x * x)).tanh())),
    erf=everywhere(lambda x: x * 0.5 * (1.0 + torch.erf(x / math.sqrt(2.0))), forms=FORMS),
    erf_in_another_order=everywhere(lambda x: (torch.erf(x * 0.5**0.5) + 1) * x / 2),
    other_slope=left(lambda x: x * 0.5 * (1.0 + torch.erf(x / 1.5)), X),
    other_gate=left(lambda x: x.sin() * 0.5 * (1.0 + torch.erf(x / math.sqrt(2.0))), X),
    written_between=left(lambda x: (1.0 + torch.erf(x / math.sqrt(2.0))) * x.mul_(0.5) * 0.5, X),
)


def pruned(layer):
    prune.random_unstructured(layer, "weight", 0.5)
    layer.weight = layer.weight.detach()
    return layer


def with_weight(function, **more):
    return Function(function, weight=nn.Parameter(noise(48, 64)), **more)


test_cpu_fallback = verdicts(
    "cpu-fallback",
    weight_norm=rewritten(parametrizations.weight_norm(nn.Conv2d(4, 8, 3)), IMAGE, forms=FORMS),
    weight_norm_by_tap=rewritten(parametrizations.weight_norm(nn.Conv1d(32, 8, 3), dim=2), X),
    spectral_norm=rewritten(parametrizations.spectral_norm(nn.Conv2d(4, 8, 3)), IMAGE),
    pruned=rewritten(pruned(nn.Linear(64, 32)), X),
    masked=rewritten(
        with_weight(lambda m, x: F.linear(x, m.weight * m.mask), mask=noise(48, 64) > 0),
        X,
        forms=FORMS,
    ),
    low_rank=rewritten(
        with_weight(lambda m, x: F.linear(x, m.weight + m.b @ m.a), a=noise(2, 64), b=noise(48, 2)),
        X,
    ),
    packed_projections=rewritten(
        Function(lambda m, x, y: m.layer(x, y, y)[0], layer=nn.MultiheadAttention(64, 4)),
        X,
        -X,
        forms=FORMS,
    ),
    tied_head=rewritten(with_weight(lambda m, x: x @ m.weight.t()), X, forms=FORMS),
    tied_head_by_attribute=rewritten(with_weight(lambda m, x: x @ m.weight.T), X),
    weight_is_an_input=rewritten(F.linear, X, noise(48, 64), noise(48)),
    unpacked_from_int8=left(
        Function(
            lambda m, x: F.linear(x, m.codes.float() * 0.1), codes=noise(48, 64).to(torch.int8)
        ),
        X,
    ),
    written_buffer=left(
        Function(lambda m, x: F.conv2d(x, m.kernel.add_(1) * 2), kernel=noise(2, 4, 3, 3)), IMAGE
    ),
)
