"""`--since` fails a worse model, and passes an innocent change, however the change is made."""

import json
import shutil
from pathlib import Path

import pytest

from helpers import DATA, NET_RULES, ROOT, edgelint, edit, findings, git, report, rules, tool
from revisions import SINCE, clone_twice, commit, comparison, fix_file, spoil

CONFIG, HEAD = Path("edgelint.toml"), ("--since", "HEAD")


def test_what_the_base_branch_did_later_does_not_count(model):
    commit(), git("branch", "topic"), fix_file(model), commit(), git("switch", "topic")
    Path("README").write_text("words"), commit()
    assert edgelint("--since", "main").code == 0
    assert comparison("--since", "main")["status"] == "unchanged"
    assert "noop-clone" in edgelint("diff", "main:model.pt2", model).out


@pytest.fixture
def submodule(model, tmp_path_factory):
    library = tmp_path_factory.mktemp("library")
    fix_file(shutil.move(model, library / "model.pt2"))
    commit(library), git("init", "--initial-branch=main")
    git("-c", "protocol.file.allow=always", "submodule", "add", library.as_uri(), "models")
    commit()
    return Path("models")


def test_a_submodule_is_compared_at_the_commit_that_the_revision_names(submodule, monkeypatch):
    assert comparison(*SINCE)["status"] == "unchanged"
    spoil(submodule / "model.pt2"), commit(submodule)
    assert (edgelint(*SINCE).code, comparison(*SINCE)["is_worse"]) == (1, True)
    monkeypatch.chdir(submodule)
    assert comparison(*SINCE)["status"] == "unchanged"


@pytest.mark.parametrize(
    ("before", "after", "new"),
    [
        ('target = "portable"', 'target = "xnnpack"', "backend-failure"),
        ('target = "portable"', 'target = ["portable", "xnnpack"]', "backend-failure"),
        ('target = "portable"', 'target = "portable"\nbudgets.cpu-operators = 1', "over-budget"),
        ('exclude = ["*.pt2"]', "", "noop-clone"),
        ('ignore = ["noop-clone"]', "", "noop-clone"),
        ('per-file-ignores = {"*.pt2" = ["noop-clone"]}', "", "noop-clone"),
        ('target = "portable"', 'target = "portable"\nfail-on = "note"  # a remark', None),
        ("target = [", "", None),
    ],
)
@pytest.mark.parametrize("named", [(), ("--config", CONFIG)])
def test_each_version_is_judged_by_its_own_settings(model, before, after, new, named):
    CONFIG.write_text(before), commit(), CONFIG.write_text(after)
    options = (*HEAD, "--executorch", "1.4", *named)
    news = {finding["rule"] for finding in findings(*options) if finding["change"] != "unchanged"}
    assert new in news if new else not news
    assert edgelint(*options).code == bool(new)


def test_a_move_into_an_override_is_judged_by_the_override(model):
    CONFIG.write_text('target = "portable"\n[[overrides]]\npaths = ["phone/"]\ntarget = "xnnpack"')
    commit(), Path("phone").mkdir(), model.rename("phone/model.pt2")
    run = edgelint(*HEAD, "--executorch", "1.4")
    assert (run.code, "setting target: portable -> xnnpack" in run.out) == (1, True)


def test_the_old_configuration_is_only_data(model):
    Path("planted.py").write_text("open('marker', 'w')")
    CONFIG.write_text('python-models = ["planted.py:build"]\nfix = true\nlower = true')
    commit(), CONFIG.write_text('target = "portable"')
    assert not report(*HEAD)["errors"] and not Path("marker").exists()
    assert model.read_bytes() == (DATA / "torch-2.13.pt2").read_bytes()


def test_a_configuration_that_git_ignores_holds_for_both(model):
    Path(".gitignore").write_text(CONFIG.name), CONFIG.write_text('target = "xnnpack"'), commit()
    assert edgelint(*HEAD, "--executorch", "1.4").code == 0


def test_a_model_that_is_renamed_and_exported_again_keeps_its_growth_budget(model):
    CONFIG.write_text('target = "portable"\nbudgets.cpu-operators = "+0"')
    shutil.copyfile(ROOT / "examples/clean.pt2", "other.pt2"), commit(), Path("other.pt2").unlink()
    clone_twice(model.rename("detector.pt2"))
    result = report(*HEAD)
    assert (result["models"][0]["comparison"]["old_path"], result["deleted"]) == (
        "model.pt2",
        ["other.pt2"],
    )
    assert "over-budget" in rules(*HEAD)


@pytest.mark.parametrize("format", ["text", "github", "markdown", "html"])
def test_a_deleted_model_is_mentioned(model, format):
    commit(), model.unlink()
    run = edgelint(*HEAD, "--output-format", format)
    assert (run.code, "model.pt2" in run.out, "deleted" in run.out) == (0, True, True)


