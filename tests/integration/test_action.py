import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import github
from edgelint.cli.action.requirements import requirements
from helpers import DATA, FIX, ROOT, edgelint, git, rules, tool
from revisions import commit, fix_file, spoil

ODD_NAME = "my models/a b;$(touch pwned)`touch pwned`'\".pt2"
# For each action that ours uses: its inputs, and what its stand-in does with the first two.
STAND_INS = {
    "github/codeql-action": (["sarif_file", "category"], 'cp "$A" "$RESULTS/uploaded-$B.sarif"'),
    "actions/upload-artifact": (["path", "name"], 'cp "$A" "$RESULTS/$B.html"'),
    "actions/cache": (["path", "key"], "true"),
}
SCENARIOS = {
    "clean": {"paths": "clean.pt2"},
    "findings": {"paths": "model.pt2", "upload-sarif": True, "category": "mobile"},
    "lenient": {"paths": "clean.pt2\nmod*.pt2", "fail-on": "error", "target": "xnnpack"},
    "pointer": {"paths": "pointer.pt2"},
    "odd": {"paths": ODD_NAME},
    "since": {
        "paths": "model.pt2",
        "since": "auto",
        "comment": True,
        "github-token": github.WRITING,
        "html-artifact": "page",
    },
    "fix": {"paths": "model.pt2", "fix": True},
}


@pytest.fixture
def api():
    with github.serving() as server:
        yield server


def pull_request(base, head=None):
    """Its event, as a file."""
    event = {
        "pull_request": {"number": 7, "base": {"sha": base, "ref": "main"}, "head": {"sha": head}}
    }
    Path(".git/event.json").write_text(json.dumps(event))
    return ".git/event.json"


def stand_ins(folders):
    """Options for act. Each nested action has to be pinned to a commit."""
    repositories = {name: folders.mktemp("stand-in") for name in STAND_INS}
    for use in re.findall(r"uses: (\S+)", (ROOT / "action.yml").read_text()):
        name, inner, pin = re.fullmatch(r"([^/]+/[^/]+)/?(.*)@([0-9a-f]{40})", use).groups()
        (inputs, command), folder = STAND_INS[name], repositories[name]
        variables = {key: f"${{{{ inputs.{n} }}}}" for key, n in zip("AB", inputs, strict=True)}
        action = {
            "name": name,
            "inputs": {name: {} for name in inputs},
            "runs": {
                "using": "composite",
                "steps": [{"shell": "bash", "run": command, "env": variables}],
            },
        }
        (folder / inner).mkdir(exist_ok=True)
        (folder / inner / "action.yml").write_text(json.dumps(action))
        yield f"--local-repository={name}@{pin}={folder}"


def steps(name, inputs, results):
    outputs = " ".join(
        f"${{{{ steps.{name}.{key} }}}}" for key in ("outcome", "outputs.found", "outputs.fixed")
    )
    yield {"id": name, "uses": "team/edgelint@v0", "with": inputs, "continue-on-error": True}
    yield {
        "run": f'echo {outputs} >"$RESULTS/{name}"; cp model.pt2 "$RESULTS/{name}.pt2"'
        "; test ! -e pwned"
    }


@pytest.mark.slow
def test_the_action_under_act(checkout, model, source, api, tmp_path_factory):
    act, results = tool("act"), tmp_path_factory.mktemp("results")
    shutil.copyfile(ROOT / "examples/clean.pt2", model)
    event = pull_request(commit())
    shutil.copyfile(DATA / "torch-2.13.pt2", model)
    shutil.copyfile(ROOT / "examples/clean.pt2", "clean.pt2")
    Path("pointer.pt2").write_text("version https://git-lfs.github.com/spec/v1\n")
    Path(ODD_NAME).parent.mkdir()
    shutil.copyfile(model, ODD_NAME)
    for planted in ("venv.py", "pip.py", "click.py"):
        Path(planted).write_text("open('pwned', 'w')")
    job = [
        {"uses": "actions/checkout@v5"},
        *(step for scenario in SCENARIOS.items() for step in steps(*scenario, results)),
    ]
    Path(".github/workflows").mkdir(parents=True)
    workflow = {
        "on": "pull_request",
        "env": {"RESULTS": str(results)},
        "jobs": {"lint": {"runs-on": "ubuntu-latest", "steps": job}},
    }
    Path(".github/workflows/lint.yml").write_text(json.dumps(workflow))
    commit()

    offline = "pull_request -P ubuntu-latest=-self-hosted --action-offline-mode --no-cache-server"
    offline += " --container-daemon-socket -"
    offline += f" --eventpath {event} --env GITHUB_API_URL={api.url}"
    local = [*stand_ins(tmp_path_factory), f"--local-repository=team/edgelint@v0={checkout}"]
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
        "since": ["failure", "4", "0"],
        "fix": ["success", "0", "5"],
    }
    assert "git lfs pull" in done.stdout
    assert [path.name for path in results.glob("*.sarif")] == ["uploaded-mobile.sarif"]
    assert "models/net.py" in (results / "uploaded-mobile.sarif").read_text()
    assert not rules(results / "fix.pt2")
    assert ", it is changed" in (results / "page.html").read_text(encoding="utf-8")
    assert ["| model.pt2 | changed |" in comment["body"] for comment in api.comments] == [True]


