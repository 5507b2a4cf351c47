import json
import shutil
from pathlib import Path

import pytest

from helpers import (
    DATA,
    FIX,
    NET_RULES,
    assert_one_line_error,
    edgelint,
    findings,
    only,
    report,
    rules,
    set_metadata,
)


def put(path, text=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if text is None:
        shutil.copyfile(DATA / "torch-2.13.pt2", path)
    else:
        Path(path).write_text(text)
    return Path(path)


def checked(*arguments):
    return [Path(checked["path"]).as_posix() for checked in report(*arguments)["models"]]


def unused(*arguments):
    return [silence["what"] for silence in report(*arguments)["unused_silences"]]


def test_the_nearest_configuration_governs_each_model():
    put("pyproject.toml", '[tool.edgelint]\nselect = ["noop-clone"]')
    put("a/pyproject.toml", '[project]\nname = "says-nothing-of-it"')
    put("b/pyproject.toml", '[tool.edgelint]\nselect = ["pooling"]')
    put("b/edgelint.toml", 'select = ["cast-chain"]')
    assert rules(put("a/deep/model.pt2")) == {"noop-clone"}
    assert rules(put("b/model.pt2")) == {"cast-chain"}
    assert rules("b/model.pt2", "--config", "pyproject.toml") == {"noop-clone"}
    assert rules("b/model.pt2", "--isolated") >= NET_RULES
    assert rules("b/model.pt2", "--select", "pooling") == {"unfused-pad-maxpool"}


def test_overrides_ship_one_repository_to_several_targets():
    put(
        "edgelint.toml",
        'target = "portable"\nselect = ["noop-clone"]\n'
        '[[overrides]]\npaths = ["android/"]\ntarget = "xnnpack"',
    )
    put("android/model.pt2"), put("mcu/model.pt2")
    assert [finding["severity"] for finding in findings()] == ["note", "warning"]
    assert [finding["severity"] for finding in findings("--target", "portable")] == [
        "warning",
        "warning",
    ]


def test_fix_options_come_from_the_configuration_too(model):
    put("edgelint.toml", 'fix = true\nverify = false\nfail-on = "note"\nignore = ["cast-chain"]')
    assert edgelint("--no-fix").code == 1
    assert edgelint().code == 0
    assert rules("--isolated") == {"cast-chain"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('traget = "qnn"', "unknown key 'traget'; did you mean 'target'?"),
        ("unsafe_fixes = true", "did you mean 'unsafe-fixes'?"),
        ('target = "ethosu"', "did you mean 'ethos-u'?"),
        ('ignore = ["noop-clon"]', "did you mean 'noop-clone'?"),
        ('select = "casts"', "expected a list"),
        ('fix = "false"', "expected true or false"),
        ("[budgets]\narena = 1", "did you mean 'arena-size'?"),
        ('budgets.file-size = "1,5 MB"', "expected a size"),
        ('[[overrides]]\ntarget = "qnn"', "needs `paths`"),
        ('[[overrides]]\npaths = ["a"]\nexclude = ["b"]', "belongs at the top"),
        ("version = 2", "upgrade"),
        ("target = ", "line 1"),
    ],
)
def test_a_bad_configuration_is_one_line_and_nothing_is_fixed(model, text, words):
    put("edgelint.toml", text + "\n")
    assert_one_line_error(edgelint(*FIX), "edgelint.toml", words)
    assert rules("--isolated") >= NET_RULES


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_are_read(model, encoding):
    Path("edgelint.toml").write_bytes(
        "select = ['casts']\r\nexclude = ['.\\old\\']\r\n".encode(encoding)
    )
    put("old/model.pt2")
    assert (rules(), checked()) == ({"cast-chain"}, ["model.pt2"])


def test_a_walk_honours_gitignore_and_skips_environments():
    put(".gitignore", "build/\n*.tmp.pt2\n")
    put("a/.gitignore", "!kept.tmp.pt2\nlocal.pt2\n")
    put("env/pyvenv.cfg", "")
    for path in (
        "build/x.pt2",
        "env/x.pt2",
        "a/x.tmp.pt2",
        "a/kept.tmp.pt2",
        "a/local.pt2",
        "b/local.pt2",
    ):
        put(path)
    assert checked() == ["a/kept.tmp.pt2", "b/local.pt2"]
    assert checked("a") == ["a/kept.tmp.pt2"]
    assert checked("build", "a/local.pt2") == ["build/x.pt2", "a/local.pt2"]


def test_excludes_apply_to_named_files_too():
    put("edgelint.toml", 'exclude = ["vendor"]')
    run = edgelint(put("vendor/model.pt2"))
    assert run.code == 0
    assert "no models found in vendor/model.pt2 (1 excluded" in run.err.replace("\\", "/")


def test_finding_no_model_is_said_plainly():
    assert edgelint() == (0, "", "warning: no models found in .\n")


def comment(source, line, text):
    lines = source.read_text().split("\n")
    lines[line - 1] += f"  {text}"
    source.write_text("\n".join(lines))


SILENCES = {
    "path": lambda source: put("edgelint.toml", 'per-file-ignores."*.pt2" = ["noop-clone"]'),
    "module": lambda source: put("edgelint.toml", 'per-module-ignores."layers.*" = ["noop-clone"]'),
    "comment": lambda source: comment(source, 11, "# edgelint: ignore[cast-chain, noop-clone]"),
    "bare comment": lambda source: comment(source, 11, "# noqa  # edgelint: ignore"),
    "baseline": lambda source: (
        edgelint("--select", "noop-clone", "--write-baseline", "accepted.json"),
        put("edgelint.toml", 'baseline = "accepted.json"'),
    ),
}


