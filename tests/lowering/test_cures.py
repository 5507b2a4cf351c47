"""Each model fails, and after the fix it really deploys and computes the same."""

import math
from typing import NamedTuple

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchao import quantization

from deploying import INSTALLED, predicted, really
from edgelint.pytorch.lower.backends import quantized
from edgelint_passes.cures.catalogue import MODULES
from edgelint_passes.lowering.kernel_faults import FAULTS
from edgelint_passes.lowering.runtime import Runtime
from edgelint_passes.targets.catalogue import BACKENDS
from exporting import Function, export, load, noise, save
from helpers import FIX, findings, report, slow
from probing.case import Case, Parts, after_conv, conv, dynamic, layers
from probing.exporting import save as save_case
from probing.xnnpack_cases import by_torchao, dynamic_int8, in_groups, int8, pool, rounded

ROWS, IMAGE, LAST = noise(4, 8), noise(1, 4, 8, 8), torch.channels_last
WHOLE, INDEX = torch.arange(-8, 8).view(4, 4), torch.zeros(4, 2, dtype=torch.int32)
fft, pairs = torch.fft, torch.view_as_real


class Cure(NamedTuple):
    grade: str
    build: object  # gives a model and its inputs
    target: str = "portable"


def of(grade, function, *inputs, target="portable"):
    return Cure(grade, lambda: (function, *(each.clone() for each in inputs)), target)


def remembering(m, x):
    m.cache[:4] = m.key(x)
    return m.cache.sin()


def either(m, x):
    return torch.cond(x.sum() > 0, lambda x: m.a(x), lambda x: m.b(x), (x,))


def resized(mode, **options):
    return lambda x: F.interpolate(x, mode=mode, **options)


def power_spectrum(x):
    return torch.stft(x, 16, 4, window=torch.hann_window(16), return_complex=True).abs() ** 2


