"""numpy's constants beside torch's, and what is worth storing."""

import gc
import tracemalloc

import pytest
import torch
import torch.nn.functional as F
from torch import arange, nn
from torch.nn.utils.parametrizations import weight_norm

from check_folding import check
from edgelint.constant_folding.evaluator import COVERED
from edgelint.constant_folding.operators import OPERATORS
from edgelint.pytorch import transform_passes
from edgelint_passes.ir import operators
from exports import Function, assert_identical, export, load, noise, saved
from helpers import FIX, report
from rounding_cases import ROUNDING, fixed_by_rounding


@pytest.mark.slow
def test_all_that_is_folded_equals_torch_on_its_operator_samples():
    verdict = check()
    assert verdict.faults == []
    assert verdict.table() == COVERED.read_text()
    assert {operators.lookup(name).name for name in verdict.covered} == set(OPERATORS)


BYTES = (arange(64) * 37).view(1, 1, 8, 8)
CONSTANTS = {
    "a divisor beyond its type": (lambda: arange(256, dtype=torch.uint8) / 256, True),
    "whole steps": (lambda: (arange(0.0, 3000, 3) / 7).floor(), True),
    "fractional steps": (lambda: (arange(0, 100, 0.1) / 0.1).floor(), False),
    "alpha": (lambda: torch.sub(arange(200.0) * 0.3, arange(200.0), alpha=0.3).sign(), False),
    "a remainder": (lambda: arange(0, 100, 0.1).remainder(0.5), False),
    "resized bytes": (lambda: F.interpolate(BYTES.byte(), (13, 13), mode="bicubic"), False),
    "resized infinity": (lambda: F.interpolate(1 / BYTES, (13, 13), mode="bilinear"), False),
    "a float beyond its type": (lambda: (arange(300.0) * 3 - 400).to(torch.int8), False),
}


@pytest.mark.parametrize("name", CONSTANTS)
def test_a_constant_is_stored_only_if_it_equals_torchs(name):
    constant, is_stored = CONSTANTS[name]
    path = saved(lambda x: x + constant().reshape(-1).flip(0), torch.zeros(1))
    expected = load(path).module()(torch.zeros(1))
    report(path, *FIX, "--rounding-fixes", "--target", "portable")
    assert_identical(load(path).module()(torch.zeros(1)), expected)
    assert ("flip" not in str(load(path).graph)) == is_stored


def test_what_is_folded_in_part_can_no_longer_be_loaded():
    model = Function(lambda m, x: (x - m.w) * (1 / m.w.abs().sqrt()), w=noise(64))
    path = saved(model, noise(4, 64))
    (result,) = report(path, *FIX, "--rounding-fixes", "--target", "portable")["models"]
    assert (
        "the fix folds 1 tensor, which can no longer be trained or loaded: w" in result["remarks"]
    )
    torch.testing.assert_close(load(path).module()(noise(4, 64)), model(noise(4, 64)))
    with pytest.raises(RuntimeError, match="Unexpected key"):
        load(path).module().load_state_dict({"w": torch.ones(64)})


@pytest.mark.parametrize("hold", [nn.Parameter, torch.clone])
def test_no_fix_relies_on_the_elements_of_what_stays_loadable(hold):
    def attend(m, q):
        return F.scaled_dot_product_attention(q, q, q, m.w)

    q, closed = noise(2, 4, 8, 16), {"w": noise(4, 8, 8).index_fill(1, arange(2), -torch.inf)}
    model = Function(attend, w=hold(torch.zeros(4, 8, 8)))
    path = saved(model, q)
    assert report(path, *ROUNDING, "--select", "softmax-guard")["models"][0]["fixed"]
    fixed = load(path).module()
    for network in (model, fixed):
        network.load_state_dict(closed)
    torch.testing.assert_close(fixed(q), model(q))


def test_the_memory_of_folding_follows_the_largest_tensor():
    def peak(count):
        layers = nn.Sequential(*(weight_norm(nn.Linear(512, 512)) for _ in range(count)))
        path = saved(layers, noise(1, 512))
        gc.collect()
        tracemalloc.start()
        assert report(path, *ROUNDING)["models"][0]["fixed"]["cpu-fallback"] == count
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(24) < peak(2) + 4 * 2**20  # each weight has 1 MiB


def stored_bytes(program):
    return sum(tensor.nbytes for tensor in (program.state_dict | program.constants).values())


def test_the_passes_store_no_tensor_of_zeros():
    x = noise(1, 4, 128, 8)
    program = export(F.scaled_dot_product_attention, x, x, x, noise(128, 128) > 0, form="edge")
    assert stored_bytes(transform_passes("xnnpack")[0](program).exported_program) < 100


def test_a_step_after_a_logarithm_is_left_to_the_device():
    """Libraries differ in its last bit, and that would be a whole bucket."""
    program = export(
        lambda x: x + (torch.arange(1, 65).log() / 0.6931471805599453).long(), noise(64)
    )
    fixed_by_rounding(program, (noise(64),))
    assert "to.dtype" in str(torch.export.load("model.pt2").graph)