@pytest.mark.parametrize("way", SILENCES)
def test_a_silenced_finding_is_not_reported_or_fixed_and_a_spent_silence_is(way, model, source):
    set_metadata(model, nn_module_stack="k,,Net;k,layers.3.mlp,Mlp")
    SILENCES[way](source)
    assert rules() == NET_RULES - {"noop-clone"} | {"leftover-assert"}
    spent = unused()
    assert spent == ["edgelint: ignore[cast-chain]"] * (way == "comment")
    assert not rules(*FIX)
    assert "aten.clone" in edgelint("show", model).out

    shutil.copyfile(DATA / "torch-2.13.pt2", model)
    hidden = source.rename("hidden")
    edgelint("--isolated", *FIX)
    hidden.rename(source)
    assert len(unused()) == len(spent) + 1
    assert "unused silence" in edgelint().err
    assert edgelint("--hide-unused-silences").err == ""


def test_a_silence_for_a_rule_that_did_not_run_is_not_called_unused(model, source):
    comment(source, 11, "# edgelint: ignore[noop-clone]")
    assert unused("--select", "casts") == []


def test_a_module_glob_silences_no_other_module(model):
    set_metadata(model, nn_module_stack="k,layers.31.mlp,Mlp")
    put("edgelint.toml", 'per-module-ignores."layers.3" = ["ALL"]')
    assert rules() >= NET_RULES


def test_a_baseline_survives_a_re_export_and_hides_nothing_new(model, monkeypatch):
    assert edgelint("--select", "casts,copies", "--write-baseline", "accepted.json").code == 0
    shutil.copyfile(DATA / "edge-1.6.pt2", model)
    monkeypatch.chdir(put("other/model.pt2").parent)
    new = {"unfused-pad-maxpool", "delegate-split"}  # XNNPACK leaves an edge program's max-pool
    assert rules("../model.pt2", "--baseline", "../accepted.json") == new
    assert only("noop-clone", "model.pt2", "--baseline", "../accepted.json")


def test_writing_a_baseline_keeps_the_entries_of_other_models():
    for name in ("a.pt2", "b.pt2"):
        edgelint(put(name), "--write-baseline", "accepted.json")
    assert findings("--baseline", "accepted.json") == []
    Path("a.pt2").unlink()
    assert len(unused("--baseline", "accepted.json")) == 4


def test_a_version_1_baseline_still_opens(model):
    shutil.copyfile(DATA / "baseline-v1.json", "accepted.json")
    assert findings("--baseline", "accepted.json") == []


@pytest.mark.parametrize(
    "content",
    [{"version": 4, "findings": []}, {"version": 1}, [], {"version": 1, "findings": [{"path": 3}]}],
)
def test_what_is_not_a_baseline_is_neither_used_nor_overwritten(model, content):
    path = put("accepted.json", json.dumps(content))
    assert_one_line_error(edgelint("--baseline", path), path)
    assert_one_line_error(edgelint("--write-baseline", path), path)
    assert json.loads(path.read_text()) == content


@pytest.mark.parametrize(
    "rest",
    [
        "(cast-chain)",
        ": cast-chain",
        "=cast-chain",
        " cast-chain",
        "[cast-chain",
        "[]",
        "-file",
        " - cast-chain",
    ],
)
def test_a_malformed_comment_silences_nothing_and_says_so(model, source, rest):
    comment(source, 11, f"# edgelint: ignore{rest}")
    run = edgelint(model, shutil.copyfile(model, "twin.pt2"), "--hide-unused-silences")
    assert "noop-clone" in run.out
    assert run.err.count("the comment at models/net.py:11 silences nothing") == 1


@pytest.mark.parametrize(
    "text",
    [
        "# edgelint: ignore  # it keeps a copy",
        "# edgelint: ignore -- it keeps a copy",
        "#edgelint:ignore [noop-clone] it keeps a copy",
        "# Edgelint: IGNORE[Noop-Clone]",
        "# edgelint: ignore[ALL]",
    ],
)
def test_a_comment_may_give_a_reason_in_any_case(model, source, text):
    comment(source, 11, text)
    run = edgelint(model)
    assert ("noop-clone" in run.out, run.err) == (False, "")


def test_a_walk_passes_over_the_attribute_files_of_macos(model):
    Path("._model.pt2").write_bytes(b"\0\5\x16\7\0\2\0\0Mac OS X")
    assert checked() == ["model.pt2"]
    assert_one_line_error(edgelint("._model.pt2"), "macOS's attributes")


@pytest.mark.parametrize(
    "text",
    [
        '[tool.edgelint]\nselect = ["casts"]',
        '[tool]\n"edgelint".select = ["casts"]',
        'tool = {edgelint = {select = ["casts"]}}',
    ],
)
def test_the_table_is_found_however_it_is_written(model, text):
    put("pyproject.toml", text)
    assert rules() == {"cast-chain"}


def test_a_broken_pyproject_is_an_error_only_if_it_configures_edgelint(model):
    put("pyproject.toml", '[project]\ndependencies = ["edgelint"\n[tool.ruff]')
    assert rules() >= NET_RULES
    put("pyproject.toml", "[tool.edgelint]\nselect = [")
    assert_one_line_error(edgelint(), "pyproject.toml")


def test_a_version_1_configuration_still_opens(model):
    shutil.copyfile(DATA / "config-v1.toml", "edgelint.toml")
    assert rules("--no-python-models") == {"cast-chain", "unfused-pad-maxpool", "over-budget"}


def test_a_release_that_toml_reads_as_another_number_is_refused(model):
    Path("edgelint.toml").write_text("executorch = 1.10")
    assert_one_line_error(edgelint(model), "edgelint.toml", "in quotes")
