"""Sizes, memory, and the files that come with a .pte."""

import copy
import shutil
import time
from pathlib import Path

import pytest
import torch
from executorch import exir
from executorch.devtools import BundledProgram
from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
from executorch.devtools.bundled_program.serialize import (
    serialize_from_bundled_program_to_flatbuffer,
)
from executorch.exir.passes import MemoryPlanningPass
from torch import nn
from torch.export import Dim

from exports import Function, dequantize, dynamic, export, noise, quantize, saved
from helpers import assert_one_line_error, edgelint, findings, only, report, rules
from toolchain import lower, quantized

ROWS, IDS = noise(2, 64), torch.tensor([1, 2])


def as_pte(program, target="portable", name="model.pte", **options):
    executable = lower(program, target).to_executorch(exir.ExecutorchBackendConfig(**options))
    Path(name).write_bytes(executable.buffer)
    executable.write_tensor_data_to_file(".")
    return name


def two_layers(change):
    first = nn.Linear(64, 64)
    return nn.Sequential(first, nn.ReLU(), change(first))


def language_model():
    table, head = nn.Embedding(128, 64), nn.Linear(64, 128, bias=False)
    head.weight = table.weight
    return nn.Sequential(table, head)


@pytest.mark.parametrize(
    ("second", "is_twice"),
    [(copy.deepcopy, True), (lambda first: first, False), (lambda first: nn.Linear(64, 64), False)],
)
def test_a_copy_is_a_duplicate_and_a_tied_weight_is_not(second, is_twice):
    assert ("duplicate-weight" in rules(saved(two_layers(second), ROWS))) == is_twice


def test_a_tied_table_is_foreseen_twice_and_found_twice():
    path = saved(language_model(), IDS)
    assert "weights: 32.7 kB" in edgelint("show", path).out
    assert only("duplicate-weight", path, "--target", "xnnpack")["severity"] == "note"
    pte = as_pte(export(language_model(), IDS), "xnnpack")
    assert Path(pte).stat().st_size > 2 * 32_768
    assert "takes 32.7 kB" in only("duplicate-weight", pte)["message"]
    assert "duplicate-weight" not in rules(as_pte(export(language_model(), IDS)))


def test_a_weight_that_nothing_reads():
    model = Function(lambda m, x: m.used(x), used=nn.Linear(64, 64), spare=nn.Linear(64, 64))
    assert only("unused-weight", saved(model, ROWS))["message"] == (
        "nothing reads spare.weight (16.3 kB)"
    )