CURES = {
    "negative pad": of("safe", lambda x: F.pad(x, (-1, 2, 1, -2), value=3), ROWS),
    "pad of infinity": of(
        "safe", lambda x: F.pad(x, (1, 0, 0, 2), value=-math.inf), ROWS, target="xnnpack"
    ),
    "cast without blocking": of("safe", lambda x: x.to(torch.int32, non_blocking=True), ROWS),
    "cumsum of a scalar": of("safe", lambda x: x.sum().cumsum(0), ROWS),
    "narrow_copy": of("safe", lambda x: x.narrow_copy(-1, -3, 2), ROWS),
    "int32 index": of("safe", lambda x, i: x.gather(1, i), ROWS, INDEX),
    "max of the channels": of("safe", lambda x: x.max(1).values, IMAGE, target="xnnpack"),
    "prelu of rows": Cure("safe", lambda: (nn.PReLU(8), ROWS), "xnnpack"),
    "pool by one number": of("safe", lambda x: F.avg_pool2d(x, [2]), IMAGE, target="xnnpack"),
    "pool without a batch": of("safe", lambda x: F.max_pool2d(x, 2, 2), IMAGE[0], target="xnnpack"),
    "conv3d": Cure(
        "rounding",
        lambda: (nn.Conv3d(4, 2, (2, 3, 1), (2, 1, 1), 1, (2, 1, 1), 2), noise(2, 4, 5, 4, 4)),
    ),
    "addmm with alpha": Cure(
        "rounding",
        lambda: (
            Parts(lambda m, x: torch.addmm(m.a.bias, x, m.a.weight, alpha=2), a=nn.Linear(8, 8)),
            ROWS,
        ),
        "xnnpack",
    ),
    "dynamic split": Cure(
        "safe", lambda: (lambda x: torch.mul(*x.split(4, 1)), dynamic(noise(4, 8), 0))
    ),
    "dynamic size cubed": Cure(
        "safe", lambda: (lambda x: x * x.shape[0] ** 3, dynamic(noise(4, 8), 0))
    ),
    "shifts": of("safe", lambda x: (x >> 2) + (x << 3), WHOLE),
    "sort": of("safe", lambda x: x.sort(0, descending=True).values, ROWS),
    "argsort": of("unsafe", lambda x: x.argsort(), ROWS),
    "cumprod": of("rounding", lambda x: x.cumprod(1), noise(4, 7)),
    "std_mean": of("rounding", lambda x: torch.std_mean(x, 1, correction=0), ROWS),
    "bucketize": of(
        "safe", lambda x, b: torch.bucketize(x, b, right=True), ROWS.round(), torch.arange(-1.0, 2)
    ),
    "masked_select": of("safe", lambda x: x.masked_select(x[:1] > 0), ROWS),
    "log_softmax in float64": of("rounding", lambda x: x.log_softmax(0), ROWS.double()),
    "antialiased resize": of("unsafe", resized("bicubic", size=(3, 11), antialias=True), IMAGE),
    "resize by a fraction": of(
        "unsafe", resized("bilinear", scale_factor=1.7), IMAGE, target="xnnpack"
    ),
    "8-bit weights": Cure(
        "unsafe", lambda: by_torchao(quantization.IntxWeightOnlyConfig()), "xnnpack"
    ),
    "8-bit groups": Cure("unsafe", lambda: in_groups(torch.int8, 32), "xnnpack"),
    "magnitudes": of("rounding", lambda x: fft.rfft(x).abs(), ROWS * 1e25),
    "power spectrum": of("rounding", power_spectrum, noise(64)),
    "fft of two dimensions": of(
        "rounding", lambda x: fft.fftn(x, dim=(0, 1), norm="ortho").real, ROWS
    ),
    "rfft of columns, padded": of("rounding", lambda x: pairs(fft.rfft(x, 7, 0)), ROWS),
    "filter by spectra": of(
        "rounding", lambda x: fft.irfft2(fft.rfft2(x) * fft.rfft2(x.sin()).conj()), ROWS
    ),
    "inverse of an odd length": of(
        "rounding", lambda x: fft.ifft(fft.fft(x)[:, 1:], norm="forward").imag, ROWS
    ),
    "float batch norm of half": Cure("rounding", lambda: (nn.BatchNorm2d(4), IMAGE.half())),
    "integers plus a float": of(
        "rounding", lambda x: torch.ops.aten.add.Scalar(x, 0.5), WHOLE.int()
    ),
    "two layouts": of("safe", torch.add, IMAGE, IMAGE.to(memory_format=LAST)),
    "channels-last layer norm": Cure(
        "safe", lambda: (nn.LayerNorm(8), IMAGE.to(memory_format=LAST)), "xnnpack"
    ),
    "channels-last weights": Cure(
        "rounding", lambda: (layers(conv(), conv()).to(memory_format=LAST), IMAGE), "xnnpack"
    ),
    "seven dimensions": of("safe", lambda x: (x + x).relu(), noise(*[2] * 7), target="xnnpack"),
    "state with gradients": Cure(
        "rounding",
        lambda: (Parts(remembering, key=nn.Linear(8, 8), cache=nn.Buffer(torch.zeros(6, 8))), ROWS),
    ),
    "linears in cond": Cure(
        "rounding", lambda: (Parts(either, a=nn.Linear(8, 2), b=nn.Linear(8, 2)), ROWS), "xnnpack"
    ),
    "bare Sequential": Cure(
        "rounding", lambda: (nn.Sequential(conv(), nn.BatchNorm2d(4)), IMAGE), "xnnpack"
    ),
    "conv1d, twice": Cure(
        "rounding",
        lambda: (Parts(lambda m, x: m.a(m.a(x)), a=nn.Conv1d(8, 8, 3)), IMAGE[0]),
        "xnnpack",
    ),
    "int8 slices": Cure(
        "safe", lambda: int8(*after_conv(lambda y: y[:, :2] * y[:, 2:])), "xnnpack"
    ),
    "pad of integers": of(
        "safe", lambda x: pool(F.pad(rounded(x), (1, 1, 1, 1))), IMAGE, target="xnnpack"
    ),
    "dynamic int8 of a sum": Cure(
        "safe",
        lambda: dynamic_int8(
            Parts(lambda m, x: m.a(x + m.b), a=conv(), b=nn.Buffer(torch.rand(1, 4, 1, 1))), IMAGE
        ),
        "xnnpack",
    ),
}
ONLY_LOWERED = {
    "attention": of(
        "rounding",
        lambda x: F.scaled_dot_product_attention(x, x, x, x[:, :1] > 0),
        IMAGE,
        target="vulkan",
    ),
    "clamp from infinity": of("safe", lambda x: x.clamp(-math.inf, 1.0), ROWS, target="vulkan"),
    "mask of infinity": of(
        "rounding", lambda x: x.masked_fill(x > 0, -math.inf), ROWS, target="vulkan"
    ),
    "relu of integers": of("safe", torch.relu, WHOLE.int(), target="coreml"),
    "pixel_unshuffle": of("safe", lambda x: F.pixel_unshuffle(x, 2), IMAGE, target="coreml"),
    "gather of fewer rows": of(
        "safe", lambda x, i: x.gather(1, i), ROWS, INDEX[:2].long(), target="coreml"
    ),
    "dilated pool": of("safe", lambda x: F.max_pool2d(x, 2, 2, dilation=2), IMAGE, target="coreml"),
    "divisor": of(
        "rounding", lambda x: F.avg_pool2d(x, 2, divisor_override=3), IMAGE, target="coreml"
    ),
    "copy to channels-last": of(
        "safe", lambda x: x.sin().clone(memory_format=LAST).cos(), IMAGE, target="coreml"
    ),
    "logic of floats": of("safe", torch.logical_not, ROWS.relu(), target="vgf"),
}
# The conditions for which no graph will do. Their advice changes the export script.
NO_GRAPH = {
    "loop": "how often it runs depends on the data",
    "scales_that_were_never_set": "the weights were rounded with a scale of 1, and are lost",
    "input_dtype": "the caller passes that dtype",
    "resize_of_bytes": "torch's own rounding of uint8 has no other spelling",
    "indices_by_column": "the result has a size and a layout that the data decide",
    "unsqueeze_of_two_dynamic_sizes": "every reshape of it has two dynamic sizes",
    "dynamic_rows": "the same, inside the convolution",
    "output_padding": "the rows that it adds are computed, and no pad gives them",
    "computed_weight": "the backend packs weights ahead, and this one changes",
    "computed_weights": "the same",
    "weights_of_torchao": "only another quantizer or deployment target reads them",
    "in_bfloat16": "the tensor itself has that dtype",
    "half_precision": "the model has to be quantized again in float32",
    "integers_without_a_shader": "floats would lose large integers",
}


