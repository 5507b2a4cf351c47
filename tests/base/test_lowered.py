import json
import shutil
import struct
from pathlib import Path

import pytest

from helpers import (
    DATA,
    FIX,
    NET_RULES,
    assert_one_line_error,
    edgelint,
    edit,
    findings,
    graph_of,
    only,
    rules,
    third_party,
)

XNNPACK = ("--target", "xnnpack")


@pytest.mark.parametrize("name", ["portable-1.6.pte", "etrecord-1.6.bin"])
def test_the_rules_run_on_what_ships(name):
    assert rules(DATA / name, "--target", "portable") == NET_RULES


def test_an_etrecord_gives_source_lines(source):
    assert only("noop-clone", shutil.copy(DATA / "etrecord-1.6.bin", "."))["source"] == {
        "path": "models/net.py",
        "line": 11,
    }


@pytest.mark.parametrize("name", ["xnnpack-1.6.pte", "lowered-xnnpack-1.6.pt2"])
def test_a_split_names_the_fix_that_closes_it(name):
    outside = rules(DATA / name, *XNNPACK, "--ignore", "unfused-pad-maxpool")
    assert outside == {"cast-chain"}, "one cause gives one finding"
    split = only("delegate-split", DATA / name, *XNNPACK)
    assert (split["severity"], split["count"]) == ("warning", 2)
    assert "the fix of cast-chain removes them" in split["message"]
    assert "closes 1 split" in split["message"]


def test_a_pad_before_a_max_pool_is_found_inside_a_delegate():
    pad = only("unfused-pad-maxpool", DATA / "xnnpack-1.6.pte")
    assert (pad["severity"], pad["fix"], pad["nodes"]) == ("warning", None, ["delegate_3"])
    assert "inside XnnpackBackend" in pad["message"]
    assert "no fix in place" in pad["help"]


def test_show_prints_what_is_delegated():
    shown = edgelint("show", DATA / "xnnpack-1.6.pte").out
    assert shown.count("    graph XnnpackBackend") == 2
    assert "aten.max_pool2d.default(%clone_1, kernel_size=[3, 3], stride=[2, 2])" in shown


@pytest.mark.parametrize("name", ["etrecord-1.6.bin", "lowered-xnnpack-1.6.pt2"])
def test_a_record_is_never_rewritten(name):
    path = Path(shutil.copyfile(DATA / name, name))
    run = edgelint(path, *FIX, "--fail-on", "error")
    assert (run.code, path.read_bytes()) == (0, (DATA / name).read_bytes())
    assert "left as it is, because" in run.out
    found = findings(path, "--ignore", "delegate-split")
    assert all(finding["fix"] is None and "lower" in finding["help"] for finding in found)


def test_a_missing_backend_is_reported():
    assert (
        "never calls XnnpackBackend"
        in only("not-delegated", DATA / "portable-1.6.pte", *XNNPACK)["message"]
    )
    assert (
        "it calls XnnpackBackend"
        in only("not-delegated", DATA / "xnnpack-1.6.pte", "--target", "qnn")["message"]
    )
    assert "not-delegated" not in rules(
        DATA / "torch-2.13.pt2", DATA / "etrecord-1.6.bin", *XNNPACK
    )


def test_a_retagged_input_disagrees_with_its_delegate():
    path = shutil.copyfile(DATA / "lowered-xnnpack-1.6.pt2", "model.pt2")
    edit(path, lambda parsed: graph_of(parsed)["tensor_values"]["x"].update(dtype=2))
    finding = only("delegate-io-mismatch", path)
    assert finding["severity"] == "error"
    assert "expects float32 as input 0, and the tensor is int8[1, 3, 8, 8]" in finding["message"]


def test_a_tensor_of_another_size_disagrees_with_xnnpacks_blob():
    data = (DATA / "xnnpack-1.6.pte").read_bytes()
    Path("model.pte").write_bytes(
        data.replace(struct.pack("<5i", 4, 1, 3, 8, 8), struct.pack("<5i", 4, 1, 3, 8, 4), 1)
    )
    assert "expects 192 elements as input 0" in only("delegate-io-mismatch", "model.pte")["message"]


