"""Drives the command line, and takes archives apart. No torch."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

import pytest
from click.testing import CliRunner

from edgelint.cli import cli

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests/data"
NET_RULES = {"noop-clone", "cast-chain", "unfused-pad-maxpool"}
FIX = ("--fix", "--no-verify")
COMMAND = [sys.executable, "-m", "edgelint"]


class Run(NamedTuple):
    code: int
    out: str
    err: str


def edgelint(*arguments):
    result = CliRunner().invoke(
        cli, [str(argument) for argument in arguments], catch_exceptions=False
    )
    return Run(result.exit_code, result.stdout, result.stderr)


def in_subprocess(*arguments, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )
    # On a busy machine a run is slow enough to log its progress.
    return Run(done.returncode, done.stdout, re.sub(r"(?m)^edgelint: \d+ s, .*\n", "", done.stderr))


def report(*arguments):
    run = edgelint("check", "--output-format", "json", *arguments)
    assert run.code in (0, 1), run.err
    return json.loads(run.out)


def findings(*arguments):
    return report(*arguments)["findings"]


def rules(*arguments):
    return {finding["rule"] for finding in findings(*arguments)}


def only(rule, *arguments):
    (finding,) = findings("--select", rule, *arguments)
    return finding


def seeds(usual, share=1):
    """EDGELINT_RANDOM_PROGRAMS asks for a long run, of which a slow test takes only a share."""
    total = os.environ.get("EDGELINT_RANDOM_PROGRAMS")
    return range(int(int(total) * share) if total else usual)


def slow(*parameters):
    return [pytest.param(parameter, marks=pytest.mark.slow) for parameter in parameters]


def third_party(name):
    path = ROOT.parent / "shared/third-party" / name
    if not path.exists():
        pytest.skip(f"{name} may not be copied into this repository, and ../shared is absent")
    return path


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_zip(path, contents, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in contents.items():
            archive.writestr(name, data)
    return Path(path)


def is_graph(name):
    return name.endswith("exported_program.json") or "/models/" in name


def document(path):
    return json.loads(next(data for name, data in members(path).items() if is_graph(name)))


def graph_of(parsed):
    return parsed["graph_module"]["graph"]


def operators(path):
    return [node["target"].split(".")[-2] for node in graph_of(document(path))["nodes"]]


def edit(path, change):
    """Rewrite a model's graph JSON with a function that changes it in place."""
    parsed, contents = document(path), members(path)
    change(parsed)
    contents[next(filter(is_graph, contents))] = json.dumps(parsed)
    return write_zip(path, contents)


def set_metadata(path, **metadata):
    def change(parsed):
        for node in graph_of(parsed)["nodes"]:
            node["metadata"].update(metadata)

    return edit(path, change)


def assert_one_line_error(run, *words):
    assert run.code == 2
    (line,) = run.err.splitlines()
    assert "internal error" not in line
    for word in words:
        assert str(word) in line


def git(*arguments, cwd=None):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    return subprocess.run(
        ["git", *identity, *arguments], cwd=cwd, capture_output=True, text=True, check=True
    ).stdout


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed; .ci/run installs it")
