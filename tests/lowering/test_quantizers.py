"""Models as each backend's own quantizer makes them."""

from functools import cache, partial
from pathlib import Path

import pytest
import torch
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from edgelint.pytorch.lower.backends import BACKENDS, quantized
from exports import Function, dequantize, export, noise, quantize, save, saved
from helpers import findings, only, rules
from toolchain import lower

IMAGE = noise(1, 4, 8, 8).to(memory_format=torch.channels_last)
QUANTIZERS = ("xnnpack", "ethos-u", "cortex-m")


def net(step=torch.relu):
    torch.manual_seed(0)
    layers = {name: nn.Conv2d(4, 4, 3) for name in ("first", "last")}
    return export(Function(lambda m, x: m.last(step(m.first(x))), **layers), IMAGE)


@cache
def by(quantizer):
    return quantized(net(), quantizer, [IMAGE])


@pytest.mark.parametrize("target", QUANTIZERS)
@pytest.mark.parametrize("quantizer", QUANTIZERS)
def test_a_model_for_another_backend(quantizer, target):
    found = rules(save(by(quantizer)), "--target", target)
    assert ("quantizer-mismatch" in found) == ((quantizer == "xnnpack") != (target == "xnnpack"))
    assert "uncalibrated-quantization" not in found


@pytest.mark.parametrize("target", QUANTIZERS)
def test_a_float_model_suits_no_target_that_has_only_integers(target):
    assert ("quantizer-mismatch" in rules(save(net()), "--target", target)) == (target != "xnnpack")


@pytest.mark.parametrize(
    ("quantizer", "target"), [("xnnpack", "ethos-u"), ("cortex-m", "cortex-m")]
)
def test_a_lone_float_operator_with_and_without_marks(quantizer, target):
    assert "float-island" not in rules(save(by(quantizer)), "--target", target)
    path = save(quantized(net(torch.lgamma), quantizer, [IMAGE]))
    assert "lgamma" in only("float-island", path, "--target", target)["message"]


@pytest.mark.parametrize("quantizer", QUANTIZERS)
def test_calibration_that_never_ran(quantizer):
    prepared = prepare_pt2e(net().module(check_guards=False), BACKENDS[quantizer].quantizer())
    program = torch.export.export(convert_pt2e(prepared), (IMAGE,))
    assert only("uncalibrated-quantization", save(program))["severity"] == "error"


def arm_at_16_bits():
    from executorch.backends.arm.quantizer import arm_quantizer

    quantizer = BACKENDS["ethos-u"].quantizer()
    return quantizer.set_global(arm_quantizer.get_symmetric_a16w8_quantization_config())


def qualcomm(kind):
    import probes.qualcomm  # noqa: F401  (imports the backend without its SDK)
    from executorch.backends.qualcomm.quantizer.quantizer import QnnQuantizer, QuantDtype  # isort: skip

    quantizer = QnnQuantizer()
    quantizer.set_default_quant_config(getattr(QuantDtype, f"use_{kind}"))
    return quantizer


MAKERS = {name: BACKENDS[name].quantizer for name in QUANTIZERS} | {"arm 16": arm_at_16_bits}
MAKERS |= {f"qualcomm {kind}": partial(qualcomm, kind) for kind in ("8a8w", "16a8w", "16a16w")}


@pytest.mark.slow
@pytest.mark.parametrize("quantizer", MAKERS)
@pytest.mark.parametrize(
    ("calibration", "severity"),
    [
        (None, "error"),
        (IMAGE * 0, "warning"),
        (IMAGE, None),
        ((IMAGE.sigmoid() * 99).clamp(0, 255), None),
    ],
    ids=["none", "zeros", "real", "pixels"],
)
def test_the_defaults_of_each_quantizer(quantizer, calibration, severity):
    prepared = prepare_pt2e(net().module(check_guards=False), MAKERS[quantizer]())
    if calibration is not None:
        prepared(calibration)
    path = save(torch.export.export(convert_pt2e(prepared), (IMAGE,)))
    found = findings(path, "--select", "uncalibrated-quantization")
    if (quantizer, severity) == ("arm 16", "warning"):
        severity = None  # its least scale is that of every input under 8
    assert [finding["severity"] for finding in found] == [severity] * bool(severity)


@pytest.mark.slow
@pytest.mark.parametrize("is_calibrated", [True, False])
def test_calibration_inside_an_xnnpack_blob(is_calibrated):
    quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config())
    prepared = prepare_pt2e(net().module(check_guards=False), quantizer)
    if is_calibrated:
        prepared(IMAGE)
    program = torch.export.export(convert_pt2e(prepared), (IMAGE.contiguous(),))
    Path("model.pte").write_bytes(lower(program, "xnnpack").to_executorch().buffer)
    assert ("uncalibrated-quantization" in rules("model.pte")) != is_calibrated


@pytest.mark.parametrize(
    ("scale", "zero_point", "is_wrong"),
    [(0.0, 0, True), (-1.0, 0, True), (0.1, 128, True), (0.1, 127, False), (1.0, 0, False)],
)
def test_parameters_out_of_range(scale, zero_point, is_wrong):
    path = saved(lambda x: dequantize(quantize(x, scale, zero_point), scale, zero_point), IMAGE)
    assert ("uncalibrated-quantization" in rules(path)) == is_wrong
