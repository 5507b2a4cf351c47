"""The fix of each failing model keeps the promise of its grade, on values chosen to break it."""

import math
import random

import pytest
import torch
from torch.utils import _pytree as pytree

from deployments import INSTALLED
from exports import fresh, load
from failing_models import FAILING_MODELS, ONLY_LOWERED
from helpers import FIX, findings, report
from probes.case import Case, Parts
from probes.export import save

CASES, GRADES, TRIALS = FAILING_MODELS | ONLY_LOWERED, ["safe", "rounding", "unsafe"], 24
# These are quantized or exported when they are built, and take no other surroundings.
FINISHED = ("8-bit", "int8")


def hostile(sample, draw, is_finite):
    """Few distinct values, so that there are ties."""
    if sample.is_floating_point():
        limits = torch.finfo(sample.dtype)
        pool = [0.0, -0.0, 0.0, -0.0, 1.0, -1.0, 0.1, 0.1 + 2e-9, 20.0, -3.5]
        huge = limits.max**0.4
        pool += [huge, -huge, 1 / huge] if is_finite else [limits.max, limits.min, limits.tiny / 2]
        pool += [] if is_finite else [math.inf, -math.inf, math.nan]
    else:
        limits = torch.iinfo(sample.dtype)
        pool = [0, 1, -1, 2, -3, 7, limits.max, limits.min, limits.max - 1]
    few = draw.sample(pool, draw.randint(2, 5))
    elements = torch.tensor(draw.choices(few, k=sample.numel()), dtype=sample.dtype)
    found = torch.empty_like(sample).copy_(elements.view(sample.shape))
    return found.requires_grad_(sample.requires_grad)


def surrounded(build, how):
    """The model with its results divided into 1, or with gradients for its inputs."""
    model, *inputs = build()
    if how == "gradients":
        copies = [x.clone().requires_grad_(x.is_floating_point()) for x in inputs]
        for copy, x in zip(copies, inputs, strict=True):
            vars(copy).update(vars(x))  # which has its dynamic dimensions
        return model, *copies
    if how == "plain":
        return model, *inputs

    def inverted(m, *given):
        return [1 / y if y.is_floating_point() else y for y in pytree.tree_leaves(m.inner(*given))]

    return Parts(inverted, inner=model), *inputs


def seen(module, inputs, with_gradients):
    given, buffers = fresh(inputs), [(buffer, buffer.clone()) for buffer in module.buffers()]
    with torch.set_grad_enabled(with_gradients):
        results = pytree.tree_leaves(module(*given))
    leaves = [x for x in (*given, *module.parameters()) if x.requires_grad]
    losses = [y.flatten() @ torch.arange(y.numel()).to(y) for y in results if y.requires_grad]
    gradients = torch.autograd.grad(sum(losses), leaves, allow_unused=True) if losses else []
    for buffer, before in buffers:
        buffer.detach().copy_(before)
    return [y.detach() for y in results], [
        gradient for gradient in gradients if gradient is not None
    ]


def assert_within_rounding(found, expected):
    for after, before in zip(found, expected, strict=True):
        assert (after.dtype, after.shape) == (before.dtype, before.shape)
        if before.isfinite().all():
            share = 1e-2 if before.dtype is torch.float16 else 1e-4
            room = share * max(float(before.abs().max()), 1e-2)
            torch.testing.assert_close(after, before, rtol=share, atol=room)


def variants():
    for name, case in CASES.items():
        yield name, "plain"
        if case.grade == "safe" and not any(word in name for word in FINISHED):
            yield pytest.param(name, "inverted", marks=pytest.mark.slow)
            yield pytest.param(name, "gradients", marks=pytest.mark.slow)


@pytest.mark.parametrize(("name", "how"), list(variants()))
def test_a_fix_keeps_the_promise_of_its_grade(name, how, project):
    case, path = CASES[name], project / "model.pt2"
    save(Case(name, lambda: surrounded(case.build, how), (case.target,)), path)
    options = ("--target", case.target, *INSTALLED, "--select", "deploy")
    offers = [finding["fix"] for finding in findings(path, *options) if finding["fix"]]
    grade = max((offer.get("changes") or offer["safety"] for offer in offers), key=GRADES.index)
    original = load(path)
    assert report(path, *FIX, "--unsafe-fixes", *options)["models"][0]["fixed"]
    modules, samples = (original.module(), load(path).module()), original.example_inputs[0]
    draw = random.Random(name)
    for _ in range(TRIALS):
        # Whole numbers after the first input are indices.
        inputs = [
            hostile(x, draw, grade != "safe") if x.is_floating_point() or not place else x
            for place, x in enumerate(samples)
        ]
        (expected, old), (found, new) = (seen(m, inputs, grade == "safe") for m in modules)
        if grade == "safe":
            exactly = {"rtol": 0, "atol": 0, "equal_nan": True, "check_stride": True}
            torch.testing.assert_close(found, expected, **exactly)
            torch.testing.assert_close(new, old, equal_nan=True)
        elif name == "attention" and inputs[0].abs().max() > 100:
            assert found[0].isfinite().all(), "the last bit of such a score decides a whole softmax"
        elif grade == "rounding" and how != "inverted":
            assert_within_rounding(found, expected)
        else:
            assert [(y.dtype, y.shape) for y in found] == [(y.dtype, y.shape) for y in expected]
