import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import edgelint as api
import synthetic
from edgelint_passes.rules.catalogue import RULES
from helpers import (
    COMMAND,
    DATA,
    FIX,
    NET_RULES,
    assert_one_line_error,
    edgelint,
    edit,
    findings,
    graph_of,
    in_subprocess,
    members,
    only,
    rules,
    write_zip,
)

ALL = NET_RULES | {"leftover-assert"}


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ((), 1),
        (("--fail-on", "error"), 0),
        (("--exit-zero",), 0),
        (("--select", "leftover-assert"), 0),
        (("--select", "leftover-assert", "--fail-on", "note"), 1),
        (("missing.pt2", "--exit-zero"), 2),
        (FIX, 0),
    ],
)
def test_exit_codes(model, arguments, code):
    assert edgelint(model, *arguments).code == code


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("--select", "casts,noop-clone"), {"cast-chain", "noop-clone"}),
        (
            ("--select", "casts", "--extend-select", "pooling"),
            {"cast-chain", "unfused-pad-maxpool"},
        ),
        (("--ignore", "copies", "--ignore", "cast-chain"), {"unfused-pad-maxpool"}),
        (("--select", "ALL,noop-clone", "--ignore", "copies"), ALL - {"leftover-assert"}),
        (("--target", "qnn"), ALL - {"unfused-pad-maxpool"}),
    ],
)
def test_selection(model, arguments, expected):
    assert rules(model, *arguments) == expected


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (("--select", "noop-clones"), "noop-clone"),
        (("--target", "xnnpak"), "xnnpack"),
        (("rule", "cast_chain"), "cast-chain"),
    ],
)
def test_a_misspelling_gets_the_nearest_name(arguments, hint):
    run = edgelint(*arguments)
    assert run.code == 2
    assert f"did you mean '{hint}'?" in run.err


def test_severity_follows_the_target(model):
    severities = {
        target: only("noop-clone", model, "--target", target)["severity"]
        for target in ("generic", "portable", "xnnpack")
    }
    assert severities == {"generic": "warning", "portable": "warning", "xnnpack": "note"}


def test_a_finding_says_where_what_it_costs_and_the_way_out(model, source):
    assert edgelint(model, "--select", "noop-clone").out == (
        "model.pt2 has no target; on xnnpack (predicted, ExecuTorch 1.6): runs, with 2 delegate "
        "calls and 2 CPU operators; about 2.6 kB, arena 1.7 kB\n"
        "\n"
        "warning[noop-clone]: copies float32[1, 4, 6, 6] for nothing; about 6% of the run time\n"
        "   --> models/net.py:11, in model.pt2\n"
        "  11 | y = F.conv2d(x, self.weight).clone()\n"
        "     = on portable each one is a kernel that copies the tensor\n"
        "     = safe fix: edgelint --fix model.pt2\n"
        "\n"
        "Checked 1 model: 1 warning. Fixable: 1 with --fix.\n"
    )


def test_layers_that_repeat_a_line_are_one_finding():
    def into_layers(parsed):
        for number, node in enumerate(graph_of(parsed)["nodes"]):
            node["metadata"] = {
                "stack_trace": 'File "/a/net.py", line 3, in f\n    y.clone()',
                "nn_module_stack": f"k,blocks.0.layers.{number}.mlp,Mlp",
            }

    path = edit(synthetic.write("fan-out", 30, Path("model.pt2")), into_layers)
    (finding,) = findings(path)
    assert len(finding["nodes"]) == 30
    assert finding["message"].endswith("(30 times, in blocks.0.layers.*.mlp)")
    assert edgelint(path, "--statistics").out.split()[:2] == ["30", "noop-clone"]


def test_every_rule_has_a_manual():
    listed = edgelint("rule").out
    for name, rule in RULES.items():
        assert name in listed
        assert rule.manual in edgelint("rule", name).out


def test_the_report_can_go_to_a_file_but_not_over_a_model(model):
    assert edgelint(model, "-o", "out/report.txt").out == ""
    assert Path("out/report.txt").read_text() == edgelint(model).out
    assert_one_line_error(edgelint("-o", model), "must not take the place of a model")
    assert rules(model) == ALL


def test_the_library_gives_the_commands_findings(model, source):
    found = api.check(model, target="portable", ignore=["leftover-assert"])
    expected = findings(model, "--target", "portable", "--ignore", "leftover-assert")
    assert [(f.rule, f.message, list(f.nodes), f.source.line) for f in found] == [
        (f["rule"], f["message"], f["nodes"], f["source"]["line"]) for f in expected
    ]
    with pytest.raises(api.EdgelintError, match=r"missing\.pt2: no such file"):
        api.check("missing.pt2")
    with pytest.raises(ValueError, match="did you mean"):
        api.check(model, target="portabel")


