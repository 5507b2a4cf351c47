import errno
import importlib.util
import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

import synthetic
from edgelint.findings import check
from edgelint.results import Deployment
from edgelint_passes.editing.edits import SetArgument
from edgelint_passes.editing.fix import Fix
from edgelint_passes.rules.catalogue import RULES
from helpers import (
    COMMAND,
    DATA,
    FIX,
    NET_RULES,
    assert_one_line_error,
    edgelint,
    in_subprocess,
    operators,
    report,
    rules,
)
from kills import killed_at

ORIGINAL = (DATA / "torch-2.13.pt2").read_bytes()
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes, links or signals")


ON_THE_CPU = ("--ignore", "not-delegated")
ORIGINALS = {".pt2": ORIGINAL, ".pte": (DATA / "portable-1.6.pte").read_bytes()}


@pytest.fixture(params=ORIGINALS)
def either(request):
    path = Path(f"model{request.param}")
    path.write_bytes(ORIGINALS[request.param])
    return path


def assert_untouched(model):
    assert model.read_bytes() == ORIGINALS[model.suffix]
    assert sorted(os.listdir()) == [".git", model.name]


def test_the_same_input_gives_the_same_bytes(either):
    duplicate = Path(shutil.copyfile(either, f"twin{either.suffix}"))
    for path, seed in ((either, "1"), (duplicate, "2")):
        assert (
            in_subprocess(path, *FIX, *ON_THE_CPU, env=os.environ | {"PYTHONHASHSEED": seed}).code
            == 0
        )
    assert either.read_bytes() == duplicate.read_bytes() != ORIGINALS[either.suffix]


def test_a_clean_file_is_not_rewritten(either):
    edgelint(either, *FIX)
    before = either.stat()
    assert edgelint(either, *FIX, *ON_THE_CPU).code == 0
    assert (either.stat().st_ino, either.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_only_the_selected_rules_are_fixed(model):
    assert report(model, *FIX, "--select", "noop-clone")["models"][0]["fixed"] == {"noop-clone": 1}
    assert rules(model) >= NET_RULES - {"noop-clone"}


def test_diff_prints_the_change_and_writes_nothing(model):
    run = edgelint(model, "--diff")
    assert "-  %clone: float32[1, 4, 6, 6] = aten.clone.default(%conv2d)" in run.out
    assert "+  %max_pool2d: float32[1, 4, 3, 3] = aten.max_pool2d.default(%conv2d," in run.out
    assert run.code == 1
    assert_untouched(model)


@posix_only
def test_mode_and_symlink_are_kept(model):
    model.chmod(0o640)
    Path("link.pt2").symlink_to(model)
    assert not rules("link.pt2", *FIX)
    assert Path("link.pt2").is_symlink()
    assert (stat.S_IMODE(model.stat().st_mode), rules(model)) == (0o640, set())


def test_a_weight_that_fails_its_checksum_is_refused(model):
    corrupt = bytearray(ORIGINAL)
    corrupt[200] ^= 1
    model.write_bytes(corrupt)
    assert_one_line_error(edgelint(model, *FIX), "weight_0 fails its checksum")
    assert model.read_bytes() == corrupt


@pytest.mark.parametrize(
    ("call", "number"), [("fsync", errno.ENOSPC), ("open", errno.EROFS), ("replace", errno.EACCES)]
)
def test_a_failed_write_loses_nothing(either, call, number, monkeypatch):
    def fail(*arguments, **options):
        raise OSError(number, os.strerror(number))

    with monkeypatch.context() as patch:
        patch.setattr(os, call, fail)
        run = edgelint(either, *FIX)
    assert_one_line_error(run, either, "not fixed", os.strerror(number).lower())
    assert "noop-clone" in run.out, "what is reported is what is still in the file"
    assert_untouched(either)


@posix_only
def test_a_real_limit_on_file_size_loses_nothing(either):
    import resource

    run = in_subprocess(
        either, *FIX, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    )
    assert_one_line_error(run, "file too large")
    assert_untouched(either)


def test_a_file_that_changes_meanwhile_is_kept(either, monkeypatch):
    changed, sync = either.read_bytes() + b"\0", os.fsync

    def change_then_sync(descriptor):
        with open(either, "r+b") as file:
            file.write(changed)
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", change_then_sync)
    assert_one_line_error(edgelint(either, *FIX), "changed while")
    assert either.read_bytes() == changed


@posix_only
def test_a_kill_at_any_point_leaves_a_whole_model(either):
    edgelint(either, *FIX)
    fixed, seen = either.read_bytes(), set()
    for calls in range(0, 200, 4):
        either.write_bytes(ORIGINALS[either.suffix])
        was_killed = killed_at(calls, either, *FIX)
        seen.add((either.read_bytes(), len(os.listdir())))
        assert [checked["path"] for checked in report()["models"]] == [either.name]
        if not was_killed:
            break
    assert seen == {(ORIGINALS[either.suffix], 3), (fixed, 2)}, (
        "a later run clears the leftover away"
    )


def test_fixes_at_once_agree(either):
    path = synthetic.write("chain", 4000, either) if either.suffix == ".pt2" else either
    runs = [
        subprocess.Popen([*COMMAND, path, *FIX, *ON_THE_CPU], stdout=subprocess.PIPE, text=True)
        for _ in range(3)
    ]
    reports = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0, 0]
    assert sum("Fixed" in text for text in reports) == 1
    assert rules(path) <= {"not-delegated"}
    assert sorted(os.listdir()) == [".git", path.name]


