import shutil
from pathlib import Path

import pytest
import torch
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from edgelint.pytorch import transform_passes
from exports import assert_identical, load, save
from helpers import FIX, edgelint
from toolchain import cost, lower, lowered_cost, run

# XNNPACK cannot lower smollm2.edge even unfixed: exir.load passes a slice's `dim` by keyword.
LOWERABLE = ["minilm.aten", "minilm.edge", "whisper.aten", "whisper.edge", "smollm2.aten"]


def test_the_passes_halve_minilms_delegate_calls(corpus):
    program = load(corpus / "minilm.aten.pt2")
    inputs = program.example_inputs[0]
    default = lower(program, "xnnpack").to_executorch()
    cleaned = lower(program, "xnnpack", transform_passes("xnnpack")).to_executorch()
    assert cost(default).delegate_calls == 25
    assert cost(cleaned).delegate_calls <= 13
    assert_identical(run(cleaned, *inputs), run(default, *inputs))

    Path("minilm.pte").write_bytes(default.buffer)
    text = edgelint("minilm.pte", "--target", "xnnpack", "--select", "delegate-split").out
    assert "27" in next(line for line in text.splitlines() if "expand" in line)
    assert "noop-shape" in text


def assert_a_fix_costs_nothing(path):
    before = lowered_cost(load(path), "xnnpack")
    assert edgelint(path, *FIX).code == 0
    after = lowered_cost(load(path), "xnnpack")
    assert 0 < after.delegate_calls <= before.delegate_calls
    assert after.cpu_operators <= before.cpu_operators


@pytest.mark.parametrize("name", LOWERABLE)
def test_a_safe_fix_does_not_make_lowering_worse(name, corpus):
    assert_a_fix_costs_nothing(shutil.copyfile(corpus / f"{name}.pt2", "model.pt2"))


@pytest.mark.parametrize("name", ["minilm", "resnet50"])
def test_nor_that_of_a_quantized_model(name, corpus):
    program = load(corpus / f"{name}.aten.pt2")
    inputs = program.example_inputs[0]
    quantizer, config = xnnpack.XNNPACKQuantizer(), xnnpack.get_symmetric_quantization_config()
    if name == "minilm":  # left to itself, the quantizer makes floats of its indices
        quantizer.transform_for_annotation = lambda module: module
        quantizer.set_operator_type(torch.ops.aten.linear.default, config)
    else:
        quantizer.set_global(config)
    prepared = prepare_pt2e(program.module(check_guards=False), quantizer)
    prepared(*inputs)
    assert_a_fix_costs_nothing(save(torch.export.export(convert_pt2e(prepared), inputs)))
