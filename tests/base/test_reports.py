import json
import re
import shutil
from pathlib import Path

import jsonschema
import pytest

from edgelint.report import markdown, sarif
from helpers import DATA, edgelint, edit, graph_of, report, set_metadata, third_party


def sarif_run(*arguments):
    (run,) = json.loads(edgelint("--output-format", "sarif", *arguments).out)["runs"]
    return run


def place(location):
    physical = location["physicalLocation"]
    return physical["artifactLocation"]["uri"], physical.get("region", {}).get("startLine")


def hashes(run):
    return {
        result["ruleId"]: result["partialFingerprints"]["edgelint/v1"] for result in run["results"]
    }


def test_json_has_the_promised_fields(model, source):
    found = report(model, "--select", "noop-clone")
    assert (found["version"], found["errors"]) == (1, [])
    promised = {
        "rule": "noop-clone",
        "severity": "warning",
        "path": "model.pt2",
        "nodes": ["clone"],
        "source": {"path": "models/net.py", "line": 11},
        "fix": {"safety": "safe"},
    }
    assert promised.items() <= found["findings"][0].items()
    errors = json.loads(edgelint("missing.pt2", "--output-format", "json").out)["errors"]
    assert errors == [{"path": "missing.pt2", "message": "no such file or directory"}]


@pytest.mark.parametrize(
    "paths", [(), ("model.pt2", "missing.pt2", DATA / "xnnpack-1.6.pte"), ("models",)]
)
def test_sarif_meets_the_schema(model, source, paths):
    schema = json.loads(third_party("sarif-schema-2.1.0.json").read_text(encoding="utf-8"))
    log = json.loads(edgelint("--output-format", "sarif", *paths).out)
    jsonschema.validate(log, schema)
    assert "results" in log["runs"][0], "an empty list is what closes old alerts"


def test_sarif_points_at_the_python_line_from_the_repositorys_root(model, source, monkeypatch):
    model.rename("models/my model.pt2")
    monkeypatch.chdir("models")
    run = sarif_run("--select", "noop-clone")
    (result,), (rule,) = run["results"], run["tool"]["driver"]["rules"]
    assert place(result["locations"][0]) == ("models/net.py", 11)
    assert place(result["relatedLocations"][0]) == ("models/my%20model.pt2", None)
    assert "at clone" in result["message"]["text"]
    assert result["level"] == "warning"
    assert all(rule[key]["text"] for key in ("shortDescription", "fullDescription", "help"))


def test_an_unreadable_file_is_a_result_of_a_run_that_succeeded(model):
    run = sarif_run(model, "missing.pt2")
    assert run["invocations"][0]["executionSuccessful"] is True
    first, *others = run["results"]
    assert (first["ruleId"], first["level"]) == ("unreadable-model", "error")
    assert run["tool"]["driver"]["rules"][first["ruleIndex"]]["id"] == "unreadable-model"
    assert len(others) == 4


def test_the_uploader_has_no_model_to_hash_and_no_hash_to_disagree_with(model, source):
    """It hashes each file that a result names with a line."""
    shutil.copyfile(DATA / "xnnpack-1.6.pte", "app.pte")
    results = sarif_run()["results"]
    places = [place(result["locations"][0]) for result in results]
    assert {(path, bool(line)) for path, line in places} == {
        ("models/net.py", True),
        ("app.pte", False),
    }
    for (_, line), result in zip(places, results, strict=True):
        assert ("primaryLocationLineHash" in result["partialFingerprints"]) == (line is None)


def test_models_share_the_room_under_the_cap(model, monkeypatch):
    monkeypatch.setattr(sarif, "MAX_RESULTS", 5)
    names = [shutil.copyfile(model, f"{n}.pt2") for n in range(5)]
    assert (
        sorted(place(result["locations"][0])[0] for result in sarif_run(*names)["results"]) == names
    )


def test_fingerprints_are_distinct_and_survive_a_re_export(model, source):
    before = hashes(sarif_run())
    assert len(set(before.values())) == len(before) == 4
    shutil.copyfile(DATA / "edge-1.6.pt2", model)
    source.write_text("# moved\n" + source.read_text())
    assert [rule for rule, _ in before.items() - hashes(sarif_run()).items()] == ["leftover-assert"]


def test_past_the_limits_the_most_severe_are_kept(model, monkeypatch):
    monkeypatch.setattr(sarif, "MAX_RESULTS", 3)
    run = sarif_run()
    assert [result["level"] for result in run["results"]] == ["warning"] * 3
    assert "1 findings" in run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]
    monkeypatch.setattr(markdown, "MAX_BYTES", 1000)
    summary = edgelint("--output-format", "markdown").out
    assert ("cast-chain" in summary, "leftover-assert" in summary, "left out" in summary) == (
        True,
        False,
        True,
    )


def test_annotations(model, source):
    annotation, *_ = edgelint(
        "--output-format", "github", "--select", "noop-clone"
    ).out.splitlines()
    assert annotation.startswith(
        "::warning file=models/net.py,line=11,title=edgelint (noop-clone)::copies"
    )


def test_markdown(model, source):
    summary = edgelint(
        model.rename("my_model.pt2"), "--output-format", "markdown", "--select", "noop-clone"
    ).out
    assert summary.splitlines()[-1].startswith(
        "| warning | `noop-clone` | `my_model.pt2`<br>`models/net.py:11` "
        r"| copies float32\[1, 4, 6, 6\] for nothing; about 6% of the run time<br>"
        "`y = F.conv2d(x, self.weight).clone()`<br>"
    )


HOSTILE = "\x1b[2J\x9b\u202e\r::set-output name=a::b ##[error]c"
HOSTILE += " <img src=x> [link](http://e.example) @all `|"


@pytest.mark.parametrize(
    "format", ["text", "json", "sarif", "github", "markdown", "show", "--diff"]
)
def test_text_from_a_model_stays_text(model, format):
    set_metadata(
        model,
        stack_trace=f'File "/a/{HOSTILE}.py", line 1, in f\n    {HOSTILE}',
        nn_module_stack=f"k,\n{HOSTILE},T",
    )

    def rename(parsed):
        parsed.update(json.loads(json.dumps(parsed).replace('"clone"', json.dumps(f"\n{HOSTILE}"))))
        assert graph_of(parsed)["nodes"][1]["name"].endswith(HOSTILE)

    path = edit(model, rename).rename("::error::a,b.pt2")
    arguments = [format] if format in ("show", "--diff") else ["--output-format", format]
    run = edgelint(*arguments, path, *([] if format == "show" else [f"\n{HOSTILE}.pt2"]))
    for output in (run.out, run.err):
        assert all(character.isprintable() for character in output.replace("\n", ""))
        assert "##[" not in output
        commands = [line for line in output.splitlines() if line.lstrip().startswith("::")]
        assert all(
            re.match(r"::(error|warning|notice) file=[^:,]+,line=1,title=edgelint[^:,]*::", command)
            for command in commands
        )
        assert format == "github" or not commands
    assert "set-output" in run.out
    if format in ("markdown", "sarif"):
        assert "](http" not in run.out
        assert " <img" not in run.out
    assert Path(path).exists()