def test_a_large_arena_names_its_tensor_and_its_bound():
    class Scores(torch.nn.Module):
        def forward(self, *inputs):
            (x,) = inputs
            return (x @ x.T).softmax(-1).sum()

    scores = Scores()

    def exported(limit):
        return export(scores, noise(4, 8), **dynamic({0: Dim("length", max=limit)}))

    path = saved(scores, noise(4, 8), **dynamic({0: Dim("length", max=16_384)}))
    first = findings(path, "--select", "large-arena")[0]
    assert ("1.0 GB at the peak" in first["message"], "16,384" in first["help"]) == (True, True)
    assert first["recorded"]["text"] == "return (x @ x.T).softmax(-1).sum()"
    real = report(as_pte(exported(16_384)))["models"][0]["forecasts"][0]["arena_bytes"]
    predicted = report(path, "--target", "portable")["models"][0]["forecasts"][0]["arena_bytes"]
    assert predicted == pytest.approx(real, rel=0.02)
    assert "large-arena" in rules("model.pte")
    assert "large-arena" not in rules(as_pte(exported(128)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_non_finite_weights_are_counted_only_on_request(dtype):
    layer, largest = nn.Linear(64, 8, dtype=dtype), torch.finfo(dtype).max
    odd = [torch.nan, torch.inf, -torch.inf, -torch.nan, largest, -largest]
    layer.weight.data[3, :6] = torch.tensor(odd, dtype=dtype)
    mask = torch.full((8,), -torch.inf, dtype=dtype)
    path = saved(Function(lambda m, x: m.layer(x) + m.mask, layer=layer, mask=mask), ROWS.to(dtype))
    assert "non-finite-weight" not in rules(path)
    message = only("non-finite-weight", path)["message"]
    assert message.startswith("layer.weight holds 2 NaNs and 2 infinite numbers")


@pytest.mark.parametrize("target", ["portable", "xnnpack"])
def test_non_finite_weights_in_a_pte(target):
    layer = nn.Linear(64, 8)
    layer.weight.data[0, 0] = torch.nan
    assert "1 NaN" in only("non-finite-weight", as_pte(export(layer, ROWS), target))["message"]


def with_a_ptd(width=64):
    as_pte(export(nn.Linear(64, width), ROWS), external_constants=True)
    return next(Path().glob("*.ptd"))


def test_a_ptd_counts_toward_the_size():
    data = with_a_ptd()
    assert "needs 2 tensors from _default" in only("external-weights", "model.pte")["message"]
    Path("edgelint.toml").write_text('budgets.file-size = "10 kB"')
    assert Path("model.pte").stat().st_size < 10_000
    assert "over-budget" in rules(data)
    assert [checked["path"] for checked in report()["models"]] == ["model.pte"]


def test_a_ptd_that_is_absent_mismatched_or_damaged():
    other = with_a_ptd(32).read_bytes()
    data = with_a_ptd()
    data.unlink()
    assert "none is beside it" in only("external-weights")["message"]
    data.write_bytes(other)
    mismatch = findings("--select", "external-weights")[0]
    assert (mismatch["severity"], "float32[32" in mismatch["message"]) == ("error", True)
    data.write_bytes(other[:-100])
    assert "past the end" in only("external-weights", "model.pte")["message"]


def test_a_bundled_program_is_checked_as_its_program():
    executable = lower(export(lambda x: x.erf().clone().erf(), ROWS), "portable").to_executorch()
    Path("model.pte").write_bytes(executable.buffer)
    suite = MethodTestSuite("forward", [MethodTestCase([ROWS], [ROWS])])
    bundle = serialize_from_bundled_program_to_flatbuffer(BundledProgram(executable, [suite]))
    Path("model.bpte").write_bytes(bundle)
    bundled, plain = report()["models"]
    assert (bundled["path"], bundled["forecasts"]) == ("model.bpte", plain["forecasts"])
    Path("model.bpte").write_bytes(bundle[: len(bundle) // 2])
    assert_one_line_error(edgelint("model.bpte"), "model.bpte")


def test_show_lists_numbers_and_state():
    model = Function(lambda m, x, n: m.total.add_(x.sum(0)) * n, total=torch.zeros(64))
    shown = edgelint("show", saved(model, ROWS, 3)).out
    assert ("input 1: the constant 3" in shown, "state: 256 B" in shown) == (True, True)


@pytest.mark.slow
def test_diff_sees_scales():
    for name, scale in (("a.pt2", 0.5), ("b.pt2", 0.25)):
        saved(lambda x, scale=scale: dequantize(quantize(x, scale), scale), ROWS, path=name)
    assert "scales: 2 of 2 changed" in edgelint("diff", "a.pt2", "b.pt2").out
    layer = nn.Linear(64, 8)
    for name, inputs in (("a.pte", ROWS), ("b.pte", ROWS * 3)):
        as_pte(quantized("xnnpack", layer, inputs), "xnnpack", name)
    assert "scales: " in edgelint("diff", "a.pte", "b.pte").out


def test_diff_sees_the_memory_plan():
    program = export(lambda x: x.erf().sin().cos(), ROWS)
    shutil.move(as_pte(program), "old.pte")
    as_pte(program, memory_planning_pass=MemoryPlanningPass(alloc_graph_input=False))
    assert "memory plan: " in edgelint("diff", "old.pte", "model.pte").out


def test_the_cache_sees_a_ptd_go_whatever_the_program_is_called(monkeypatch, tmp_path_factory):
    monkeypatch.delenv("EDGELINT_NO_CACHE")
    monkeypatch.setenv("EDGELINT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    data, path = with_a_ptd(), Path("model.pte").rename("model.pt2")
    time.sleep(0.05)  # a file that has only just changed is not cached
    assert "needs 2 tensors from" in only("external-weights", path)["message"]
    data.unlink()
    assert "none is beside it" in only("external-weights", path)["message"]
