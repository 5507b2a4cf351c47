"""Each kind of failure is predicted, really happens, and ends when its advice is followed."""

import copy
import json
from typing import NamedTuple

import pytest
import torch
import torch.nn.functional as F
from executorch import exir
from torch import nn
from torch.export import Dim
from torchao import quantization

import releases
from deployments import predicted, really
from exports import NEG_INF, Function, dequantize, dynamic, noise, quantize, save, saved
from helpers import findings, in_subprocess, report
from probes.case import layers
from probes.xnnpack_cases import dynamic_int8
from toolchain import quantized, run

ROWS, IMAGE, LAST = noise(4, 8), noise(1, 4, 8, 8), torch.channels_last
INDEX, BATCH = torch.zeros(4, 2, dtype=torch.int32), dynamic({0: Dim("batch", max=8)})


class Failure(NamedTuple):
    rule: str
    advice: str  # some of its words
    broken: tuple  # a model and its samples
    fixed: tuple  # by that advice
    target: str = "portable"
    options: dict = {}


def conv(**options):
    return nn.Conv2d(4, 4, 3, **options)


def quantized_by(config):
    model = nn.Sequential(nn.Linear(64, 64))
    quantization.quantize_(model, config)
    return model, noise(2, 64)


def in_groups(dtype, size):
    group = quantization.PerGroup(size)
    return quantized_by(quantization.Int8DynamicActivationIntxWeightConfig(dtype, group))


def as_conv2d(m, x):
    depths = range(m.conv.weight.shape[2])
    return sum(F.conv2d(x[:, :, depth], m.conv.weight[:, :, depth]) for depth in depths)


def magnitude(x):
    return torch.view_as_real(torch.fft.rfft(x)).pow(2).sum(-1).sqrt()


def after_a_convolution(function):
    return Function(lambda m, x: function(m.conv(x)), conv=conv())


def masked_by_a_convolution(function):
    def attend(m, x):
        return F.scaled_dot_product_attention(x, x, x, function(m.conv(x)))

    return Function(attend, conv=conv(padding=1))


def pooled(x, padding):
    return F.avg_pool2d(x, 3, 1, padding, count_include_pad=False)


def stochastic_depth(m, x):
    return x * x.new_empty(4, 1).bernoulli_(0.9) if m.training else x.sin()


def remembering(has_gradients):
    def step(m, x):
        m.cache[:4] = m.key(x)
        return m.cache.sin()

    model = Function(step, key=nn.Linear(8, 8).requires_grad_(has_gradients))
    model.register_buffer("cache", torch.zeros(6, 8))
    return model


def either(first, second):
    def choose(m, x):
        return torch.cond(x.sum() > 0, lambda x: m.a(x), lambda x: m.b(x), (x,))

    return Function(choose, a=first, b=second)


def both(first, second):
    return Function(lambda m, x: torch.where(x.sum() > 0, m.a(x), m.b(x)), a=first, b=second)


def halved(x):
    return torch.while_loop(lambda y: y.abs().sum() > 1, lambda y: (y / 2,), (x,))[0]


