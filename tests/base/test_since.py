"""`--since`, `edgelint diff`, and what baselines and budgets know of growth."""

import hashlib
import shutil
from pathlib import Path

import pytest

from helpers import (
    DATA,
    NET_RULES,
    assert_one_line_error,
    edgelint,
    findings,
    git,
    only,
    rules,
)
from revisions import SINCE, clone_twice, commit, comparison, fix_file, spoil


def test_the_findings_of_an_unchanged_model_do_not_fail(model):
    commit()
    assert (edgelint(*SINCE).code, edgelint().code) == (0, 1)
    assert comparison(*SINCE)["status"] == "unchanged"
    assert {finding["change"] for finding in findings(*SINCE)} == {"unchanged"}


def test_a_change_for_the_worse_fails_with_its_figures(model):
    fix_file(model), commit(), spoil(model)
    run = edgelint(*SINCE)
    assert run.code == 1
    assert "outcome: runs -> fails to lower" in run.out
    assert comparison(*SINCE)["is_worse"]
    assert {finding["change"] for finding in findings(*SINCE)} == {"new"}
    summary = edgelint(*SINCE, "--output-format", "markdown").out.splitlines()
    assert summary[6].startswith("| model.pt2 | changed | xnnpack | runs → fails to lower |")


def test_a_change_for_the_better_passes_and_names_what_is_gone(model):
    commit(), fix_file(model)
    assert edgelint(*SINCE).code == 0
    assert {finding["rule"] for finding in comparison("--since", "HEAD")["gone"]} >= NET_RULES


def test_a_finding_that_grew_fails_alone(model):
    commit(), clone_twice(model)
    changes = {finding["rule"]: finding["change"] for finding in findings("--since", "HEAD")}
    assert (changes["noop-clone"], changes["cast-chain"]) == ("grown", "unchanged")
    run = edgelint("--since", "HEAD")
    assert (run.code, "warning[cast-chain]" in run.out) == (1, False)


@pytest.mark.parametrize("is_staged", [True, False])
def test_a_rename_is_followed(model, is_staged):
    commit()
    Path("moved").mkdir()
    model.rename("moved/other name.pt2")
    git("add", "--all" if is_staged else "--refresh", ".")
    assert edgelint(*SINCE).code == 0
    assert {"status": "renamed", "old_path": "model.pt2"}.items() <= comparison(*SINCE).items()


def test_all_findings_of_an_added_model_are_new(model):
    commit(), clone_twice(shutil.copyfile(model, "second.pt2"))
    assert comparison("second.pt2", *SINCE)["status"] == "added"
    assert edgelint("second.pt2", *SINCE).code == 1


def test_an_lfs_object_is_read_if_it_is_present(model):
    data = model.read_bytes()
    name = hashlib.sha256(data).hexdigest()
    model.write_text(
        f"version https://git-lfs.github.com/spec/v1\noid sha256:{name}\nsize {len(data)}\n"
    )
    commit(), spoil(model), fix_file(model)
    assert_one_line_error(edgelint(*SINCE), "model.pt2", "git lfs fetch origin")
    held = Path(".git/lfs/objects", name[:2], name[2:4], name)
    held.parent.mkdir(parents=True)
    held.write_bytes(data)
    assert comparison(*SINCE)["gone"]


def test_a_shallow_clone_is_told_a_command_that_works(model, project, monkeypatch):
    commit(), git("switch", "--create", "topic"), fix_file(model), commit()
    git("clone", "--depth=1", project.as_uri(), "shallow")
    monkeypatch.chdir("shallow")
    run = edgelint("--since", "origin/main")
    assert_one_line_error(run, "origin/main", "shallow")
    git(*run.err.split("`")[1].split()[1:])
    assert comparison("--since", "origin/main")["gone"]


@pytest.mark.parametrize("name", ["absent", "--output=written"])
def test_an_unknown_revision_is_named(model, name):
    commit()
    assert_one_line_error(edgelint(f"--since={name}"), name, "no such revision")
    assert not Path("written").exists()


def test_fixing_a_broken_file_does_not_fail(model):
    model.write_text("broken"), commit(), spoil(model), fix_file(model)
    run = edgelint(*SINCE)
    assert (run.code, "cannot be compared" in run.out) == (0, True)


@pytest.mark.parametrize(("limit", "is_over"), [("+0", True), ("+1", False), ("+50%", False)])
def test_a_budget_may_be_a_growth(model, limit, is_over):
    commit(), clone_twice(model)
    Path("edgelint.toml").write_text(f'target = "portable"\nbudgets.cpu-operators = "{limit}"')
    assert ("over-budget" in rules("--since", "HEAD"), "over-budget" in rules()) == (is_over, False)


def test_a_budget_holds_for_the_forecast(model):
    Path("edgelint.toml").write_text('target = "portable"\nbudgets.cpu-operators = 1')
    assert "is predicted to be" in only("over-budget")["message"]


def test_a_baseline_does_not_swallow_growth_unless_it_is_of_version_1(model):
    edgelint("--write-baseline", "accepted.json")
    clone_twice(model)
    assert rules("--baseline", "accepted.json") == {"noop-clone"}
    shutil.copyfile(DATA / "baseline-v1.json", "accepted.json")
    assert rules("--baseline", "accepted.json") == set()


@pytest.mark.parametrize("format", ["text", "json", "sarif", "github", "markdown", "html"])
def test_diff_takes_a_revision_in_every_format(model, format):
    fix_file(model), commit(), spoil(model)
    run = edgelint("diff", "HEAD:model.pt2", model, "--output-format", format)
    assert (run.code, "noop-clone" in run.out, "aten.clone.default" in run.out) == (0, True, True)
    assert edgelint("diff", "HEAD:model.pt2", "HEAD:./model.pt2").out == "No differences.\n"