def test_an_unknown_backend_is_opaque():
    Path("model.pte").write_bytes(
        (DATA / "xnnpack-1.6.pte").read_bytes().replace(b"XnnpackBackend", b"MysteryBackend")
    )
    assert rules("model.pte") == {"cast-chain"}
    assert "MysteryBackend" in only("delegate-split", "model.pte")["message"]


@pytest.mark.parametrize(
    ("budget", "used"),
    [("file-size", 4400), ("arena-size", 1792), ("delegate-calls", 2), ("cpu-operators", 2)],
)
def test_budgets_fail_only_when_exceeded(budget, used):
    shutil.copyfile(DATA / "xnnpack-1.6.pte", "model.pte")
    for limit, code in ((used, 0), (used - 1, 1)):
        Path("edgelint.toml").write_text(f"budgets.{budget} = {limit}")
        assert edgelint("--fail-on", "error").code == code
    assert f"is {used:,}" in only("over-budget")["message"]


def test_a_budget_may_have_a_unit():
    Path("edgelint.toml").write_text('budgets.arena-size = "1.5 KiB"')
    assert only("over-budget", DATA / "xnnpack-1.6.pte")["message"].endswith("the budget is 1,536")


def test_show_opens_with_a_summary():
    summary = edgelint("show", DATA / "xnnpack-1.6.pte").out.partition("\n\n")[0]
    for fact in (
        "method forward",
        "input 0: float32[1, 3, 8, 8]",
        "backends: XnnpackBackend",
        "delegate calls: 2",
        "CPU operators: 2",
        "(1,792 bytes)",
        "weights:",
    ):
        assert fact in summary


def test_diff_compares_the_summaries():
    changes = edgelint("diff", DATA / "portable-1.6.pte", DATA / "xnnpack-1.6.pte").out
    for change in (
        "delegate calls: 0 -> 2",
        "CPU operators: 7 -> 2",
        "backends: none -> XnnpackBackend",
        "arena: 2.3 kB",
    ):
        assert change in changes


@pytest.mark.parametrize("name", ["portable-1.6.pte", "xnnpack-1.6.pte"])
def test_a_pte_cut_anywhere_is_one_line(name):
    data = (DATA / name).read_bytes()
    for length in range(8, len(data), 97):
        Path("cut.pte").write_bytes(data[:length])
        assert_one_line_error(edgelint("cut.pte"), "cut.pte", "truncated or corrupt")


def test_a_huge_count_is_refused_before_it_is_believed():
    data = (DATA / "portable-1.6.pte").read_bytes()
    Path("huge.pte").write_bytes(
        data.replace(struct.pack("<5i", 4, 1, 3, 8, 8), struct.pack("<5i", 2**31 - 1, 1, 3, 8, 8))
    )
    assert_one_line_error(edgelint("huge.pte"), "huge.pte", "past the end")


def test_keyword_spotting():
    path = third_party("keyword-spotting.pte")
    assert rules(path) == {"noop-clone", "float-io"}
    assert len(only("noop-clone", path)["nodes"]) == 2


@pytest.mark.parametrize("name", ["arduino-add.pte", "apple-add.pte"])
def test_the_small_programs_are_clean(name):
    assert findings(third_party(name)) == []


def test_an_old_program_has_inline_constants():
    assert rules(third_party("linear-inline-constants.pte")) == {"inline-constants"}


def test_stories_on_qnn():
    path = third_party("stories260k-qnn.pte")
    on_qnn = findings(path, "--target", "qnn")
    assert {(finding["rule"], finding["severity"]) for finding in on_qnn} == {
        ("missing-quant-params", "note")
    }
    assert "uint16" in json.dumps(on_qnn)
    assert "not-delegated" in rules(path, *XNNPACK)
