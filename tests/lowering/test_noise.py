"""Measuring a quantization with --lower, real inputs, and reviewing a new calibration."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from deployments import INSTALLED
from exports import export, load, noise, save
from helpers import assert_one_line_error, edgelint, findings, git, report
from quantized_models import IMAGE, attention, conv, decibels, linear, quantized, seeded, ship
from toolchain import lower, run

pytestmark = pytest.mark.usefixtures("shared_worker")
LOWER = ("--lower", "--target", "xnnpack")


def network():
    layers = {"a": conv, "norm": lambda: nn.BatchNorm2d(4), "b": conv}
    return seeded(lambda m, x: m.b(m.norm(m.a(x)).relu()), **layers).eval()


def measured(*options):
    return report("model.pt2", *LOWER, *options)["models"][0]["forecasts"][0]


def on_the_runtime(model, program):
    inputs = program.example_inputs[0]
    expected, (found,) = model(*inputs), run(lower(program, "xnnpack").to_executorch(), *inputs)
    return (20 * torch.log10(expected.norm() / (found - expected).norm())).item()


@pytest.mark.slow
def test_dynamic_quantization_is_judged_where_each_row_has_its_own_scale():
    rows = noise(1, 12, 16) * torch.logspace(-3, 2, 12)[:, None]
    layers = {"a": lambda: nn.Linear(16, 16, bias=False)}
    model = seeded(lambda m, x: nn.functional.normalize(m.a(x), dim=-1), **layers)
    program = quantized(model, rows, is_dynamic=True)
    assert decibels(model, program) < 6
    result = report("model.pt2", *LOWER)
    (found,) = result["models"][0]["forecasts"]
    assert found["sqnr_db"] == [pytest.approx(on_the_runtime(model, program), abs=0.1)]
    assert (found["sqnr_db"][0] > 30, found["sqnr_basis"], found["outcome"]) == (
        True,
        "runtime",
        "runs",
    )
    assert "noisy-output" not in [finding["rule"] for finding in result["findings"]]


def test_the_reference_is_the_float_model_and_the_mask_loses_most():
    model, *inputs = attention(-1e4)
    truth = on_the_runtime(model, quantized(model, *inputs))
    found = measured()
    assert found["sqnr_db"] == [pytest.approx(truth, abs=0.1)]
    assert max(found["layer_losses"], key=lambda layer: layer["loss_db"])["operator"] == "softmax"
    text = edgelint("model.pt2", *LOWER).out
    assert f"on the stored sample inputs, it keeps {truth:.1f} dB at output 0" in text
    assert "warning[noisy-output]" in text and "most is lost by softmax" in text
    assert "dequantized" not in text
    assert report("model.pt2")["models"][0]["forecasts"][0]["sqnr_db"] is None


def test_it_says_where_the_float_weights_are_gone():
    program = quantized(network(), IMAGE)
    program.state_dict["b.weight"].data = noise(4, 4, 3, 3)  # another layer's, as it were
    save(program)
    assert (
        "The file lacks 1 float weight, so the reference has" in edgelint("model.pt2", *LOWER).out
    )


@pytest.mark.slow
@pytest.mark.parametrize("form", ["npz by number", "npz by name", "safetensors", "a stack"])
def test_real_inputs_are_measured_and_held_to_the_budget(form):
    model, real = network(), noise(3, 4, 12, 12) * 4
    module = quantized(model, IMAGE).module()
    expected, found = (torch.cat([net(x) for x in real.split(1)]) for net in (model, module))
    truth = 20 * torch.log10(expected.norm() / (found - expected).norm()).item()
    Path("data").mkdir()
    with open("data/real", "wb") as file:
        arrays = {"npz by name": {"inputs_0": real.double()}, "a stack": {"x": real[:, None]}}
        np.savez(file, **arrays.get(form, {"arr_0": real}))
    if form == "safetensors":
        save_file({"pixels": real}, "data/real")
    Path("edgelint.toml").write_text('[budgets]\nsqnr = "25 dB"')
    assert not findings("model.pt2", *LOWER, "--select", "over-budget")
    result = report("model.pt2", *LOWER, "--inputs", "data/real", "--select", "over-budget")
    assert result["models"][0]["forecasts"][0]["sqnr_db"] == [pytest.approx(truth, abs=0.1)]
    assert [finding["message"].endswith("the budget is 25") for finding in result["findings"]] == [
        True
    ]
    assert "counts only with --lower" in edgelint("model.pt2").err


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        (None, "such file"),
        (b"text", "no .npz or safetensors"),
        ({"x": np.array([{}], dtype=object)}, "allow_pickle"),
        (
            {"x": np.zeros((2, 5), np.float32)},
            "is [2, 5] there, and the model takes float32[1, 4, 12, 12]",
        ),
        ({"x": IMAGE.long()}, "is int64 there"),
        ({"a": IMAGE, "b": IMAGE}, "it has a, b, and the model takes inputs_0"),
    ],
)
def test_inputs_that_do_not_fit_are_refused_and_nothing_is_written(arrays, cause):
    before = Path(save(export(lambda x: x.sin().clone().cos(), IMAGE))).read_bytes()
    if isinstance(arrays, bytes):
        Path("real.npz").write_bytes(arrays)
    elif arrays:
        np.savez("real.npz", **arrays)
    assert_one_line_error(edgelint("model.pt2", "--fix", "--inputs", "real.npz"), "real.npz", cause)
    assert Path("model.pt2").read_bytes() == before


def test_verification_tries_the_real_inputs():
    path = "model.pt2"
    np.savez("real.npz", torch.cat([IMAGE, IMAGE * 1e9]))
    Path("edgelint.toml").write_text('inputs = "real.npz"')
    counts = []
    for options in ((), ("--inputs", "")):
        save(export(lambda x: x.sin().clone().cos(), IMAGE))
        counts.append(report(path, "--fix", *options)["models"][0]["verification"]["detail"])
    assert [line.split(" on ")[1].split()[0] for line in counts] == ["8", "6"]


def test_a_pte_is_verified_on_the_real_inputs_too():
    path = Path("model.pte")
    np.savez("real.npz", torch.cat([IMAGE] * 3))
    details = []
    for options in ((), ("--inputs", "real.npz")):
        ship(export(lambda x: x.cumsum(1).double().float().cumsum(2), IMAGE))
        details.append(report(path, "--fix", *options)["models"][0]["verification"]["detail"])
    first, second = (int(re.search(r"on (\d+) inputs", line)[1]) for line in details)
    assert second == first + 3


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".pt2", ".pte"])
@pytest.mark.parametrize(
    ("calibrated_on", "is_far"),
    [(lambda x: x * 255, True), (torch.sigmoid, True), (lambda x: x.flip(1, 2) * 1.3, False)],
    ids=["bytes", "one-sided", "similar"],
)
def test_a_scale_that_moved_far_fails_the_review(suffix, calibrated_on, is_far):
    def check_in(**options):
        program = quantized(network(), IMAGE, **options)
        return ship(program) if suffix == ".pte" else "model.pt2"

    git("init")
    git("add", check_in())
    git("commit", "-m", "first")
    options = (check_in(calibrated_on=calibrated_on), "--since", "HEAD", "--select", "moved-scale")
    done = edgelint(*options, "--output-format", "markdown")
    assert (done.code, "moved far |" in done.out) == (int(is_far), is_far)
    assert ("first that of input of [1, 4, 12, 12]" in edgelint(*options).out) == is_far


@pytest.mark.slow
def test_fixing_a_ruined_model_passes_the_review():
    quantized(*attention(-1e4), path="ruined.pt2")
    quantized(*attention(-20.0), path="sound.pt2")
    for *files, severity in (
        ("sound.pt2", "ruined.pt2", "warning"),
        ("ruined.pt2", "sound.pt2", "note"),
    ):
        done = edgelint("diff", *files, "--output-format", "json")
        moved = [
            n["severity"] for n in json.loads(done.out)["findings"] if n["rule"] == "moved-scale"
        ]
        assert moved == [severity]


INDEXING = {
    "an offset": lambda m, x: m.table(x + 2),
    "a factor": lambda m, x: m.table.weight[(x * 2).clamp(max=9)],
    "a cat": lambda m, x: m.table(torch.cat([x, x], 1)),
    "a mask": lambda m, x: m.table(x) * ((x + 1) & 1)[..., None],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", INDEXING)
def test_what_the_quantizer_fails_on_is_predicted_and_fixed(name):
    layers = {"table": lambda: nn.Embedding(16, 16), "a": linear}
    model, tokens = seeded(lambda m, x: m.a(INDEXING[name](m, x)), **layers), torch.arange(8)[None]
    with pytest.raises(Exception, match=r"(?i)long|float|int"):
        quantized(model, tokens).module()(tokens)
    path = save(export(model, tokens), "float.pt2")
    assert not findings(path, "--select", "quantizer-failure", *INSTALLED)
    options = (path, "--will-quantize", "--select", "quantizer-failure")
    assert [finding["severity"] for finding in findings(*options, *INSTALLED)] == ["error"]
    assert [finding["severity"] for finding in findings(*options)] == [
        "error" if name == "a cat" else "note"
    ]
    assert not report(*options, "--fix", "--verify")["findings"]
    assert decibels(model, program := quantized(load(path).module(), tokens)) > 25
    assert not [finding for finding in findings(ship(program)) if finding["severity"] == "error"]
