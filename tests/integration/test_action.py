import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import DATA, ROOT, git, rules, tool

ODD_NAME = "my models/a b;$(touch pwned)`touch pwned`'\".pt2"
STAND_IN = """
name: Stands in for the upload
inputs: {sarif_file: {}, category: {}}
runs:
  using: composite
  steps:
    - shell: bash
      run: cp "$FILE" "$RESULTS/uploaded-$CATEGORY.sarif"
      env: {FILE: "${{ inputs.sarif_file }}", CATEGORY: "${{ inputs.category }}"}
"""
SCENARIOS = {
    "clean": {"paths": "clean.pt2"},
    "findings": {"paths": "model.pt2", "upload-sarif": True, "category": "mobile"},
    "lenient": {"paths": "clean.pt2\nmod*.pt2", "fail-on": "error", "target": "xnnpack"},
    "pointer": {"paths": "pointer.pt2"},
    "odd": {"paths": ODD_NAME},
    "fix": {"paths": "model.pt2", "fix": True},
}


def steps(name, inputs, results):
    outputs = " ".join(
        f"${{{{ steps.{name}.{key} }}}}" for key in ("outcome", "outputs.found", "outputs.fixed")
    )
    yield {"id": name, "uses": "team/edgelint@v0", "with": inputs, "continue-on-error": True}
    yield {
        "run": f'echo {outputs} >"$RESULTS/{name}"; cp model.pt2 "$RESULTS/{name}.pt2"'
        "; test ! -e pwned"
    }


def test_the_action_under_act(checkout, model, source, tmp_path_factory):
    act, results, stand_in = (
        tool("act"),
        tmp_path_factory.mktemp("results"),
        tmp_path_factory.mktemp("codeql"),
    )
    (stand_in / "upload-sarif").mkdir()
    (stand_in / "upload-sarif/action.yml").write_text(STAND_IN)
    shutil.copyfile(ROOT / "examples/clean.pt2", "clean.pt2")
    Path("pointer.pt2").write_text("version https://git-lfs.github.com/spec/v1\n")
    Path(ODD_NAME).parent.mkdir()
    shutil.copyfile(model, ODD_NAME)
    for planted in ("venv.py", "pip.py", "click.py"):
        Path(planted).write_text("open('pwned', 'w')")
    job = [
        {"uses": "actions/checkout@v5"},
        *(step for each in SCENARIOS.items() for step in steps(*each, results)),
    ]
    Path(".github/workflows").mkdir(parents=True)
    workflow = {
        "on": "push",
        "env": {"RESULTS": str(results)},
        "jobs": {"lint": {"runs-on": "ubuntu-latest", "steps": job}},
    }
    Path(".github/workflows/lint.yml").write_text(json.dumps(workflow))
    git("init"), git("add", "."), git("commit", "-m", "Add models")

    offline = "push -P ubuntu-latest=-self-hosted --action-offline-mode --no-cache-server"
    offline += " --container-daemon-socket -"
    local = [
        f"--local-repository={each}"
        for each in (f"github/codeql-action@v4={stand_in}", f"team/edgelint@v0={checkout}")
    ]
    environment = os.environ | {
        "ACT_DISABLE_VERSION_CHECK": "1",
        "XDG_CACHE_HOME": str(tmp_path_factory.mktemp("act")),
    }
    done = subprocess.run(
        [act, *offline.split(), *local], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr

    assert {name: (results / name).read_text().split() for name in SCENARIOS} == {
        "clean": ["success", "0", "0"],
        "findings": ["failure", "4", "0"],
        "lenient": ["success", "4", "0"],
        "pointer": ["failure", "0", "0"],
        "odd": ["failure", "4", "0"],
        "fix": ["success", "0", "5"],
    }
    assert "git lfs pull" in done.stdout
    assert [path.name for path in results.glob("*.sarif")] == ["uploaded-mobile.sarif"]
    assert "models/net.py" in (results / "uploaded-mobile.sarif").read_text()
    assert not rules(results / "fix.pt2")


@pytest.mark.parametrize(
    "command",
    [("actionlint",), ("zizmor", "--offline", "."), ("shellcheck", "scripts/action.sh")],
    ids=lambda each: each[0],
)
def test_the_workflow_linters_pass(command, checkout):
    done = subprocess.run(
        [tool(command[0]), *command[1:]], cwd=checkout, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def run_action(**inputs):
    files = {
        "GITHUB_OUTPUT": "outputs",
        "GITHUB_STEP_SUMMARY": "summary.md",
        "RUNNER_TEMP": os.getcwd(),
    }
    environment = (
        os.environ | files | {f"EDGELINT_{name.upper()}": value for name, value in inputs.items()}
    )
    log = subprocess.run(
        [sys.executable, "-I", "-m", "edgelint.cli.action"],
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    return log, dict(line.split("=", 1) for line in Path("outputs").read_text().splitlines())


def test_one_run_writes_annotations_a_summary_and_sarif(model, source):
    log, outputs = run_action()
    assert "::warning file=models/net.py,line=11" in log
    assert "noop-clone" in Path("summary.md").read_text()
    assert len(json.loads(Path(outputs["sarif-file"]).read_text())["runs"][0]["results"]) == 4


def test_a_pull_requests_configuration_neither_runs_code_nor_fixes(model):
    Path("planted.py").write_text("open('marker', 'w')")
    Path("edgelint.toml").write_text('python-models = ["planted.py:build"]\nfix = true')
    assert run_action()[1]["exit-code"] == "1"
    assert "`python` input" in run_action(paths="planted.py:build")[0]
    assert not Path("marker").exists()
    assert model.read_bytes() == (DATA / "torch-2.13.pt2").read_bytes()
    pytest.importorskip("torch")
    assert "export failed" in run_action(python=sys.executable)[0]
    assert Path("marker").exists()


@pytest.mark.parametrize(
    "inputs", [{"target": "xnpack"}, {"fix": "yes"}, {"fail_on": "all"}, {"config": "absent.toml"}]
)
def test_a_bad_input_is_an_annotation_and_exit_code_2(inputs):
    log, outputs = run_action(**inputs)
    assert (log.startswith("::error"), outputs["exit-code"]) == (True, "2")
