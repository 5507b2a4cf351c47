"""A fixed file, lowered the stock way: it runs, agrees, and has less on the CPU."""

import re
import shutil

import pytest
import torch
import torch.nn.functional as F
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from torch import nn
from torch.export import Dim
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from deployments import INSTALLED, really, worker
from edgelint.pytorch import transform_passes
from edgelint.run.runner import Runner
from exports import Function, dynamic, export, load, noise, save, saved
from helpers import DATA, FIX, edgelint, report, slow
from rounding_cases import ROUNDING, XNNPACK, assert_close, results
from toolchain import cost, lower, run

X, MASK = noise(1, 24, 32), (noise(1, 1, 24, 24) > -0.5).index_fill(2, torch.tensor([3]), False)
SLOW = {"aten::where", "aten::eq", "aten::pow", "aten::addmm", "aten::mm", "aten::convolution"}


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.packed, self.up = nn.Linear(32, 96), nn.Linear(32, 64)
        self.down = nn.utils.parametrizations.weight_norm(nn.Linear(64, 32))

    def forward(self, x, mask):
        heads = (chunk.view(1, -1, 4, 8).transpose(1, 2) for chunk in self.packed(x).chunk(3, -1))
        x = x + F.scaled_dot_product_attention(*heads, mask).transpose(1, 2).flatten(2)
        y = self.up(x)
        return x + self.down(0.5 * y * (1 + torch.tanh(0.7978845608 * (y + 0.044715 * y**3))))


@pytest.mark.parametrize("form", ["aten", *slow("core", "edge")])
def test_a_fixed_file_lowers_with_less_on_the_cpu(form):
    path = saved(Block(), X, MASK, form=form)
    before = really(path, "xnnpack")
    report(path, *ROUNDING)
    after = really(path, "xnnpack")
    assert (before.outcome, after.outcome) == ("runs", "runs")
    assert after.delegate_calls < before.delegate_calls
    assert SLOW.isdisjoint(after.cpu_operators)
    assert_close(run(lower(load(path), "xnnpack").to_executorch(), X, MASK), [Block()(X, MASK)])


def test_the_passes_make_the_same_rewrites():
    program = export(Block(), X, MASK)
    passes = transform_passes("xnnpack", methods=program, rounding_fixes=True)
    executable = lower(program, "xnnpack", passes).to_executorch()
    kernels = {
        operator.name for operator in executable.executorch_program.execution_plan[0].operators
    }
    assert SLOW.isdisjoint(kernels)
    assert_close(run(executable, X, MASK), [Block()(X, MASK)])


@pytest.mark.slow
@pytest.mark.parametrize("target", ["portable", "xnnpack"])
def test_a_dynamic_length_survives(target):
    length = Dim("length", min=2, max=40)

    def attention(q, mask):
        return F.scaled_dot_product_attention(q, q, q, mask), F.scaled_dot_product_attention(
            q, q, q, is_causal=True
        )

    path = saved(
        attention, noise(1, 4, 24, 8), MASK, **dynamic({2: length}, {2: length, 3: length})
    )
    assert report(path, *ROUNDING, "--target", target)["models"][0]["fixed"]["softmax-guard"] == 2
    shorter = (noise(1, 4, 7, 8), MASK[:, :, :7, :7].contiguous())
    assert_close(run(lower(load(path), target).to_executorch(), *shorter), attention(*shorter))


@pytest.mark.slow
@pytest.mark.parametrize("is_dynamic", [False, True], ids=["static", "dynamic"])
def test_a_fixed_file_quantizes_no_less_accurately(is_dynamic):
    def deployed(path):
        config = xnnpack_quantizer.get_symmetric_quantization_config(True, is_dynamic=is_dynamic)
        quantizer = xnnpack_quantizer.XNNPACKQuantizer().set_global(config)
        prepared = prepare_pt2e(load(path).module(check_guards=False), quantizer)
        prepared(X, MASK)
        executable = lower(
            torch.export.export(convert_pt2e(prepared), (X, MASK)), "xnnpack"
        ).to_executorch()
        return (run(executable, X, MASK)[0] - model(X, MASK)).norm(), cost(executable)

    model = Block()
    nn.utils.parametrize.remove_parametrizations(model.down, "weight")
    original = saved(model, X, MASK, path="original.pt2")
    report(shutil.copyfile(original, "fixed.pt2"), *ROUNDING)
    (old_error, old), (new_error, new) = deployed(original), deployed("fixed.pt2")
    assert new_error <= old_error * 1.05
    assert new.delegate_calls <= old.delegate_calls


@pytest.mark.parametrize("release", ["2.8", "2.13"])
def test_stock_torch_and_executorch_take_each_container(release):
    original = DATA / f"computed-{release}.pt2"
    (sample,), _ = load(original).example_inputs
    path = shutil.copyfile(original, "model.pt2")
    left = report(path, *FIX, "--unsafe-fixes", *XNNPACK)["findings"]
    assert {finding["rule"] for finding in left} == {
        "delegate-split"
    }  # XNNPACK's own, around conv1d
    (stored,), _ = load(path).example_inputs
    assert stored.is_contiguous() and torch.equal(stored, sample)
    assert_close(results(load(path), [stored]), results(load(original), [sample]))
    assert really(path, "xnnpack").outcome == "runs"


@pytest.mark.parametrize(
    "samples",
    [
        [noise(1, 8).expand(3, 8), noise(3, 8)],
        [noise(1, 4, 5, 5).to(memory_format=torch.channels_last), noise(1, 4, 5, 5)],
        [noise(8, 3).half().t(), noise(3, 8).half()],
    ],
    ids=["expanded", "channels-last", "transposed"],
)
def test_a_sample_in_a_breaking_layout_is_made_contiguous(samples):
    path = save(torch.export.export(Function(torch.add), tuple(samples)))
    assert really(path, "portable").outcome != "runs"
    is_fixed = bool(report(path, *ROUNDING, "--target", "portable")["models"][0]["fixed"])
    assert is_fixed == (samples[0].dim() == 4)  # by a copy in the graph, and not by another sample
    report(path, *FIX, "--unsafe-fixes", "--target", "portable", *INSTALLED)
    assert really(path, "portable").outcome == "runs"
    assert all(map(torch.equal, load(path).example_inputs[0], samples))


@pytest.mark.parametrize("mode", ["--fix", *slow("--diff")])
def test_lower_measures_both(mode, monkeypatch):
    monkeypatch.setattr(Runner, "_worker", worker())
    path = saved(Block(), X, MASK)
    original = path.read_bytes()
    done = edgelint(path, mode, "--rounding-fixes", "--lower", *XNNPACK)
    assert re.search(r"time +[\d.]+ ms +(to )?[\d.]+ ms .*, measured", done.out + done.err)
    assert (path.read_bytes() == original) == (mode == "--diff")
