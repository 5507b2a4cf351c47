"""`--profile`, alone and beside a base version. The pinned ExecuTorch has no tracer."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import releases
from exports import export, noise, save
from helpers import DATA, edgelint, findings, in_subprocess, report
from pte_files import write_stock_pte
from quantized_models import IMAGE, conv, quantized, seeded, ship
from revisions import commit
from toolchain import lower, run

pytestmark = pytest.mark.usefixtures("shared_worker")
TOKENS = {"inputs": ({1: torch.export.Dim("tokens", max=64)},)}


class Upsampling(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Conv2d(3, 8, 3), nn.Conv2d(8, 8, 1)
        self.pool = nn.AvgPool2d(5, 1, 2, divisor_override=3)

    def forward(self, x):
        return self.last(torch.erf(self.pool(self.first(x))))


def forecast_of(*arguments):
    (forecast,) = report(*arguments, "--profile")["models"][0]["forecasts"]
    return forecast


def with_the_tracer(*arguments):
    environment = releases.environment_for(releases.NAMES[-1])
    done = in_subprocess(*arguments, "--profile", "--output-format", "json", env=environment)
    assert done.code < 2, done.err
    return json.loads(done.out)


def text_model():
    layers = {"table": lambda: nn.Embedding(2, 8), "a": lambda: nn.Linear(8, 8)}
    model = seeded(lambda m, x: m.a(m.table(x)).cumsum(1), **layers)
    return export(model, torch.ones(1, 5, dtype=torch.int64), dynamic_shapes=TOKENS)


def test_without_a_tracer_the_total_is_measured_at_the_sizes_that_are_named():
    ship(text_model())
    assert "[1, 64], the largest that it takes" in edgelint("model.pte").out
    run = edgelint("model.pte", "--profile")
    assert "seeded inputs of [1, 64]" in run.out
    assert "has no event tracer" in run.err and "1.5 measures each kernel" in run.err
    np.savez("real.npz", np.zeros((1, 9), np.int64))
    found = forecast_of("model.pte", "--inputs", "real.npz")
    assert (found["time_basis"], found["time_shares_basis"]) == ("measured", "estimated")
    assert (found["timed_shapes"], found["profile"]["inputs"]) == ([[1, 9]], "1 real input")
    assert found["milliseconds"] > 0 and found["profile"]["load_milliseconds"] > 0
    assert "--profile runs it" in edgelint("model.pte", "--lower", "--inputs", "real.npz").err


def test_a_backend_that_cannot_run_here_is_said_to_be_so():
    data = (DATA / "xnnpack-1.6.pte").read_bytes()
    Path("npu.pte").write_bytes(data.replace(b"XnnpackBackend", b"NeutronBackend"))
    (model,) = report("npu.pte", "--profile")["models"]
    assert "the runtime here lacks NeutronBackend" in model["remarks"][0]
    assert model["forecasts"][0]["milliseconds"] is None


@pytest.mark.slow
def test_a_pt2_is_lowered_and_run_on_its_samples_and_held_to_the_budgets():
    save(text_model())
    Path("edgelint.toml").write_text("profile = true\nbudgets = { file-size = 10 }")
    result = report("model.pt2", "--select", "over-budget")
    (found,) = result["models"][0]["forecasts"]
    assert (found["profile"]["inputs"], found["timed_shapes"]) == ("the sample inputs", [[1, 5]])
    assert f"is {found['file_bytes']:,} bytes" in result["findings"][0]["message"]


@pytest.mark.slow
def test_each_method_is_run_and_the_peak_has_the_arena():
    large = export(lambda x: x.expand(2**12, 2**12).cumsum(0).sum(), noise(1))
    write_stock_pte(
        {"large": large, "small": export(torch.sin, noise(4))}, constant_methods={"n": 1}
    )
    large, small = report("stock.pte", "--profile")["models"][0]["forecasts"]
    assert 1 <= large["profile"]["peak_memory_bytes"] / large["arena_bytes"] < 1.25
    assert large["profile"]["shapes"] != small["profile"]["shapes"]


@pytest.mark.slow
def test_xnnpack_takes_at_least_the_memory_that_is_estimated():
    ship(export(lambda x: torch.bmm(x, x.transpose(1, 2)).softmax(-1) @ x, noise(8, 1000, 8)))
    found = forecast_of("model.pte")
    beside_the_arena = found["profile"]["peak_memory_bytes"] - found["arena_bytes"]
    assert 8 * 1000 * 1000 * 4 <= found["delegate_workspace_bytes"] <= beside_the_arena


@pytest.mark.slow
def test_weights_in_a_ptd_are_traced_too():
    write_stock_pte(export(conv(), IMAGE), external_constants=True)
    (found,) = with_the_tracer("stock.pte")["models"][0]["forecasts"]
    assert (found["time_shares"], found["time_shares_basis"]) == (
        {"aten::convolution": 1},
        "measured",
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["model.pt2", "model.pte"])
def test_time_goes_to_nodes_modules_and_lines(name):
    program = export(Upsampling(), noise(1, 3, 64, 64))
    save(program), ship(program)
    result = with_the_tracer(name, "--target", "xnnpack", "--verbose")
    (found,) = result["models"][0]["forecasts"]
    shares, profile = found["time_shares"], found["profile"]
    assert set(shares) == {"XnnpackBackend", "aten::avg_pool2d", "aten::erf"}
    assert sum(node["share"] for node in profile["nodes"]) == pytest.approx(1, abs=1e-3)
    (pool,) = (node for node in profile["nodes"] if node["operator"] == "avg_pool2d")
    assert pool["share"] == pytest.approx(shares["aten::avg_pool2d"], abs=1e-5)
    assert (
        sum(
            node["backend"] == "XnnpackBackend" and "conv" in node["operator"]
            for node in profile["nodes"]
        )
        == 2
    )
    about_it = [n["time_share"] for n in result["findings"] if pool["node"] in n["nodes"]]
    assert about_it and about_it == [pytest.approx(pool["share"], abs=1e-3)] * len(about_it)
    if name == "model.pt2":
        assert profile["modules"]["pool"] == pytest.approx(pool["share"], abs=1e-5)
        assert set(profile["modules"]) == {"first", "pool", "", "last"}
        assert sum(line["share"] for line in profile["lines"]) == pytest.approx(1, abs=1e-3)


def network(gain=1):
    model = seeded(lambda m, x: m.b(m.a(x).relu()), a=conv, b=conv)
    model.b.weight.data *= gain
    return model


@pytest.mark.slow
def test_a_swapped_model_fails_only_the_budget_of_agreement():
    programs = [export(network(gain), IMAGE) for gain in (1, 0.3)]
    old, new = (run(lower(n, "xnnpack").to_executorch(), IMAGE)[0] for n in programs)
    truth = float(20 * torch.log10(old.norm() / (new - old).norm()))
    ship(programs[0]), np.savez("real.npz", IMAGE), commit(), ship(programs[1])
    options = ("model.pte", "--since", "HEAD", "--inputs", "real.npz")
    done = edgelint(*options, "--profile")
    assert done.code == 0
    assert f"output 0 agrees to {truth:.1f} dB" in done.out and "measured in turns" in done.out
    Path("edgelint.toml").write_text('budgets = { agreement = "30 dB" }')
    (error,) = findings(*options, "--profile")
    assert (error["severity"], error["change"]) == ("error", "new")
    assert f"agreement of output 0 of forward is {truth:.1f} dB" in error["message"]
    assert "agreement counts only with --profile" in edgelint(*options).err


@pytest.mark.slow
def test_diff_runs_a_pt2_beside_a_pte_and_a_float_model_beside_a_quantized_one():
    save(export(network(), IMAGE), "old.pt2")
    ship(export(network(), IMAGE), "same.pte")
    assert (
        "outputs: the same on seeded inputs"
        in edgelint("diff", "old.pt2", "same.pte", "--profile").out
    )
    quantized(network(), IMAGE)
    np.savez("real.npz", torch.cat([IMAGE, IMAGE / 2]))
    options = ("--profile", "--inputs", "real.npz", "--output-format", "json")
    done = edgelint("diff", "old.pt2", "model.pt2", *options)
    (found,) = json.loads(done.out)["models"][0]["forecasts"]
    assert found["side_by_side"]["inputs"].startswith("2 real inputs")
    assert found["side_by_side"]["agreement_db"] == [pytest.approx(found["sqnr_db"][0], abs=0.2)]


@pytest.mark.parametrize(
    ("ratios", "speedup"),
    [
        ([1.0, 0.7, 0.8, 0.7, 0.8], None),
        ([0.96] * 5, None),
        ([0.9, 0.7, 0.8, 0.7, 0.8], 0.8),
        ([2, 2, 3, 3, 3], 3),
    ],
)
def test_a_time_counts_as_other_only_beyond_the_noise_after_every_loading(ratios, speedup):
    from edgelint.pytorch.measure.two_versions import speedup_beyond_the_noise

    assert speedup_beyond_the_noise(ratios) == speedup
