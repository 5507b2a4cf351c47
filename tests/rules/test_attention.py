"""Attention in all its forms, rewritten before or after it is decomposed."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

from exports import FORMS, NEG_INF, Function, dynamic, noise, saved
from helpers import FIX, findings, report
from rounding_cases import left, rewritten, verdicts

attend = F.scaled_dot_product_attention
Q, K, V = noise(2, 4, 12, 8), noise(2, 4, 12, 8).flip(0), noise(2, 4, 12, 8).flip(1)
SOME = noise(2, 1, 12, 12) > 0
CLOSED = SOME.index_fill(2, torch.tensor([0, 5]), False)
LENGTH, BATCH, KEYS = Dim("length", min=2, max=64), Dim("batch", max=8), Dim("keys", max=64)
GROUPED = noise(2, 4, 48, 8), noise(2, 2, 48, 8), -noise(2, 2, 48, 8)
LONG, BIAS = GROUPED[0], noise(2, 1, 48, 48)


def additive(mask, low=NEG_INF):
    return torch.where(mask, noise(*mask.shape), low)


def shorter(*tensors):
    return [tensor[:, :, :5].contiguous() for tensor in tensors]


test_softmax_guard = verdicts(
    "softmax-guard",
    no_mask=rewritten(attend, Q, K, V, forms=FORMS),
    boolean=rewritten(attend, Q, K, V, SOME, also=[(Q, K, V, CLOSED)], forms=FORMS),
    additive=rewritten(
        attend, Q, K, V, additive(SOME), also=[(Q, K, V, additive(CLOSED))], forms=FORMS
    ),
    lowest_number=rewritten(attend, Q, K, V, additive(CLOSED, torch.finfo().min)),
    all_closed=rewritten(attend, Q, K, V, SOME[0, 0] & False),
    padding=rewritten(
        lambda q, k, v, m: attend(q, k, v, m.expand(2, 1, 12, 12)),
        Q,
        K,
        V,
        CLOSED[:, :, 4:6].amin(2, True),
    ),
    causal=rewritten(partial(attend, is_causal=True), Q, K, V, forms=FORMS),
    causal_with_more_keys=rewritten(partial(attend, is_causal=True), *shorter(Q), K, V),
    scale=rewritten(partial(attend, scale=0.3), Q, K, V, CLOSED),
    negative_scale=rewritten(partial(attend, scale=-1.0), Q, K, V, CLOSED),
    grouped=rewritten(
        partial(attend, enable_gqa=True), Q, K[:, :2].clone(), V[:, :2].clone(), CLOSED
    ),
    one_key_head=rewritten(attend, Q, K[:, :1].clone(), V[:, :1].clone()),
    other_value_depth=rewritten(attend, Q, K, V[..., :3].clone()),
    three_dimensions=rewritten(attend, Q[0], K[0], V[0], CLOSED[0]),
    half=rewritten(attend, Q.half(), K.half(), V.half(), CLOSED),
    viewed_after=rewritten(
        lambda x: attend(*[x.transpose(1, 2)] * 3).transpose(1, 2).view(2, 4, -1), Q
    ),
    dynamic_length=rewritten(
        partial(attend, is_causal=True),
        Q,
        K,
        V,
        also=[shorter(Q, K, V)],
        forms=FORMS,
        **dynamic(*[{2: LENGTH}] * 3),
    ),
    dynamic_mask=rewritten(
        attend,
        Q,
        K,
        V,
        CLOSED,
        also=[(*shorter(Q, K, V), CLOSED[:, :, :5, :5].contiguous())],
        forms=FORMS,
        **dynamic(*[{2: LENGTH}] * 3, {2: LENGTH, 3: LENGTH}),
    ),
    dynamic_batch=rewritten(
        attend,
        Q,
        K,
        V,
        CLOSED,
        also=[[tensor.repeat(2, 1, 1, 1) for tensor in (Q, K, V, CLOSED)]],
        **dynamic(*[{0: LENGTH}] * 4),
    ),
    grouped_with_two_dynamic_sizes=rewritten(
        partial(attend, enable_gqa=True, is_causal=True),
        *GROUPED,
        also=[[tensor.repeat(2, 1, 1, 1) for tensor in shorter(*GROUPED)]],
        forms=FORMS,
        **dynamic(*[{0: BATCH, 2: LENGTH}] * 3),
    ),
    no_keys=rewritten(
        attend,
        LONG,
        LONG.flip(0),
        LONG.flip(1),
        BIAS,
        also=[(LONG, LONG[:, :, :0], LONG[:, :, :0], BIAS[..., :0])],
        **dynamic({0: BATCH}, *[{0: BATCH, 2: KEYS}] * 2, {0: BATCH, 3: KEYS}),
    ),
    mask_from_a_product=rewritten(
        lambda q, e: attend(q, q, q, e @ e.T < 3),
        Q,
        torch.zeros(12, 4).long(),
        also=[(Q, torch.ones(12, 4).long())],
    ),
    mask_that_is_a_product=rewritten(
        lambda q, e: attend(q, q, q, e.log() @ e.T.exp()),
        Q,
        torch.ones(12, 4),
        also=[(Q, torch.zeros(12, 4))],
    ),
    mask_written_between=rewritten(
        lambda q, m: attend(q, q, q, m) + attend(q, q, q, m.logical_not_()), Q, CLOSED
    ),
    float64=left(attend, Q.double(), K.double(), V.double()),
)


def decode(repeat, attention):
    def step(m, q, new):
        m.keys.index_copy_(2, torch.tensor([3]), new)
        m.values.index_copy_(2, torch.tensor([3]), -new)
        return attention(q, repeat(m.keys), repeat(m.values))

    model = Function(step, keys=noise(1, 2, 64, 16), values=noise(1, 2, 64, 16).flip(2))
    return model, noise(1, 6, 1, 16), noise(1, 2, 1, 16)


def interleaved(x):
    return x.repeat_interleave(3, dim=1)


def expanded(x):
    return x[:, :, None].expand(1, 2, 3, 64, 16).reshape(1, 6, 64, 16)


def by_hand(q, k, v):
    return (q @ k.transpose(2, 3) / 4).softmax(-1) @ v


test_repeated_heads = verdicts(
    "repeated-heads",
    interleaved=rewritten(*decode(interleaved, attend), forms=FORMS),
    expanded=rewritten(*decode(expanded, attend), forms=FORMS),
    by_hand=rewritten(*decode(interleaved, by_hand), forms=FORMS),
    in_another_order=left(*decode(lambda x: x.repeat(1, 3, 1, 1), attend)),
)


@pytest.mark.parametrize("target", ["generic", "coreml", "qnn", "vulkan", "ethos-u"])
def test_a_target_that_may_have_its_own_attention_keeps_it(target):
    result = report(saved(attend, Q, K, V), *FIX, "--unsafe-fixes", "--target", target)
    assert not result["models"][0]["fixed"]


def test_with_no_target_the_costliest_finding_is_the_warning_and_a_free_cast_is_not():
    def attend(x):
        return F.scaled_dot_product_attention(x.float(), x, x, x[..., :1] > 0)

    found = findings(saved(attend, noise(1, 8, 128, 32)))
    assert (found[0]["rule"], found[0]["severity"]) == ("softmax-guard", "warning")
    assert "--target xnnpack" in found[0]["help"]
    assert {finding["severity"] for finding in found if finding["rule"] == "noop-cast"} == {"note"}
    assert {finding["severity"] for finding in findings(saved(attend, noise(1, 1, 4, 4)))} == {
        "note"
    }