LAYOUT, ARGUMENTS, KERNEL = "unsupported-layout", "refused-arguments", "missing-kernel"
BACKEND, SIZE = "backend-failure", "unsupported-dynamic-size"
FAILURES = {
    "transposed sample": Failure(
        LAYOUT, "x.contiguous()", (torch.sigmoid, ROWS.t()), (torch.sigmoid, ROWS.t().contiguous())
    ),
    "transposed sample, in silence": Failure(
        LAYOUT,
        "x.contiguous()",
        (torch.sigmoid, ROWS.t()),
        (torch.sigmoid, ROWS.t().contiguous()),
        "xnnpack",
    ),
    "expanded sample": Failure(
        LAYOUT, "x.contiguous()", (torch.sin, ROWS[:1].expand(3, 8)), (torch.sin, ROWS)
    ),
    "mixed layouts": Failure(
        LAYOUT,
        "every operand channels-last",
        (torch.add, IMAGE, IMAGE.to(memory_format=LAST)),
        (torch.add, IMAGE.to(memory_format=LAST), IMAGE.to(memory_format=LAST)),
    ),
    "channels-last weight": Failure(
        LAYOUT, "contiguous", (conv().to(memory_format=LAST), IMAGE), (conv(), IMAGE), "xnnpack"
    ),
    "negative pad": Failure(
        ARGUMENTS,
        "crop by slicing",
        (lambda x: F.pad(x, (-1, 1)), ROWS),
        (lambda x: F.pad(x[..., 1:], (0, 1)), ROWS),
        "xnnpack",
    ),
    "Conv3d": Failure(
        ARGUMENTS,
        "a sum of Conv2d",
        (nn.Conv3d(2, 2, 3), noise(1, 2, 3, 4, 4)),
        (Function(as_conv2d, conv=nn.Conv3d(2, 2, 3)), noise(1, 2, 3, 4, 4)),
    ),
    "int32 index": Failure(
        ARGUMENTS,
        "index.long()",
        (lambda x, i: x.gather(1, i), ROWS, INDEX),
        (lambda x, i: x.gather(1, i.long()), ROWS, INDEX),
    ),
    "mixed batch norm": Failure(
        ARGUMENTS,
        "model.half()",
        (nn.BatchNorm2d(4), IMAGE.half()),
        (nn.BatchNorm2d(4).half(), IMAGE.half()),
        "xnnpack",
    ),
    "complex": Failure(
        ARGUMENTS, "view_as_real", (lambda x: torch.fft.rfft(x).abs(), ROWS), (magnitude, ROWS)
    ),
    "no tensor": Failure(
        ARGUMENTS, "return a tensor", (lambda x: x.sum().item(), ROWS), (lambda x: x.sum(), ROWS)
    ),
    "state with gradients": Failure(
        ARGUMENTS, "requires_grad_(False)", (remembering(True), ROWS), (remembering(False), ROWS)
    ),
    "while_loop": Failure(ARGUMENTS, "unroll", (halved, ROWS), (lambda x: x / 2 / 2, ROWS)),
    "linears in cond": Failure(
        BACKEND,
        "torch.where",
        (either(nn.Linear(8, 8), nn.Linear(8, 8)), ROWS),
        (both(nn.Linear(8, 8), nn.Linear(8, 8)), ROWS),
        "xnnpack",
    ),
    "seventeen dimensions": Failure(
        ARGUMENTS, "merge", (torch.sin, noise(*[1] * 17)), (torch.sin, noise(*[1] * 16))
    ),
    "seven dimensions": Failure(
        BACKEND, "merge", (torch.relu, noise(*[2] * 7)), (torch.relu, noise(*[2] * 6)), "xnnpack"
    ),
    "sort": Failure(
        KERNEL, "topk", (lambda x: x.sort()[0], ROWS), (lambda x: x.topk(8)[0], ROWS), "xnnpack"
    ),
    "cumprod": Failure(
        KERNEL,
        "x.log().cumsum(dim).exp()",
        (lambda x: x.cumprod(1), ROWS.abs()),
        (lambda x: x.log().cumsum(1).exp(), ROWS.abs()),
    ),
    "shift": Failure(
        KERNEL,
        'rounding_mode="floor"',
        (lambda x: x >> 2, torch.arange(8)),
        (lambda x: torch.div(x, 2**2, rounding_mode="floor"), torch.arange(8)),
    ),
    "antialias": Failure(
        KERNEL,
        "antialias=False",
        (lambda x: F.interpolate(x, 4, mode="bicubic", antialias=True), IMAGE),
        (lambda x: F.interpolate(x, 4, mode="bicubic", antialias=False), IMAGE),
    ),
    "dynamic split": Failure(
        SIZE,
        "by slicing",
        (lambda x: torch.mul(*x.split(4, 1)), ROWS),
        (lambda x: x[:, :4] * x[:, 4:], ROWS),
        options=BATCH,
    ),
    "power of a size": Failure(
        SIZE,
        "multiply the size by itself",
        (lambda x: x * x.shape[0] ** 2, ROWS),
        (lambda x: x * (x.shape[0] * x.shape[0]), ROWS),
        options=BATCH,
    ),
    "batch norm in a Sequential": Failure(
        BACKEND,
        "an attribute of a module",
        (nn.Sequential(nn.BatchNorm2d(4)), IMAGE),
        (Function(lambda m, x: m.layers(x), layers=nn.Sequential(nn.BatchNorm2d(4))), IMAGE),
        "xnnpack",
    ),
    "max over the channels": Failure(
        BACKEND,
        "call amax",
        (lambda x: x.max(1, True)[0], IMAGE),
        (lambda x: x.amax(1, True), IMAGE),
        "xnnpack",
    ),
    "softmax after a convolution": Failure(
        BACKEND,
        "x.flatten(0, -2).softmax(-1).view_as(x)",
        (after_a_convolution(lambda x: x.permute(0, 2, 3, 1).softmax(-1)), IMAGE),
        (after_a_convolution(lambda x: x.flatten(0, -2).softmax(-1).view_as(x)), IMAGE),
        "xnnpack",
    ),
    "mask from a convolution": Failure(
        BACKEND,
        "three dimensions and back",
        (masked_by_a_convolution(lambda mask: mask), IMAGE),
        (masked_by_a_convolution(lambda mask: mask.flatten(0, 1).view_as(mask)), IMAGE),
        "xnnpack",
    ),
    "1-D convolution, twice": Failure(
        BACKEND,
        "copy.deepcopy",
        (Function(lambda m, x: m.a(m.a(x)), a=nn.Conv1d(8, 8, 3)), IMAGE[0]),
        (nn.Sequential(nn.Conv1d(8, 8, 3), nn.Conv1d(8, 8, 3)), IMAGE[0]),
        "xnnpack",
    ),
    "pad between integers and a pool": Failure(
        BACKEND,
        "padding=",
        (lambda x: pooled(F.pad(dequantize(quantize(x)), (1, 1, 1, 1)), 0), IMAGE),
        (lambda x: pooled(dequantize(quantize(x)), 1), IMAGE),
        "xnnpack",
    ),
    "pad of infinity": Failure(
        BACKEND,
        "torch.finfo(x.dtype).min",
        (lambda x: F.pad(x, (1, 1), value=NEG_INF), ROWS),
        (lambda x: F.pad(x, (1, 1), value=torch.finfo(x.dtype).min), ROWS),
        "xnnpack",
    ),
    "only the weight is quantized": Failure(
        BACKEND,
        "torch.int4, PerGroup(32)",
        quantized_by(quantization.IntxWeightOnlyConfig()),
        in_groups(torch.int4, 32),
        "xnnpack",
    ),
    "groups of 8-bit weights": Failure(
        BACKEND, "torch.int4", in_groups(torch.int8, 32), in_groups(torch.int4, 64), "xnnpack"
    ),
}