@pytest.mark.parametrize(
    "command",
    [("actionlint",), ("zizmor", "--offline", "."), ("shellcheck", "scripts/action.sh")],
    ids=lambda command: command[0],
)
def test_the_workflow_linters_pass(command, checkout):
    done = subprocess.run(
        [tool(command[0]), *command[1:]], cwd=checkout, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def run_action(variables=(), **inputs):
    files = {
        "GITHUB_OUTPUT": "outputs",
        "GITHUB_STEP_SUMMARY": "summary.md",
        "RUNNER_TEMP": os.getcwd(),
        **dict(variables),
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


def on_a_pull_request(api, base, token=github.WRITING):
    variables = {
        "GITHUB_EVENT_PATH": pull_request(base),
        "GITHUB_API_URL": api.url,
        "GITHUB_REPOSITORY": "team/models",
    }
    return run_action(variables, since="auto", comment="true", github_token=token)


def test_the_base_is_fetched_into_a_shallow_clone(model, api, project, monkeypatch):
    base = commit()
    edgelint(*FIX, "--select", "noop-clone"), commit()
    git("clone", "--depth=1", project.as_uri(), "shallow")
    monkeypatch.chdir("shallow")
    assert on_a_pull_request(api, base)[1]["exit-code"] == "0"
    row = Path("summary.md").read_text(encoding="utf-8").splitlines()[6]
    assert (row.startswith("| model.pt2 | changed |"), row.endswith("1 gone |")) == (True, True)


def test_one_comment_is_kept_up_to_date(model, api):
    base = commit()
    stranger = {"user": {"id": 2, "type": "User"}, "body": "<!-- edgelint: -->\nplanted"}
    api.comments += [stranger | {"id": n} for n in range(100)]
    on_a_pull_request(api, base)
    assert len(api.comments) == 100, "there is nothing to say yet"
    for rule, gone in (("noop-clone", "1 gone"), ("cast-chain", "2 gone")):
        edgelint(*FIX, "--select", rule)
        on_a_pull_request(api, base)
        assert [gone in comment["body"] for comment in api.comments[99:]] == [False, True]


def test_a_token_that_may_not_write_is_a_warning(model, api):
    base = commit()
    edgelint(*FIX)
    log, outputs = on_a_pull_request(api, base, github.READING)
    assert ("::warning" in log, "pull-requests: write" in log) == (True, True)
    assert (outputs["exit-code"], api.comments) == ("0", [])


def verdict(event, name="pull_request", **inputs):
    variables = {"GITHUB_EVENT_PATH": os.path.abspath(event), "GITHUB_EVENT_NAME": name}
    log, outputs = run_action(variables, **{"since": "auto", **inputs})
    return int(outputs["exit-code"]), log


def checked_out(project, branch, folder="runner"):
    git("clone", "--depth=1", f"--branch={branch}", project.as_uri(), folder)
    return folder


@pytest.fixture
def innocent(model):
    """A change to the README, from before main spoiled the model."""
    fix_file(model)
    base = commit()
    git("switch", "--create", "topic"), Path("README").write_text("words")
    head = commit()
    git("switch", "main"), spoil(model), commit()
    git("switch", "--create", "merge"), git("merge", "topic"), git("switch", "main")
    return os.path.abspath(pull_request(base, head))


@pytest.mark.parametrize(
    ("branch", "since"),
    [("merge", "auto"), ("topic", "auto"), ("merge", "origin/main"), ("merge", "HEAD~1")],
)
def test_a_pull_request_is_not_blamed_for_what_main_did(
    innocent, project, monkeypatch, branch, since
):
    monkeypatch.chdir(checked_out(project, branch))
    code, log = verdict(innocent, since=since)
    assert (code, "model.pt2 is unchanged" in log) == (0, True)


def test_a_branch_is_compared_where_it_forked(model, project, monkeypatch):
    commit(), git("branch", "topic"), fix_file(model), commit()
    monkeypatch.chdir(checked_out(project, "topic"))
    assert run_action(since="origin/main")[1]["exit-code"] == "0"


def test_pull_request_target_does_not_compare_main_with_itself(innocent, project, monkeypatch):
    for branch, expected in (("main", 2), ("merge", 0)):
        monkeypatch.chdir(checked_out(project, branch, project / branch))
        code, log = verdict(innocent, "pull_request_target")
        assert (code, "checks out the base branch" in log) == (expected, bool(expected))


def test_a_checkout_under_a_path(innocent, project, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("workspace"))
    checked_out(project, "merge", "app")
    code, log = verdict(innocent)
    assert (code, "app/model.pt2 is unchanged" in log) == (0, True)


def test_a_checkout_that_belongs_to_another_user(innocent, project, monkeypatch):
    monkeypatch.chdir(checked_out(project, "merge"))
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    assert subprocess.run(["git", "status"], capture_output=True).returncode
    assert "model.pt2 is unchanged" in verdict(innocent)[1]


@pytest.mark.parametrize("lack", ["force-push", "new branch", "git", "repository"])
def test_without_a_base_the_models_are_checked_in_full(model, project, monkeypatch, lack):
    before = {"force-push": "f" * 40, "new branch": "0" * 40}.get(lack, commit())
    Path("event.json").write_text(json.dumps({"before": before}))
    monkeypatch.chdir(checked_out(project, "main"))
    if lack == "git":
        monkeypatch.setenv("PATH", "")
    if lack == "repository":
        shutil.rmtree(".git"), shutil.rmtree(project / ".git")
    code, log = verdict(project / "event.json", "push")
    assert (code, "::warning title=edgelint::there is no base" in log) == (1, True)
    assert "every finding counts" in Path("summary.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("host", "works"), [("github.com", True), ("a.ghe.com", True), ("git.example", False)]
)
def test_an_enterprise_server_keeps_no_artifact(model, host, works):
    log, outputs = run_action({"GITHUB_SERVER_URL": f"https://{host}"}, html_artifact="page")
    assert (outputs["keeps-the-page"] == "true", "Enterprise Server" not in log) == (works, works)
    assert Path(outputs["html-file"]).exists()


@pytest.mark.parametrize(
    ("config", "inputs", "expected"),
    [
        ("lower = true\nfix = true\nverify = true", {}, []),
        ("", {"LOWER": "true"}, ["executorch==1.6.*", "torch==2.15.*"]),
        ("as-edge = true\nexecutorch = 1.5", {}, ["executorch==1.5.*", "torch==2.14.*"]),
        ("as-edge = true", {"AS_EDGE": "false"}, []),
        ("", {"FIX": "true", "RELOWER": "true"}, ["executorch==1.6.*", "torch==2.15.*"]),
        ("relower = true", {"FIX": "true"}, []),
        (
            'target = ["ethos-u55", "vgf"]\nexecutorch = "1.6"',
            {"FIX": "true", "VERIFY": "true", "EXECUTORCH": "1.4.1"},
            ["executorch[ethos-u,vgf]==1.4.1", "torch==2.13.*"],
        ),
        (
            'executorch = "1.4.1 --index-url x"',
            {"LOWER": "true", "TORCH": "2.14"},
            ["executorch==1.4.*", "torch==2.14.*"],
        ),
    ],
)
def test_the_install_follows_the_settings(model, config, inputs, expected):
    Path("edgelint.toml").write_text(config)
    assert (
        requirements({f"EDGELINT_{name}": value for name, value in inputs.items()})[:2] == expected
    )


@pytest.mark.parametrize(("release", "python"), [("1.5", ">=3.10,<3.15"), ("1.6", ">=3.11,<3.16")])
def test_the_install_names_a_python_that_the_release_supports(model, release, python):
    wanted = requirements({"EDGELINT_LOWER": "true", "EDGELINT_EXECUTORCH": release})
    assert wanted[-1] == f"# python {python}"


def test_the_runtime_input_has_a_file_on_each_line():
    shutil.copyfile(DATA / "xnnpack-1.6.pte", "model.pte")
    Path("selected.yaml").write_text("operators: {}")
    Path("my app.gradle").write_text("api 'org.pytorch:executorch-android:1.0.0'")
    log, _ = run_action(runtime="selected.yaml\r\n my app.gradle\n")
    assert "and the app has 1.0" in log
