"""A budget always counts, and a baseline accepts all that it was given."""

import shutil
from itertools import product
from pathlib import Path

import pytest

from helpers import DATA, edgelint, edit, findings, graph_of, only

MODELS = sorted(path.name for path in DATA.iterdir() if path.suffix in (".pt2", ".pte", ".bpte"))


@pytest.mark.parametrize(
    "budget",
    ['file-size = "100 B"', 'arena-size = "1 B"', "delegate-calls = 0", "cpu-operators = 0"],
)
def test_with_no_target_a_budget_holds_for_the_forecast_that_is_shown(model, budget):
    Path("edgelint.toml").write_text(f"[budgets]\n{budget}")
    finding = only("over-budget", model)
    assert (finding["severity"], finding["message"].endswith(", on xnnpack")) == ("error", True)


def assert_a_baseline_silences(path, *options):
    assert edgelint(path, *options, "--write-baseline", "accepted.json").code == 0
    run = edgelint(path, *options, "--baseline", "accepted.json", "--fail-on", "note")
    assert (run.code, run.err) == (0, "")


@pytest.mark.parametrize(("name", "target"), list(product(MODELS, ["generic", "xnnpack,ethos-u"])))
def test_a_baseline_accepts_what_it_was_given(name, target):
    Path("edgelint.toml").write_text("[budgets]\nfile-size = 1\narena-size = 1\ncpu-operators = 0")
    assert_a_baseline_silences(shutil.copy(DATA / name, name), "--target", target)


def test_also_where_lines_differ_only_in_a_comment(model):
    def clone_twice(parsed):
        graph = graph_of(parsed)
        clone, after = graph["nodes"][1:3]
        trace = (
            clone["metadata"]["stack_trace"].replace("line 11", "line 10").rstrip() + "  # again"
        )
        second = {"as_tensor": {"name": "again"}}
        reads = [{**clone["inputs"][0], "arg": clone["outputs"][0]}]
        again = {"inputs": reads, "outputs": [second], "metadata": {"stack_trace": trace}}
        graph["nodes"].insert(2, clone | again | {"name": "again"})
        graph["tensor_values"]["again"], after["inputs"][0]["arg"] = (
            graph["tensor_values"]["clone"],
            second,
        )

    found = findings(edit(model, clone_twice), "--select", "noop-clone")
    assert len(found) == 2
    assert_a_baseline_silences(model, "--select", "noop-clone")
