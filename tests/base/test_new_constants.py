"""Fixes that add and drop tensors, in each container, without torch."""

import errno
import io
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from edgelint.fix import pt2 as writing
from edgelint.formats.model_file import open_model
from helpers import (
    COMMAND,
    DATA,
    FIX,
    assert_one_line_error,
    edgelint,
    findings,
    in_subprocess,
    members,
    report,
    write_zip,
)
from kills import killed_at

XNNPACK = ("--target", "xnnpack", "--executorch", "1.4")
ROUNDING = (*FIX, "--rounding-fixes", *XNNPACK)
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and limits")


@pytest.fixture(params=["2.6", "2.8", "2.13"])
def computed(request):
    return Path(shutil.copyfile(DATA / f"computed-{request.param}.pt2", "model.pt2"))


def state_of(path):
    with open_model(str(path)) as (model, _):
        (program,) = model.programs
        return {value.state_name: program.weights.elements(value) for value in program.state}


def storages(path):
    """The members that hold weights, also inside the zips that torch.save makes."""
    found = []
    for name, data in members(path).items():
        if "sample" not in name and "example" not in name and data.startswith(b"PK"):
            found += [
                member
                for member in zipfile.ZipFile(io.BytesIO(data)).namelist()
                if "/data/" in member
            ]
        elif "/weights/weight_" in name or "/constants/tensor_" in name:
            found.append(name)
    return found


def test_constants_come_and_what_nothing_reads_goes(computed):
    before, count = state_of(computed), len(storages(computed))
    (model,) = report(computed, *ROUNDING)["models"]
    after = state_of(computed)
    gone, new = before.keys() - after.keys(), after.keys() - before.keys()
    halves = [f"conv.parametrizations.weight.original{n}" for n in (0, 1)]
    # Torch 2.6 gives tied weights one name.
    assert gone | {"first.weight"} == {"mask", "first.weight", "second.weight", *halves}
    assert {name: after[name] for name in before.keys() - gone} == {
        n: before[n] for n in before.keys() - gone
    }
    masked = tuple(w * m for w, m in zip(before["second.weight"], before["mask"], strict=True))
    assert len(new) == 3 and {masked, before["second.weight"]} < {after[name] for name in new}
    assert len(storages(computed)) == count - ("first.weight" in gone)
    said, named = model["remarks"][1].split(": ")
    assert said == f"the fix folds {len(gone)} tensors, which can no longer be trained or loaded"
    assert set(named.split(", ")) == gone


def test_the_same_bytes_come_out_each_time(computed):
    duplicate = Path(shutil.copyfile(computed, "twin.pt2"))
    report(computed, *ROUNDING)
    in_subprocess(duplicate, *ROUNDING, env=os.environ | {"PYTHONHASHSEED": "7"})
    fixed = duplicate.read_bytes()
    report(duplicate, *ROUNDING)
    assert computed.read_bytes() == fixed == duplicate.read_bytes()


def test_it_takes_opting_in_and_is_unsafe_to_an_old_reader(computed):
    original = computed.read_bytes()
    found = findings(computed, *FIX, *XNNPACK, "--select", "cpu-fallback")
    assert [finding["fix"] for finding in found] == [
        {"safety": "unsafe", "changes": "rounding"}
    ] * 2
    assert computed.read_bytes() == original
    Path("edgelint.toml").write_text("rounding-fixes = true")
    assert report(computed, *FIX, *XNNPACK)["models"][0]["fixed"] == {"cpu-fallback": 2}


def test_the_gain_is_shown_by_fix_and_by_diff(computed):
    original = computed.read_bytes()
    preview = edgelint(computed, "--diff", "--rounding-fixes", *XNNPACK)
    assert "+  constant %precomputed_1: float32[4, 4, 3]" in preview.out
    assert computed.read_bytes() == original
    for text in (preview.err, edgelint(computed, *ROUNDING).out):
        assert re.search(r"(?s)outcome +wrong results.*delegate calls +4 +(to )?3", text)
        assert "x as fast, estimated" in text


