"""`recipe`: the forecast and `--lower` both lower as the user does."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from deployments import INSTALLED, predicted
from edgelint.pytorch.lower.backends import quantized
from exports import Function, export, noise, save, saved
from helpers import edgelint, report

IMAGE = noise(1, 4, 8, 8)


def facts(path, *options, target="xnnpack"):
    (found,) = report(path, "--target", target, *INSTALLED, *options)["models"][0]["forecasts"]
    return found


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["default", "backend", "llm"])
def test_the_forecast_is_what_lowering_gives(recipe):
    path = saved(lambda x: F.scaled_dot_product_attention(x, x, x), IMAGE)
    forecast, real = facts(path, "--recipe", recipe), facts(path, "--recipe", recipe, "--lower")
    assert (forecast["basis"], real["basis"]) == ("predicted", "lowered")
    for field in ("recipe", "outcome", "delegate_calls", "cpu_operators"):
        assert forecast[field] == real[field]
    assert ("aten::expand_copy" in real["cpu_operators"]) == (recipe != "backend")


@pytest.mark.slow
def test_an_error_that_the_backends_recipe_fixes_says_so(project):
    path = saved(lambda x: torch.var_mean(x, 1), IMAGE)
    (error,) = predicted(path, "xnnpack")[1]
    assert 'recipe = "backend"' in error["help"]
    assert facts(path, "--lower")["outcome"] == "fails to lower"
    (project / "edgelint.toml").write_text('recipe = "Backend"')
    assert facts(path)["outcome"] == facts(path, "--lower")["outcome"] == "runs"
    (error,) = predicted(saved(lambda x: x.cumprod(1), IMAGE), "xnnpack", "--recipe", "default")[1]
    assert "recipe" not in error["help"]


def test_an_unknown_recipe_is_refused():
    run = edgelint(saved(torch.sin, IMAGE), "--recipe", "lm")
    assert (run.code, "did you mean 'llm'?" in run.err) == (2, True)


@pytest.mark.slow
def test_cortex_m_gets_its_documented_configuration():
    image = IMAGE.to(memory_format=torch.channels_last)
    model = Function(lambda m, x: F.silu(m.conv(x)), conv=nn.Conv2d(4, 4, 1))
    path = save(quantized(export(model, image), "cortex-m", [image]))
    forecast, real = (facts(path, *flags, target="cortex-m") for flags in ([], ["--lower"]))
    assert (real["outcome"], real["cpu_operators"]) == ("lowers", forecast["cpu_operators"])


@pytest.mark.slow
def test_the_wheels_own_operators_are_known():
    from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401

    path = saved(lambda x: torch.ops.llama.custom_sdpa(x, x, x, 0, None, 0.0, True), IMAGE)
    forecast, real = facts(path), facts(path, "--lower")
    assert forecast["outcome"] == real["outcome"] == "runs"
    assert forecast["cpu_operators"] == real["cpu_operators"] == {"llama::custom_sdpa": 1}


def test_the_arena_budget_counts_the_scratch_of_ethos_u(project):
    from edgelint.pytorch.lower.backends import Lowering

    image = noise(1, 4, 32, 32)
    model = nn.Sequential(nn.Conv2d(4, 64, 3), nn.ReLU(), nn.Conv2d(64, 1, 3))
    lowering = Lowering("ethos-u55")
    manager = lowering.to_backend(quantized(export(model, image), "ethos-u55", [image]))
    (project / "model.pte").write_bytes(lowering.to_executorch(manager).buffer)
    found = facts("model.pte", target="ethos-u55")
    arena, scratch = found["arena_bytes"], found["delegate_scratch_bytes"]
    assert scratch >= 32 * 32 * 4
    for limit, is_over in ((arena + scratch, False), (arena + scratch - 1, True)):
        (project / "edgelint.toml").write_text(f"budgets = {{ arena-size = {limit} }}")
        assert ("over-budget" in edgelint("model.pte").out) == is_over
    assert "scratch" in edgelint("model.pte").out.splitlines()[0]