@pytest.mark.parametrize("name", [*CURES, *slow(*ONLY_LOWERED)])
def test_a_cure(name, project):
    cure, path = (CURES | ONLY_LOWERED)[name], project / "model.pt2"
    save_case(Case(name, cure.build, (cure.target,)), path)
    original, errors = load(path), predicted(path, cure.target)[1]
    grades = [
        each["fix"] and (each["fix"].get("changes") or each["fix"]["safety"]) for each in errors
    ]
    assert max(grades, key=["safe", "rounding", "unsafe"].index) == cure.grade

    options = ("--target", cure.target, *INSTALLED, "--ignore", "float-io")
    allowed = [] if cure.grade == "safe" else [f"--{cure.grade}-fixes"]
    assert not report(path, *FIX, *allowed, *options)["errors"]
    assert predicted(path, cure.target)[1] == []
    assert really(path, cure.target).outcome in ("runs", "lowers")
    inputs = original.example_inputs[0]
    expected, found = (each.module()(*inputs) for each in (original, load(path)))
    room = 0 if cure.grade == "safe" else 1e-3 if inputs[0].dtype is torch.float16 else 1e-5
    torch.testing.assert_close(found, expected, rtol=room * 10, atol=room, check_stride=not room)


def test_every_condition_has_a_cure_or_a_reason():
    backends = (each for target in BACKENDS.values() for each in target.backends(Runtime()))
    lists = [FAULTS, *(each.faults for each in backends)]
    stated = {condition.check.__name__ for each in lists for condition in each}
    assert stated - {name for module in MODULES for name in module.cures} == NO_GRAPH.keys()