def test_numpy_is_imported_only_to_compute(computed):
    def imports(*options):
        command = [sys.executable, "-X", "importtime", *COMMAND[1:], computed, *options]
        return " numpy\n" in subprocess.run(command, capture_output=True, text=True).stderr.replace(
            ".", "\n"
        )

    assert [imports(*XNNPACK), imports(*FIX, *XNNPACK), imports(*ROUNDING)] == [False, False, True]


def test_nothing_is_computed_from_a_weight_that_fails_its_checksum():
    data = bytearray((DATA / "computed-2.13.pt2").read_bytes())
    with open_model(str(DATA / "computed-2.13.pt2")) as (model, archive):
        (program,) = model.programs
        place = program.weights.place_of(next(v for v in program.state if "original1" in v.name))
        data[archive.data_offset(archive.members[place.member])] ^= 1
    Path("model.pt2").write_bytes(data)
    assert_one_line_error(edgelint("model.pt2", *ROUNDING), "not fixed", place.member, "corrupt")
    assert Path("model.pt2").read_bytes() == data


def test_a_tensor_that_another_program_stores_in_the_same_member_stays():
    contents = members(DATA / "computed-2.13.pt2")
    for name in [member for member in contents if member.rpartition("/")[2].startswith("model")]:
        folder, _, file = name.rpartition("/")
        contents[f"{folder}/{file.replace('model', 'other', 1)}"] = contents[name]
    graph = next(name for name in contents if name.endswith("other.json"))
    document = json.loads(contents[graph])
    norm = document["graph_module"]["graph"]["nodes"][1]  # becomes what numpy does not compute here
    norm["target"] = "torch.ops.aten.hypot.default"
    norm["inputs"] = [{**argument, "name": ""} for argument in norm["inputs"][:2]]
    path = write_zip("model.pt2", contents | {graph: json.dumps(document)})
    assert report(path, *ROUNDING)["models"][0]["fixed"]
    with open_model(str(path)) as (model, _):
        assert all(program.weights.elements(v) for program in model.programs for v in program.state)
        assert [any("original" in v.name for v in program.state) for program in model.programs] == [
            False,
            True,
        ]


@posix_only
@pytest.mark.parametrize("limit", [100, 3000])
def test_a_full_disk_loses_nothing(computed, limit):
    import resource

    original = computed.read_bytes()
    run = in_subprocess(
        computed,
        *ROUNDING,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert_one_line_error(run, "not fixed", os.strerror(errno.EFBIG).lower())
    assert (computed.read_bytes(), len(os.listdir())) == (original, 2)


@pytest.mark.slow
@posix_only
def test_a_kill_at_any_point_leaves_a_whole_model():
    model, original = Path("model.pt2"), (DATA / "computed-2.8.pt2").read_bytes()
    model.write_bytes(original)
    report(model, *ROUNDING)
    fixed, seen = model.read_bytes(), set()
    for calls in range(0, 1000, 23):
        model.write_bytes(original)
        was_killed = killed_at(calls, model, *ROUNDING)
        seen.add(model.read_bytes())
        if not was_killed:
            break
    assert seen == {original, fixed}


def test_fixes_at_once_agree(computed):
    alone = Path(shutil.copyfile(computed, "alone.pt2"))
    report(alone, *ROUNDING)
    runs = [
        subprocess.Popen([*COMMAND, computed, *ROUNDING], stdout=subprocess.PIPE) for _ in range(3)
    ]
    assert sum(b"Fixed" in run.communicate()[0] for run in runs) == 1
    assert computed.read_bytes() == alone.read_bytes()


def test_a_file_that_changes_meanwhile_is_kept(computed, monkeypatch):
    rewrite, changed = writing.rewrite, computed.read_bytes() + b"\0"

    def rewrite_then_change(*arguments):
        rewrite(*arguments)
        computed.write_bytes(changed)

    monkeypatch.setattr(writing, "rewrite", rewrite_then_change)
    assert_one_line_error(edgelint(computed, *ROUNDING), "changed while")
    assert computed.read_bytes() == changed
