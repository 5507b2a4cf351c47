"""`--lower`, through the command and the API."""

import json
import pickle
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

import edgelint as api
from deployments import worker
from edgelint.run.runner import Runner
from edgelint_passes.forecast.forecast import Forecast
from edgelint_passes.lowering import linking
from edgelint_passes.lowering.outcomes import Cause, Failure, Outcome
from exports import Function, dynamic, noise, saved
from helpers import edgelint, members, report, write_zip

ROWS, IMAGE = noise(4, 8), noise(1, 4, 8, 8)


@pytest.fixture(autouse=True)
def one_worker(monkeypatch):
    monkeypatch.setattr(Runner, "_worker", worker())


@pytest.fixture
def without_a_forecast(monkeypatch):
    monkeypatch.setattr(Forecast, "problems", [])


def lowered(path, target, *options):
    result = report(path, "--lower", "--target", target, *options)
    errors = [finding for finding in result["findings"] if finding["severity"] == "error"]
    return result["models"][0]["forecasts"][0], errors


def around(step):
    def model(x):
        y = x.erf()
        y = step(y)
        return y.erf()

    return model


@pytest.mark.parametrize("form", ["aten", "edge"])
def test_a_working_model_is_measured_with_the_installed_release(form):
    path = saved(around(torch.sigmoid), ROWS, form=form)
    forecast, errors = lowered(path, "xnnpack")
    assert (forecast["basis"], forecast["outcome"], errors) == ("lowered", "runs", [])
    assert (forecast["delegate_calls"], forecast["cpu_operators"]) == (1, {"aten::erf": 2})
    run = edgelint(path, "--lower", "--executorch", "1.5")
    assert "on xnnpack (lowered, ExecuTorch 1.4.1): runs" in run.out
    assert "uses the installed ExecuTorch 1.4.1, and not 1.5" in run.err


@pytest.mark.parametrize(
    ("step", "target", "outcome", "message"),
    [
        (lambda y: y.cumprod(1), "xnnpack", "fails to lower", "not in Core ATen"),
        (lambda y: y.sort()[0], "portable", "fails to load", "'aten::sort.values' not found"),
        (lambda y: F.pad(y, (-1, 1)), "portable", "fails to run", "Padding values must be"),
        (lambda y: F.max_pool2d(y, 2), "xnnpack", "fails to lower", "IndexError"),
    ],
)
def test_a_failure_that_nobody_predicted_is_on_its_line(
    without_a_forecast, step, target, outcome, message
):
    path = saved(around(step), IMAGE)
    forecast, (error,) = lowered(path, target, "--ignore", "unsupported-maxpool")
    assert (forecast["outcome"], error["rule"]) == (outcome, "lowering-failure")
    assert message in error["message"]
    assert "erf" not in error["nodes"][0]
    assert error["recorded"]


def test_an_abort_is_an_error_and_the_next_model_is_still_lowered(without_a_forecast):
    saved(lambda x: x.sum(), ROWS, path="b.pt2")
    saved(lambda x: x.tril(), noise(*[1] * 17), path="a.pt2")
    result = report("a.pt2", "b.pt2", "--lower", "--target", "portable")
    first, second = (checked["forecasts"][0]["outcome"] for checked in result["models"])
    assert (first.startswith("fails"), second) == (True, "runs")


def test_wrong_results_and_a_second_dynamic_size_are_found(without_a_forecast):
    forecast, (error,) = lowered(saved(torch.sigmoid, ROWS.t()), "xnnpack")
    assert (forecast["outcome"], "differs from PyTorch's" in error["message"]) == (
        "wrong results",
        True,
    )
    path = saved(lambda x: torch.mul(*x.split(4, 1)), ROWS, **dynamic({0: Dim("n", max=8)}))
    assert "at another dynamic size" in lowered(path, "portable")[1][0]["message"]


def test_a_prediction_gets_executorchs_words_or_is_dropped(monkeypatch):
    _, (error,) = lowered(saved(lambda x: x.sort()[0], ROWS), "portable")
    assert (error["rule"], "ExecuTorch says" in error["message"]) == ("missing-kernel", True)

    wrong = Failure(Outcome.FAILS_TO_RUN, Cause.ARGUMENTS, "a mistake")
    monkeypatch.setattr(linking, "missing_kernel", lambda *_, **__: wrong)
    path = saved(torch.sin, ROWS)
    assert [finding.rule for finding in api.check(path, target="portable")] == ["refused-arguments"]
    assert "refused-arguments" not in [
        finding.rule for finding in api.check(path, target="portable", lower=True)
    ]


def test_it_comes_from_the_configuration_too():
    Path("edgelint.toml").write_text('lower = true\ntarget = "portable"')
    path = saved(torch.sin, ROWS)
    for options, basis in (((), "lowered"), (("--no-lower",), "predicted")):
        assert report(path, *options)["models"][0]["forecasts"][0]["basis"] == basis


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung").absolute(),)


@pytest.mark.parametrize("member", ["sample_inputs/model.pt", "weights/weight_0"])
def test_nothing_in_the_file_is_unpickled(member):
    path = saved(torch.nn.Linear(8, 8), ROWS)
    contents = members(path) | {f"model/data/{member}": pickle.dumps(Trap())}
    table = json.loads(contents["model/data/weights/model_weights_config.json"])
    table["config"]["weight"]["use_pickle"] = "weight" in member
    contents["model/data/weights/model_weights_config.json"] = json.dumps(table)
    (model,) = report(write_zip(path, contents), "--lower")["models"]
    assert "is not unpickled" in model["remarks"][0]
    assert (model["forecasts"][0]["basis"], Path("sprung").exists()) == ("predicted", False)


def test_fixes_are_for_the_installed_release_too():
    """Later releases take an expanded sample."""
    torch.export.save(
        torch.export.export(Function(torch.add), (ROWS[:1].expand(4, 8), ROWS)), "model.pt2"
    )
    facts, errors = lowered("model.pt2", "portable", "--fix", "--unsafe-fixes", "--no-verify")
    assert (facts["outcome"], errors) == ("runs", [])