@pytest.mark.usefixtures("shared_worker")
def test_a_safe_cure_passes_verification(project):
    path = save(export(lambda x: F.pad(x, (-1, 1)).sort().values, ROWS))
    (model,) = report(path, "--fix", "--verify", "--target", "xnnpack", *INSTALLED)["models"]
    assert (len(model["fixed"]), model["verification"]["outcome"]) == (2, "matched")


def test_a_model_in_training_mode_is_put_into_eval_mode():
    model = layers(conv(), nn.BatchNorm2d(4), nn.Dropout(0.5))
    path = save(export(model, IMAGE, training=True))
    assert report(path, *FIX, "--unsafe-fixes")["models"][0]["fixed"]["training-mode"] == 2
    assert really(path, "xnnpack").outcome == "runs"
    torch.testing.assert_close(load(path).module()(IMAGE), model.eval()(IMAGE))


@pytest.mark.parametrize("pool", [lambda x: x.mean((2, 3)), lambda x: x.flatten(2).mean(-1)])
def test_a_global_pool_joins_the_delegate_of_an_int8_network(pool):
    model = Parts(lambda m, x: m.b(pool(m.a(x))), a=nn.Conv2d(4, 32, 1), b=nn.Linear(32, 2))
    image = noise(1, 4, 32, 32)
    path = save(torch.export.export(int8(model, image)[0], (image,)))
    assert really(path, "xnnpack").delegate_calls == 2
    report(path, *FIX, "--rounding-fixes", "--target", "xnnpack", *INSTALLED)
    assert really(path, "xnnpack") == ("runs", 1, {})


def test_a_convolution_before_a_shared_scale_goes_to_the_npu():
    model = Function(lambda m, x: torch.cat([x, F.hardtanh(m.a(x), 0.0, 6.0)], 1), a=conv())
    path = save(quantized(export(model, IMAGE), "ethos-u55", [IMAGE]))
    expected = load(path).module()(IMAGE)
    assert "aten::convolution" in really(path, "ethos-u55").cpu_operators
    report(path, *FIX, "--rounding-fixes", "--target", "ethos-u55", *INSTALLED)
    assert "aten::convolution" not in really(path, "ethos-u55").cpu_operators
    assert torch.equal(load(path).module()(IMAGE), expected)


@pytest.mark.parametrize(("layout", "is_float"), [(torch.contiguous_format, True), (LAST, False)])
def test_cortex_m_says_why_a_convolution_is_left_in_floats(layout, is_float):
    image = IMAGE.to(memory_format=layout)
    path = save(quantized(export(conv(), image), "cortex-m", [image]))
    assert ("aten::convolution" in really(path, "cortex-m").cpu_operators) == is_float
    found = findings(path, "--target", "cortex-m", "--ignore", "float-io")
    assert ["channels_last" in each["help"] for each in found] == [True] * is_float


def test_a_broadcast_is_never_stored():
    def attend(m, x):
        return (x + (m.bias.sin() + m.windows.cos())).softmax(-1)

    state = {"bias": noise(1, 8, 49, 49), "windows": noise(32, 1, 49, 49)}
    path = save(export(Function(attend, **state), noise(32, 8, 49, 49)))
    report(path, *FIX, "--rounding-fixes", "--target", "portable", *INSTALLED)
    fixed = load(path)
    stored = sum(each.nbytes for each in (fixed.constants | fixed.state_dict).values())
    assert (len(fixed.constants), stored) == (2, sum(each.nbytes for each in state.values()))
