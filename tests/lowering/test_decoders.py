"""A decoder's cache: the finding, its fix on the real runtime, and the times that are compared."""

import shutil
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401
from torch import nn

from deployments import INSTALLED, predicted, really
from edgelint_passes.editing import fused_attention
from exports import Function, load, save
from helpers import FIX, edgelint, findings, report
from pte_files import results
from toolchain import lower

CONTEXT, HEADS, DEPTH = 160, 2, 16
XNNPACK = ("--target", "xnnpack", *INSTALLED)


def causal(places, positions):
    return places <= positions[:, None]


def windowed(places, positions):
    return causal(places, positions) & (places > positions[:, None] - 8)


def decoder(
    mask=causal, dim=2, length=1, is_dynamic=False, also=lambda m: 0, path="model.pt2", scale=None
):
    def step(m, tokens, positions):
        x = m.table(tokens)
        query, key, value = (
            projection(x).unflatten(-1, (-1, DEPTH)) for projection in (m.q, m.k, m.v)
        )
        if dim == 2:
            caches = [m.keys.index_copy_(2, positions, key.transpose(1, 2)), m.values]
            m.values[:, :, positions] = value.transpose(1, 2)
        else:
            pairs = ((m.keys, key), (m.values, value))
            caches = [old.index_copy_(1, positions, new).transpose(1, 2) for old, new in pairs]
        repeated = (cache.repeat_interleave(2, 1) for cache in caches)
        sees = mask(torch.arange(CONTEXT), positions)
        found = F.scaled_dot_product_attention(query.transpose(1, 2), *repeated, sees, scale=scale)
        return found.transpose(1, 2).flatten(2) + also(m)

    torch.manual_seed(0)
    shape = (1, HEADS, CONTEXT, DEPTH) if dim == 2 else (1, CONTEXT, HEADS, DEPTH)
    parts = {name: nn.Linear(32, HEADS * DEPTH * (1 + (name == "q"))) for name in "qkv"}
    model = Function(
        step,
        table=nn.Embedding(50, 32),
        keys=torch.zeros(shape),
        values=torch.zeros(shape),
        **parts,
    )
    size = torch.export.Dim("tokens", max=64)
    shapes = {"inputs": ({1: size}, {0: size})} if is_dynamic else None
    samples = (torch.full((1, length), 49), torch.arange(length))
    return save(
        torch.export.export(model.requires_grad_(False), samples, dynamic_shapes=shapes), path
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "is_causal"),
    [
        ({}, True),
        ({"length": 4, "is_dynamic": True}, True),
        ({"dim": 1, "length": 4}, True),
        ({"mask": windowed}, False),
    ],
    ids=["one token", "dynamic", "tokens before heads", "sliding window"],
)
def test_the_cache_is_written_in_place_to_the_end_of_the_context(options, is_causal):
    path = decoder(**options)
    (model,) = report(path, "--fix", "--unsafe-fixes", "--verify", *XNNPACK)["models"]
    detail = model["verification"]["detail"]
    assert (model["fixed"].get("kv-cache"), model["remarks"][1:]) == (1, [])
    assert "to the end of the context" in detail and "agrees with PyTorch" in detail
    (call,) = load(path).graph.find_nodes(
        op="call_function", target=torch.ops.llama.sdpa_with_kv_cache.default
    )
    assert call.args[9] == is_causal
    forecast, truth = predicted(path, "xnnpack")[0], really(path, "xnnpack")
    assert (forecast.outcome, truth.outcome) == ("runs", "runs")
    assert not {"aten::index_put", "aten::copy_"} & {*truth.cpu_operators, *forecast.cpu_operators}
    assert not [finding for finding in findings(path, *XNNPACK) if "sdpa" in finding["message"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "is_fused"),
    [
        ({}, True),
        ({"mask": windowed}, True),
        ({"length": 4}, True),
        ({"length": 4, "mask": lambda places, positions: places[None] <= positions[0]}, True),
        ({"length": 4, "scale": -0.3}, False),
        ({"scale": 0.0}, False),
    ],
    ids=["one token", "window", "four tokens", "one mask row", "negative scale", "scale of 0"],
)
def test_on_the_runtime_the_fix_changes_no_answer_at_any_position(options, is_fused):
    length, path = options.get("length", 1), decoder(**options)
    original = load(path)
    fixed = report(path, *FIX, "--unsafe-fixes", *XNNPACK)["models"][0]["fixed"]
    assert ("kv-cache" in fixed) == is_fused
    starts = (0, length, -length, 2 * length, CONTEXT - 2 * length)
    calls = [
        ("forward", [torch.arange(length)[None] + turn, torch.arange(length) + start])
        for turn, start in enumerate(starts)
    ]
    answers = []
    for program in (original, load(path)):
        Path("model.pte").write_bytes(lower(program, "xnnpack").to_executorch().buffer)
        answers.append(results("model.pte", calls))
    torch.testing.assert_close(*answers, rtol=1e-4, atol=1e-4, equal_nan=True)