def test_a_crash_in_a_rule_stops_only_that_rule_and_that_write(model, monkeypatch):
    monkeypatch.setattr(RULES["noop-clone"], "check", lambda node, graph: 1 / 0)
    other = synthetic.write("chain", 0, Path("../other.pt2"))
    run = edgelint(model, other, *FIX)
    assert run.code == 2
    assert "internal error" in run.err
    assert "rule noop-clone failed at node clone: ZeroDivisionError" in run.err
    assert "cast-chain" in run.out
    assert "Checked 2 models" in run.out
    assert_untouched(model)


def test_fixes_that_never_settle_are_not_written(model, monkeypatch):
    rule = RULES["noop-clone"]
    monkeypatch.setattr(
        rule,
        "check",
        lambda node, graph: rule.match(node, "", Fix.safe([SetArgument(node, "self", node.input)])),
    )
    assert "do not settle" in edgelint(model, *FIX).err
    assert_untouched(model)


def test_a_fix_that_breaks_the_graph_is_not_written(model, monkeypatch):
    rule = RULES["noop-clone"]

    def use_before_definition(node, graph):
        last = graph.ir.outputs[0]
        return (
            None
            if node.input is last
            else rule.match(node, "", Fix.safe([SetArgument(node, "self", last)]))
        )

    monkeypatch.setattr(rule, "check", use_before_definition)
    assert "edgelint's fault" in edgelint(model, *FIX, "--select", "noop-clone").err
    assert_untouched(model)
    monkeypatch.setattr(
        check, "deployment", lambda *_: Deployment("xnnpack", "forward", "", "unknown", None)
    )
    run = edgelint(model, *FIX, "--select", "noop-clone", "--executorch", "1.6")
    assert "cannot be read back" in run.err
    assert_untouched(model)


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "left"), [("chain", 2002), ("fan-out", 2), ("writes", 6000)])
def test_large_graphs_meet_no_recursion_limit(shape, left):
    path = synthetic.write(shape, 8000, Path("model.pt2"))
    assert not rules(path, *FIX)
    assert len(operators(path)) == left


def test_without_torch_a_fix_says_that_it_is_unverified(model, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert_one_line_error(
        edgelint(model, "--fix", "--verify"), "could not check", "edgelint[torch]"
    )
    assert_untouched(model)
    assert "Not verified" in edgelint(model, "--fix").out
    assert not rules(model)


@posix_only
@pytest.mark.parametrize("option", ["--write-baseline", "-o"])
def test_a_full_disk_leaves_a_report_or_a_baseline_as_it_was(model, option):
    import resource

    edgelint(model, "--select", "noop-clone", option, "kept.json")
    before = Path("kept.json").read_bytes()
    run = in_subprocess(
        model,
        option,
        "kept.json",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9)),
    )
    assert_one_line_error(run, "kept.json", "file too large")
    assert Path("kept.json").read_bytes() == before
    assert sorted(os.listdir()) == [".git", "kept.json", "model.pt2"]


@posix_only
def test_a_report_keeps_its_mode_and_link_and_can_go_to_a_stream(model):
    Path("real.txt").touch(0o640)
    Path("link.txt").symlink_to("real.txt")
    edgelint(model, "-o", "link.txt")
    assert stat.S_IMODE(Path("real.txt").stat().st_mode) == 0o640
    assert Path("real.txt").read_text() == in_subprocess(model, "-o", "/dev/stdout").out != ""


def test_a_misspelt_variant_stops_only_its_own_rule(model, monkeypatch):
    rule = RULES["noop-clone"]
    monkeypatch.setattr(
        rule, "check", lambda node, graph: rule.match(node, "", variant=rule.of_ints)
    )
    run = edgelint(model)
    assert (run.code, "cast-chain" in run.out, "of_ints" in run.err) == (2, True, True)