def renumber(parsed):
    text = json.dumps(parsed).replace('"to_1"', '"to_9"').replace('"clone"', '"clone_4"')
    parsed.update(json.loads(text))


def test_renumbered_nodes_are_no_difference(model):
    duplicate = edit(shutil.copyfile(model, "twin.pt2"), renumber)
    assert edgelint("show", model).out != edgelint("show", duplicate).out
    assert (
        edgelint("show", "--by-module", model).out == edgelint("show", "--by-module", duplicate).out
    )
    assert edgelint("diff", model, duplicate).out == "No differences.\n"


def test_diff_shows_operators_and_findings(model):
    edgelint(model, *FIX)
    changes = edgelint("diff", DATA / "torch-2.13.pt2", model).out
    for change in ("operators: 9 -> 3", "-2 aten.to.dtype (2 -> 0)", "-1 warning[noop-clone]"):
        assert change in changes


def test_diff_notices_other_weights_and_other_arguments(model):
    contents = members(model)
    contents["torch-2.13/data/weights/weight_0"] = bytes(432)
    assert "other contents" in edgelint("diff", model, write_zip("zeroed.pt2", contents)).out
    edit(
        model,
        lambda parsed: graph_of(parsed)["nodes"][-2]["inputs"][1]["arg"].update(as_ints=[4, 4]),
    )
    assert "at 1 of the operators" in edgelint("diff", DATA / "torch-2.13.pt2", model).out


@pytest.mark.parametrize("name", ["with space.pt2", "modèle 模型.pt2", "-dash.pt2", "UPPER.PT2"])
def test_odd_paths_are_found_and_fixed(model, name):
    model.rename(name)
    assert {finding["path"] for finding in findings()} == {name}
    assert edgelint("--", name).code == 1
    assert edgelint(*FIX, name).code == 0


def test_a_terminal_that_is_not_utf8(model):
    model.rename("模型.pt2")
    run = in_subprocess(env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (run.code, run.err) == (1, "")
    assert "\\u6a21" in run.out


@pytest.mark.skipif(os.name != "posix", reason="needs symlinks and named pipes")
def test_loops_and_pipes_do_not_hang(model):
    Path("again").symlink_to(".")
    assert edgelint(*FIX).code == 0
    Path("loop.pt2").symlink_to("loop.pt2")
    assert_one_line_error(edgelint(), "loop.pt2", "symbolic links")
    os.mkfifo("pipe.pt2")
    assert_one_line_error(edgelint("pipe.pt2"), "not a regular file")


def test_a_closed_pipe_is_no_error(model):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, model], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_many_large_models_give_the_report_of_one_at_a_time():
    names = [synthetic.write("writes", count, Path(f"{count}.pt2")) for count in (4000, 1500, 2500)]
    Path("bad.pt2").write_text("?")
    together = in_subprocess(names[0], "bad.pt2", *names[1:])
    assert together.out.rpartition("Checked")[0] == "".join(
        edgelint(name).out.rpartition("Checked")[0] for name in names
    )
    assert_one_line_error(together, "bad.pt2")


SLOWLY = """
import time
from edgelint.cli import main
from edgelint.run.runner import Runner
Runner._lint = lambda *arguments, lint=Runner._lint: time.sleep(1) or lint(*arguments)
main()
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_progress_is_shown_on_a_terminal_and_not_in_a_log(model):
    import pty

    screen, terminal = pty.openpty()
    subprocess.run(
        [sys.executable, "-c", SLOWLY, model], stdout=subprocess.DEVNULL, stderr=terminal
    )
    assert b"1/1 model.pt2" in os.read(screen, 2**16)
    assert subprocess.run([sys.executable, "-c", SLOWLY, model], capture_output=True).stderr == b""


def test_a_selected_rule_that_the_target_lacks_is_mentioned(model):
    assert edgelint(model, "--select", "int64-cast").err == (
        "warning: int64-cast was not run, because it does not apply to generic; "
        "it runs on the targets qnn, ethos-u, ethos-u55, ethos-u85, vulkan, coreml, vgf\n"
    )
    assert edgelint(model, "--select", "int64-cast", "--target", "qnn").err == ""
    assert edgelint(model, "--select", "casts").err == ""
    with pytest.warns(UserWarning, match="int64-cast was not run"):
        assert api.check(model, select=["int64-cast"]) == []


def test_the_version_is_printed_without_loading_a_rule():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "--version"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == f"edgelint {api.__version__}\n"
    assert "edgelint.cli" in done.stderr
    assert "edgelint_passes" not in done.stderr


def test_the_public_names_can_be_listed_and_no_other_is_made_up():
    assert {"check", "Finding", "EdgelintError"} <= {*dir(api)}
    assert all(getattr(api, name) for name in api.__all__)
    assert not hasattr(api, "fix_everything")
