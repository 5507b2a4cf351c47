"""The targets that lower here and do not run. Each condition is lowered on both of its sides."""

import re
from importlib import resources

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from deployments import predicted, really
from edgelint.pytorch.lower.backends import quantized
from edgelint_passes.targets.vulkan.backend import WITHOUT_INTEGER_SHADERS
from exports import NEG_INF, Function, dynamic, export, noise, save, saved
from helpers import edgelint, slow

IMAGE, ROWS = noise(1, 4, 8, 8), noise(4, 8)
INDEX = torch.zeros(4, 2, dtype=torch.int64)


def attention(x):
    return F.scaled_dot_product_attention(x, x, x)


def convolutions(step):
    layers = {name: nn.Conv2d(4, 4, 1) for name in ("first", "last")}
    return Function(lambda m, x: m.last(step(m.first(x))), **layers)


# What fails to lower, and its nearest neighbour that does not.
CONDITIONS = {
    "vulkan: attention": [(attention, IMAGE), (lambda x: (x @ x.mT).softmax(-1) @ x, IMAGE)],
    "vulkan: infinity": [(lambda x, n=n: x.clamp(n, 1.0), ROWS) for n in (NEG_INF, -1e30)],
    "coreml: channels-last": [
        (lambda x, to=to: x.sin().clone(memory_format=to), IMAGE)
        for to in (torch.channels_last, torch.contiguous_format)
    ],
    "coreml: transposed sample": [(torch.sigmoid, ROWS.t()), (torch.sigmoid, ROWS)],
    "coreml: input dtype": [(torch.abs, ROWS.to(torch.uint8)), (torch.abs, ROWS.int())],
    "coreml: rank": [(torch.sigmoid, noise(*[2] * rank)) for rank in (6, 5)],
    "coreml: topk": [(lambda x, s=s: x.topk(2, sorted=s).values, ROWS) for s in (False, True)],
    "coreml: pad": [(lambda x, n=n: F.pad(x, (n, 1)), ROWS) for n in (-1, 1)],
    "vgf: pad": [(lambda x, n=n: F.pad(x, (n, 1)), ROWS) for n in (-1, 1)],
    "vgf: integer relu": [(torch.relu, ROWS.int()), (torch.relu, ROWS)],
    "vgf: weight": [(F.conv2d, IMAGE, noise(2, 4, 3, 3)), (nn.Conv2d(4, 2, 3), IMAGE)],
    "coreml: gather": [(lambda x, i: x.gather(1, i), ROWS, INDEX[:n].clone()) for n in (2, 4)],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CONDITIONS)
def test_a_condition(name):
    target = name.partition(":")[0]
    for (model, *inputs), outcome in zip(
        CONDITIONS[name], ("fails to lower", "lowers"), strict=True
    ):
        path = saved(model, *inputs)
        forecast, errors = predicted(path, target)
        assert really(path, target).outcome == forecast.outcome == outcome
        assert bool(errors) == (outcome != "lowers")


@pytest.mark.slow
@pytest.mark.parametrize(
    "target",
    [
        "vulkan",
        "coreml+xnnpack",
        "vgf",
        "ethos-u55",
        *slow("coreml", "vulkan+xnnpack", "ethos-u85"),
    ],
)
def test_the_delegate_calls_around_a_rare_operator(target):
    program = export(convolutions(lambda x: x.sigmoid().atan2(x).relu()), IMAGE)
    path = save(quantized(program, target, [IMAGE]) if "ethos" in target else program)
    truth = really(path, target)
    assert (truth.outcome, predicted(path, target)[0][:2]) == ("lowers", truth[:2])


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        lambda: saved(lambda x: x.sin().transpose(1, 2).contiguous().view(1, -1).sin(), IMAGE),
        lambda: saved(nn.Linear(ROWS.shape[1], 2).bfloat16(), ROWS.bfloat16()),
        lambda: saved(torch.sigmoid, noise(*[2] * 7)),
        lambda: saved(torch.sigmoid, ROWS, **dynamic({0: torch.export.Dim("rows", max=9)})),
    ],
    ids=["copies", "bfloat16", "rank", "dynamic"],
)
def test_what_arms_partitioner_takes(model):
    path = model()
    assert predicted(path, "vgf")[0][:2] == really(path, "vgf")[:2]


@pytest.mark.slow
def test_cortex_m_has_no_half_precision():
    rows = ROWS.half()
    path = save(quantized(export(nn.Linear(rows.shape[1], 2).half(), rows), "cortex-m", [rows]))
    assert (
        predicted(path, "cortex-m")[0] == really(path, "cortex-m") == ("fails to lower", None, None)
    )


@pytest.mark.slow
def test_where_the_dialect_goes_unchecked_an_operator_without_a_kernel_fails_later():
    path = saved(convolutions(torch.lgamma), IMAGE)
    assert "aten::lgamma" in really(path, "vgf").cpu_operators
    assert predicted(path, "vgf")[0].outcome == "fails to load"
    assert predicted(path, "vulkan")[0].outcome == "fails to lower"


def test_cortex_m_has_kernels_and_no_delegate():
    image = IMAGE.to(memory_format=torch.channels_last)
    path = save(quantized(export(convolutions(torch.relu), image), "cortex-m", [image]))
    forecast, real = predicted(path, "cortex-m")[0], really(path, "cortex-m")
    assert forecast[:2] == real[:2] == ("lowers", 0)
    name = "cortex_m::quantized_conv2d"
    assert forecast.cpu_operators[name] == real.cpu_operators[name] == 2


@pytest.mark.slow
def test_lowering_says_that_nothing_was_run():
    run = edgelint(saved(convolutions(torch.relu), IMAGE), "--lower", "--target", "vulkan")
    assert (run.code, "nothing was run" in run.out) == (0, True)


@pytest.mark.parametrize("shader", WITHOUT_INTEGER_SHADERS.values())
def test_vulkans_own_list_has_no_integer_shader(shader):
    listed = resources.files("executorch.backends.vulkan") / f"runtime/graph/ops/glsl/{shader}.yaml"
    assert set(re.findall(r"VALUE: (\w+)", listed.read_text())) == {"half", "float"}
