"""Each condition in targets/xnnpack, from both sides, against the real partitioner."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

from deployments import predicted, really
from edgelint.pytorch import lint
from exports import Function, dynamic, export, noise, saved
from helpers import findings, only, report
from toolchain import lower, quantized

pytestmark = pytest.mark.slow

X, Y, LAST = noise(2, 4, 8, 8), noise(2, 4, 8, 8).flip(0), torch.channels_last
ONES, BATCH = torch.ones(4), dynamic({0: Dim("batch", max=8)}, {0: Dim("batch", max=8)})
XNNPACK = ("--target", "xnnpack")

# What is refused, what is taken, and the options of their export.
CONDITIONS = {
    "alpha": (lambda m, x, y: x.add(y, alpha=2), lambda m, x, y: x + y),
    "average": (
        lambda m, x, y: F.avg_pool2d(x, 2, 2),
        lambda m, x, y: F.avg_pool2d(x, 2, 2, count_include_pad=False),
    ),
    "average with ceil_mode": (
        lambda m, x, y: F.avg_pool2d(x, 3, 2, ceil_mode=True, count_include_pad=False),
        lambda m, x, y: F.avg_pool2d(x, 3, 2, count_include_pad=False),
    ),
    "batch norm": (
        lambda m, x, y: F.batch_norm(x, y[0, :, 0, 0], m.ones, m.ones, m.ones),
        lambda m, x, y: m.norm(x),
    ),
    "cat": (lambda m, x, y: torch.cat([x, x]), lambda m, x, y: torch.cat([x, y])),
    "max": (lambda m, x, y: tuple(x.max(2, True)), lambda m, x, y: x.max(2, True)[0]),
    "mean": (lambda m, x, y: x.mean(-1, True), lambda m, x, y: x.mean((2, 3), True)),
    "power": (lambda m, x, y: x**3, lambda m, x, y: x**2),
    "prelu": (lambda m, x, y: F.prelu(x, y[0, :, 0, 0]), lambda m, x, y: F.prelu(x, m.ones)),
    "slice": (lambda m, x, y: x[:, ::2], lambda m, x, y: x[:, 2:]),
    "softmax": (lambda m, x, y: x.softmax(1), lambda m, x, y: x.softmax(-1)),
    "unsqueeze": (lambda m, x, y: x.unsqueeze(1), lambda m, x, y: x.unsqueeze(-1)),
    "dynamic view": (
        lambda m, x, y: x.view(x.shape[0], 256).sin(),
        lambda m, x, y: x.view(-1, 256).sin(),
        BATCH,
    ),
    "dynamic resize": (
        lambda m, x, y: F.interpolate(x, 16, mode="bilinear"),
        lambda m, x, y: x.sin(),
        BATCH,
    ),
}


@pytest.mark.parametrize("condition", CONDITIONS.values(), ids=list(CONDITIONS))
def test_a_condition_from_both_sides(condition):
    on_the_cpu = []
    for function in condition[:2]:
        model = Function(function, ones=ONES, norm=nn.BatchNorm2d(4))
        path = saved(model, X, Y, **(condition[2] if condition[2:] else {}))
        facts = really(path, "xnnpack")
        assert predicted(path, "xnnpack") == (facts, [])
        on_the_cpu.append(bool(facts.cpu_operators))
    assert on_the_cpu == [True, False]


def normalized():
    return nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 4, 3))


def denormalized():
    return nn.utils.parametrize.remove_parametrizations(normalized(), "weight")


def packed(m, x):
    return m.attention(x[0], x[1], x[1], need_weights=False)[0]


def apart(m, x):
    return F.scaled_dot_product_attention(m.query(x[0]), m.key(x[1]), m.key(x[1]))


def tied(head):
    return Function(lambda m, x: head(x, m.table.weight), table=nn.Embedding(16, 8))


def masked(m, x):
    return F.conv2d(x, m.conv.weight * m.mask)


# Words of the reason and of the advice, the model, and the model after that advice.
FALLBACKS = {
    "weight norm": ("by weight_norm", "remove_parametrizations", normalized(), denormalized()),
    "mask": (
        "computed by mul",
        "keep the result as a parameter",
        Function(masked, conv=nn.Conv2d(4, 4, 3), mask=torch.ones(3, 3).tril()),
        nn.Conv2d(4, 4, 3),
    ),
    "packed attention": (
        "computed by chunk",
        "an nn.Linear of its own",
        Function(packed, attention=nn.MultiheadAttention(8, 2)),
        Function(apart, query=nn.Linear(8, 8), key=nn.Linear(8, 8)),
    ),
    "tied head": (
        "computed by t",
        "F.linear(x, weight)",
        tied(lambda x, w: x @ w.t()),
        tied(F.linear),
    ),
    "two inputs": (
        "computed",
        "torch.bmm",
        lambda x: x[0, 0] @ x[1, 0],
        lambda x: torch.bmm(x[0, :1], x[1, :1]),
    ),
    "bfloat16": ("it is bfloat16", ".float()", nn.Linear(8, 8).bfloat16(), nn.Linear(8, 8)),
    "float64": ("it is float64", ".half()", nn.Linear(8, 8).double(), nn.Linear(8, 8).half()),
}
HEAVY = {"aten::convolution", "aten::addmm", "aten::mm", "aten::bmm"}


def sample_for(model):
    return X.to(model.weight.dtype) if isinstance(model, nn.Linear) else X


@pytest.mark.parametrize("fallback", FALLBACKS.values(), ids=list(FALLBACKS))
def test_heavy_work_on_the_cpu_is_explained_before_and_after_lowering(fallback, project):
    reason, advice, slow, fast = fallback
    program = export(slow, sample_for(slow))
    torch.export.save(program, "slow.pt2")
    first, *_ = findings("slow.pt2", *XNNPACK, "--select", "cpu-fallback")
    assert (first["severity"], reason in first["message"]) == ("warning", True)

    (project / "slow.pte").write_bytes(lower(program, "xnnpack").to_executorch().buffer)
    result = report("slow.pte", *XNNPACK)
    assert HEAVY & set(result["models"][0]["forecasts"][0]["cpu_operators"])
    (found, *_) = (finding for finding in result["findings"] if finding["rule"] == "cpu-fallback")
    assert f"in forward: {'it is' if 'it is' in reason else 'its weight is'}" in found["message"]
    assert "not-delegated" not in {finding["rule"] for finding in result["findings"]}

    assert advice in lint(program, "xnnpack", select=["cpu-fallback"])[0].help
    path = saved(fast, sample_for(fast))
    assert not findings(path, *XNNPACK, "--select", "cpu-fallback")
    assert not HEAVY & set(really(path, "xnnpack").cpu_operators)


def test_in_a_pte_the_guard_is_named_and_not_its_pieces(project):
    model = Function(apart, query=nn.Linear(8, 8), key=nn.Linear(8, 8))
    executable = lower(quantized("xnnpack", model, X), "xnnpack").to_executorch()
    (project / "model.pte").write_bytes(executable.buffer)
    assert "forward guards the softmax" in only("softmax-guard", "model.pte")["message"]
    splits = " ".join(
        finding["message"] for finding in findings("model.pte", "--select", "delegate-split")
    )
    assert not {"eq", "any", "where"} & set(splits.split())


@pytest.mark.parametrize("form", ["core", "edge"])
@pytest.mark.usefixtures("shared_worker")
def test_a_decomposed_linear_is_taken_only_from_an_nn_linear(form):
    for call in (lambda m, x: m.fc(x), lambda m, x: F.linear(x, m.fc.weight, m.fc.bias)):
        path = saved(Function(call, fc=nn.Linear(8, 8)), X, form=form)
        assert predicted(path, "xnnpack") == (really(path, "xnnpack"), [])
    assert report(path, *XNNPACK, "--fix", "--rounding-fixes")["models"][0]["fixed"]
    assert really(path, "xnnpack") == ("runs", 1, {})