@pytest.mark.parametrize("through", ["store/first.bin", "linked/first.bin", "outside"])
def test_a_symbolic_link_is_followed_in_both_versions(model, through, tmp_path_factory):
    Path("store").mkdir(), Path("linked").symlink_to("store")
    real = (
        tmp_path_factory.mktemp("outside") / "a.bin" if through == "outside" else "store/first.bin"
    )
    fix_file(shutil.move(model, real))
    model.symlink_to(real if through == "outside" else through), commit()
    assert comparison(*SINCE)["status"] == "unchanged"
    spoil("store/second.bin"), model.unlink(), model.symlink_to("store/second.bin")
    assert edgelint(*SINCE).code == 1


@pytest.mark.parametrize("way", ["--assume-unchanged", "--skip-worktree", "GIT_LITERAL_PATHSPECS"])
def test_telling_git_to_look_away_hides_no_change(model, way, monkeypatch):
    fix_file(model), commit()
    git("update-index", way, model) if way.startswith("-") else monkeypatch.setenv(way, "1")
    assert comparison(*SINCE)["status"] == "unchanged"
    spoil(model)
    assert (edgelint(*SINCE).code, comparison(*SINCE)["is_worse"]) == (1, True)


@pytest.mark.parametrize("storage", [None, "elsewhere", "absolute"])
def test_with_real_git_lfs(model, storage, tmp_path_factory):
    tool("git-lfs"), git("init", "--initial-branch=main"), git("lfs", "install", "--local")
    if storage:
        git(
            "config",
            "lfs.storage",
            tmp_path_factory.mktemp("lfs") if storage == "absolute" else storage,
        )
    git("lfs", "track", "*.pt2"), fix_file(model), commit()
    assert git("cat-file", "blob", "HEAD:model.pt2").startswith("version https://git-lfs")
    git("update-index", "--assume-unchanged", model)
    assert comparison(*SINCE)["status"] == "unchanged"
    spoil(model)
    assert comparison(*SINCE)["is_worse"]


def test_an_edit_to_a_findings_line_is_no_new_finding(model):
    commit()
    edit(
        model, lambda parsed: parsed.update(json.loads(json.dumps(parsed).replace("y = ", "z = ")))
    )
    assert (edgelint(*HEAD).code, comparison(*HEAD)["gone"]) == (0, [])


def test_a_baseline_holds_the_figure_of_a_budget(model):
    CONFIG.write_text('target = "portable"\nbudgets.cpu-operators = 1')
    edgelint("--write-baseline", "accepted.json")
    options = ("--baseline", "accepted.json", "--select", "over-budget")
    assert not findings(*options)
    clone_twice(model)
    (grown,) = findings(*options)
    assert "the baseline accepts" in grown["message"]


def test_a_baseline_of_version_2_covers_what_it_did_and_asks_to_be_written_again(model):
    CONFIG.write_text('target = "portable"\nbudgets.cpu-operators = 1')
    run = edgelint("--baseline", shutil.copyfile(DATA / "baseline-v2.json", "accepted.json"))
    assert (run.code, "no findings" in run.out, "write it again" in run.err) == (0, True, True)


def test_a_baseline_of_version_3_covers_what_it_did():
    for name in ("torch-2.13.pt2", "attention-1.4.pte", "portable-1.6.pte", "baseline-v3.json"):
        shutil.copyfile(DATA / name, name)
    left = findings("--target", "xnnpack", "--baseline", "baseline-v3.json")
    # The release that wrote it did not look inside a delegate.
    assert [(f["rule"], f["severity"], "inside" in f["message"]) for f in left] == [
        ("permute-chain", "note", True)
    ]


@pytest.mark.parametrize("options", [("--select", "cast-chain"), ("--ignore", "noop-clone")])
@pytest.mark.parametrize("is_old", [False, True])
def test_writing_a_baseline_for_some_rules_keeps_the_others(model, options, is_old):
    edgelint("--write-baseline", "accepted.json")
    if is_old:
        shutil.copyfile(DATA / "baseline-v1.json", "accepted.json")
    edgelint("--write-baseline", "accepted.json", *options)
    listed = json.loads(Path("accepted.json").read_text())["findings"]
    assert {finding["rule"] for finding in listed} >= NET_RULES
    assert not findings("--baseline", "accepted.json")


def test_show_and_check_count_the_same_cpu_operators():
    for name in ("portable-1.6.pte", "attention-1.4.pte"):
        forecast = report(DATA / name)["models"][0]["forecasts"][0]
        count = sum(forecast["cpu_operators"].values())
        assert f"CPU operators: {count}\n" in edgelint("show", DATA / name).out