def saved_as_given(case, options):
    """`export` copies its samples, and a copy of an expanded tensor is not expanded."""
    model, *samples = case
    module = model if isinstance(model, nn.Module) else Function(model)
    return save(torch.export.export(module.eval(), tuple(samples), **options))


@pytest.mark.slow
@pytest.mark.parametrize("failure", FAILURES.values(), ids=list(FAILURES))
def test_a_failure_and_its_advice(failure):
    path = saved_as_given(failure.broken, failure.options)
    facts, errors = predicted(path, failure.target)
    assert facts == really(path, failure.target)
    assert {finding["rule"] for finding in errors} == {failure.rule}
    assert failure.advice in errors[0]["help"]
    assert errors[0]["recorded"] or isinstance(failure.broken[0], nn.Module)

    path = saved_as_given(failure.fixed, failure.options)
    facts, errors = predicted(path, failure.target)
    assert (facts.outcome, really(path, failure.target).outcome, errors) == ("runs", "runs", [])


def test_stochastic_depth_is_sent_to_eval():
    model = Function(stochastic_depth, unused=nn.Identity())
    _, (error,) = predicted(saved(model, ROWS, training=True), "portable")
    assert "model.eval()" in error["help"]
    assert really("model.pt2", "portable").outcome != "runs"
    assert predicted(saved(model, ROWS), "portable")[1] == []


def test_a_fault_that_a_later_release_fixed_is_an_error_only_before_it():
    path = saved(torch.relu, noise(*[2] * 7))
    (error,) = predicted(path, "xnnpack")[1]
    assert "in ExecuTorch 1.4 and no longer in 1.6" in error["message"]
    assert not [f for f in findings(path, "--target", "xnnpack") if f["severity"] == "error"]


