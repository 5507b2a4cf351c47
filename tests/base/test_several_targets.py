import json
from pathlib import Path

import pytest

import edgelint as api
from helpers import FIX, assert_one_line_error, edgelint, findings, only, operators, report, rules

BOTH = ("--target", "portable", "--target", "xnnpack")


def targets(*arguments):
    return [forecast["target"] for forecast in report(*arguments)["models"][0]["forecasts"]]


def test_every_way_to_name_them(model):
    wanted = ["portable", "xnnpack"]
    assert targets(*BOTH) == targets("--target", "portable, XNNPACK,portable") == wanted
    assert {name for finding in api.check(model, target=wanted) for name in finding.targets} == {
        *wanted
    }
    Path("edgelint.toml").write_text(f"target = {wanted}")
    assert (targets(), targets("--target", "vulkan")) == (wanted, ["vulkan"])


@pytest.mark.parametrize("name", ["xnnpack,vulcan", "coreml+", "generic+xnnpack"])
def test_a_bad_name_is_an_error(model, name):
    Path("edgelint.toml").write_text(f'target = "{name}"')
    assert_one_line_error(edgelint(), "edgelint.toml")


def test_a_finding_appears_once_with_its_targets_and_its_worst_severity(model):
    clone = only("noop-clone", *BOTH)
    assert (clone["targets"], clone["severity"]) == (["portable", "xnnpack"], "warning")
    assert only("noop-clone", "--target", "xnnpack")["severity"] == "note"
    assert [finding["targets"] for finding in findings(*BOTH, "--select", "int64-cast")] == []


def test_the_summary_is_a_table(model):
    _, head, portable, xnnpack, *_ = edgelint(*BOTH, "--executorch", "1.4").out.splitlines()
    assert head.split()[:4] == ["target", "outcome", "delegate", "calls"]
    assert portable.split()[:3] == ["portable", "runs", "0"]
    assert xnnpack.split()[:4] == ["xnnpack", "fails", "to", "lower"]


def test_one_targets_baseline_hides_nothing_of_anothers(model):
    edgelint("--target", "xnnpack", "--write-baseline", "accepted.json")
    assert only("noop-clone", *BOTH, "--baseline", "accepted.json")["targets"] == ["portable"]
    edgelint("--target", "portable", "--write-baseline", "accepted.json")
    assert rules(*BOTH, "--baseline", "accepted.json") == set()
    assert json.loads(Path("accepted.json").read_text())["version"] == 3


def test_a_fix_that_one_target_does_not_want_is_held_back(model):
    run = edgelint("--target", "xnnpack,qnn", *FIX)
    assert "held back 1 unfused-pad-maxpool, as qnn wants it as it is" in run.out
    assert ("pad" in operators(model), "clone" in operators(model)) == (True, False)


def test_a_plus_is_one_lowering(model):
    assert targets("--target", "coreml+xnnpack") == ["coreml+xnnpack"]


@pytest.mark.parametrize("target", ["vulkan", "coreml", "ethos-u55", "cortex-m", "vgf", "qnn"])
def test_a_target_that_does_not_run_here_says_so(model, target):
    edgelint(*FIX)
    assert "not run" in edgelint("--target", target).out.splitlines()[0]