@pytest.mark.slow
def test_verification_sees_a_mask_that_was_taken_for_causal(monkeypatch):
    path = decoder(windowed)
    before = path.read_bytes()
    monkeypatch.setattr(fused_attention, "_is_causal", lambda *_: True)
    run = edgelint(path, "--fix", "--unsafe-fixes", *XNNPACK)
    assert ("differed in call 9 of decoding" in run.err, path.read_bytes()) == (True, before)


@pytest.mark.parametrize(
    ("model", "options"),
    [({"also": lambda m: m.keys.sum()}, ()), ({}, ("--kernel-libraries", "optimized"))],
    ids=["another reader", "not linked"],
)
def test_without_the_fix_the_advice_names_the_option_of_lowering(model, options):
    found = findings(decoder(**model), "--select", "kv-cache", *XNNPACK, *options)
    assert found and all(not n["fix"] and "run_reinplace_pass=True" in n["help"] for n in found)


def test_rounding_fixes_alone_still_rewrite_the_attention():
    fixed = report(decoder(), *FIX, "--rounding-fixes", *XNNPACK)["models"][0]["fixed"]
    assert ("softmax-guard" in fixed, "kv-cache" in fixed) == (True, False)


@pytest.mark.slow
def test_a_pte_has_the_finding_until_it_is_lowered_from_the_fixed_file(project):
    path = decoder()
    for name in ("stock.pte", "fixed.pte"):
        (project / name).write_bytes(lower(load(path), "xnnpack").to_executorch().buffer)
        report(path, *FIX, "--unsafe-fixes", *XNNPACK)
    assert "whole cache" in findings("stock.pte", "--select", "kv-cache")[0]["message"]
    assert not [
        n for n in findings("fixed.pte") if n["rule"] == "kv-cache" or n["severity"] != "note"
    ]


def test_times_are_compared_only_at_one_size():
    one = decoder(path="one.pt2")
    many = decoder(length=48, is_dynamic=True, path="many.pt2")
    assert "Shares of time are for a prefill of 48 tokens" in edgelint(many, *XNNPACK).out
    old, new = (report(file, *XNNPACK)["models"][0]["forecasts"][0] for file in (many, one))
    step = next(timing["milliseconds"] for timing in old["timings"] if timing["shape"] == [1, 1])
    assert old["milliseconds"] > 1.5 * step == pytest.approx(1.5 * new["milliseconds"], rel=0.3)
    assert "prefill" not in edgelint("diff", many, one, *XNNPACK).out
    fixed = shutil.copyfile(many, "fixed.pt2")
    edgelint(fixed, *FIX, "--unsafe-fixes", *XNNPACK)
    said = edgelint("diff", many, fixed, *XNNPACK).out
    assert "as fast for a step and " in said and "for a prefill of 64 tokens" in said
    other = decoder(length=8, path="eight.pt2")
    assert "not compared" in edgelint("diff", other, one, *XNNPACK).out


def test_the_wheels_own_kernels_are_no_finding_once_they_are_wrapped():
    def step(m, tokens, positions):
        start, x = positions[0].item(), m.table(tokens).view(1, 1, HEADS, DEPTH)
        torch._check(start >= 0)
        torch._check(start < CONTEXT - 1)
        torch.ops.llama.update_cache(m.key(x), m.keys, start)
        return m.key(torch.ops.llama.custom_sdpa(x, m.keys, m.keys, start, None, 0.0, True))

    layers = {"table": nn.Embedding(50, HEADS * DEPTH), "key": nn.Linear(DEPTH, DEPTH)}
    model = Function(step, keys=torch.zeros(1, CONTEXT, HEADS, DEPTH), **layers)
    samples = (torch.ones(1, 1).long(), torch.arange(1))
    program = torch.export.export(model.requires_grad_(False), samples).run_decompositions({})
    result = report(save(program), *XNNPACK)
    (forecast,) = result["models"][0]["forecasts"]
    assert (forecast["outcome"], forecast["cpu_operators"]["llama::update_cache"]) == ("runs", 1)
    assert not [n for n in result["findings"] if n["severity"] != "note" or "cache" in n["message"]]