def test_a_kernel_of_another_library_is_an_error_only_if_the_app_lacks_it():
    path = saved(magnitude, ROWS)
    assert predicted(path, "portable")[1] == []
    (error,) = predicted(path, "portable", "--kernel-libraries", "portable")[1]
    assert "optimized library, which kernel-libraries does not list" in error["message"]


def test_a_training_pte_is_no_error(project):
    from torch.export.experimental import _export_forward_backward

    def loss(m, x, wanted):
        return F.cross_entropy(m.head(m.conv(x).relu().flatten(1)), wanted)

    model = Function(loss, conv=conv(), head=nn.Linear(144, 3))
    samples = (IMAGE, torch.zeros(1, dtype=torch.int64))
    joint = _export_forward_backward(torch.export.export(model, samples, strict=True))
    executable = exir.to_edge(joint).to_executorch()
    assert run(executable, *samples)
    (project / "model.pte").write_bytes(executable.buffer)
    result = report("model.pte", "--executorch", "1.4")
    assert [finding for finding in result["findings"] if finding["severity"] == "error"] == []
    assert {forecast["outcome"] for forecast in result["models"][0]["forecasts"]} == {"runs"}


@pytest.mark.slow
def test_as_edge_takes_the_weights_of_torchao():
    assert report(saved_as_given(in_groups(torch.int4, 32), {}), "--as-edge")["errors"] == []


@pytest.mark.slow
@pytest.mark.parametrize("target", ["portable", "xnnpack"])
def test_what_the_newest_release_fixed_is_no_error_there(target):
    for name, failure in FAILURES.items():
        if failure.target == target:
            saved_as_given(failure.broken, failure.options).rename(f"{name}.pt2")
    installed = releases.environment_for(releases.NAMES[-1])

    def failing(*options):
        options += ("--target", target, "--output-format", "json")
        found = json.loads(in_subprocess(".", *options, env=installed).out)["findings"]
        return {finding["path"] for finding in found if finding["severity"] == "error"}

    assert failing() == failing("--lower") != set()


@pytest.mark.slow
def test_a_quantized_convolution_cannot_be_called_twice():
    layer = conv()
    for second, expected in ((layer, "fails to load"), (copy.deepcopy(layer), "runs")):
        model = Function(lambda m, x: m.b(m.a(x)), a=layer, b=second)
        path = save(quantized("xnnpack", model, IMAGE))
        assert predicted(path, "xnnpack")[0].outcome == really(path, "xnnpack").outcome == expected


@pytest.mark.slow
def test_a_1d_convolution_takes_one_dynamic_size():
    batch, length = Dim("batch", max=8), Dim("length", min=4, max=16)
    for sizes, outcome in (({0: batch, 2: length}, "fails to lower"), ({2: length}, "runs")):
        model = Function(lambda m, x: m.conv(x), conv=nn.Conv1d(8, 8, 3))
        path = saved(model, IMAGE[0], **dynamic(sizes))
        assert predicted(path, "xnnpack")[0].outcome == really(path, "xnnpack").outcome == outcome


@pytest.mark.parametrize(("strict", "outcome"), [(False, "fails to lower"), (True, "runs")])
def test_a_cache_that_is_reached_around_its_buffer_needs_a_strict_export(strict, outcome):
    class Cache:
        def __init__(self):
            self.keys = torch.zeros(4, 8)

    def step(m, x):
        return m.cache.keys.add_(x).sin()

    model = Function(step, cache=Cache())
    model.register_buffer("keys", model.cache.keys, persistent=False)
    path = saved_as_given((model, ROWS), {"strict": strict})
    facts, errors = predicted(path, "xnnpack")
    assert facts.outcome == really(path, "xnnpack").outcome == outcome
    assert ["strict=True" in error["help"] for error in errors] == [True] * (not strict)


@pytest.mark.parametrize(("is_run", "outcome"), [(False, "fails to lower"), (True, "runs")])
def test_dynamic_quantization_needs_one_call_of_the_prepared_model(is_run, outcome):
    path = save(
        torch.export.export(dynamic_int8(layers(nn.Linear(8, 4)), ROWS, is_run=is_run)[0], (ROWS,))
    )
    assert predicted(path, "xnnpack")[0].outcome == really(path, "xnnpack").outcome == outcome
