import json
import shutil
import venv
from pathlib import Path

import pytest

from helpers import DATA, NET_RULES, assert_one_line_error, edgelint, findings, in_subprocess

BUILD = """
import os
from .shapes import SHAPE

print("noise")
open("imported", "w")


def build():
    os.write(1, b"more noise")
    return Net().eval(), (torch.randn(SHAPE),)


def exported():
    return torch.export.export(*build())


def broken():
    return Net(), (torch.randn(2),)
"""


@pytest.fixture(autouse=True)
def package(source):
    source.write_text((DATA / "net.py").read_text() + BUILD)
    (source.parent / "__init__.py").touch()
    (source.parent / "shapes.py").write_text("SHAPE = (1, 3, 8, 8)")


def test_a_named_function_is_exported_and_its_prints_stay_out_of_the_report():
    run = in_subprocess("models/net.py:build", "--output-format", "json", "--fix")
    found = {finding["rule"]: finding for finding in json.loads(run.out)["findings"]}
    assert (run.code, set(found)) == (1, NET_RULES | {"leftover-assert"})
    clone = found["noop-clone"]
    assert (clone["source"], clone["fix"]) == ({"path": "models/net.py", "line": 11}, None)
    assert "drop the copy" in clone["help"]
    assert "no file to fix" in run.err


def test_the_configuration_may_list_a_module_and_ask_for_edge():
    Path("edgelint.toml").write_text('python-models = ["models.net:exported"]\nas-edge = true')
    assert {(finding["path"], finding["rule"]) for finding in findings()} == {
        ("models.net:exported", rule) for rule in NET_RULES | {"delegate-split"}
    }


def test_nothing_runs_unless_it_is_named():
    shutil.copyfile(DATA / "torch-2.13.pt2", "model.pt2")
    Path("models/edgelint.toml").write_text('python-models = ["net.py:build"]')
    assert findings() == findings("model.pt2")
    Path("edgelint.toml").write_text('python-models = ["models/net.py:build"]')
    assert findings("--no-python-models") == findings("model.pt2", "models")
    assert not Path("imported").exists()


def test_an_export_error_is_one_line_with_the_users_frame():
    assert_one_line_error(
        edgelint("models/net.py:broken"),
        "models/net.py:broken",
        "RuntimeError",
        "(at models/net.py:11)",
    )


def test_an_interpreter_without_torch_says_what_to_install():
    venv.create("bare")
    assert_one_line_error(
        edgelint("models/net.py:build", "--python", "bare/bin/python"), "edgelint[torch]"
    )
