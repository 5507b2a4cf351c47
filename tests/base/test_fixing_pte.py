"""What a fixed .pte promises, as far as that shows without ExecuTorch."""

import importlib.util
import os
import shutil
import struct
from pathlib import Path

import pytest

from edgelint.fix import pte as fixing
from edgelint.formats import flat_writer
from edgelint.formats.flat_tables import UINT, Source, number
from edgelint.formats.flat_writer import Draft, draft_of
from edgelint.formats.model_file import open_model
from edgelint.formats.pte import schema, writer
from edgelint.formats.pte.method_writer import update_method
from edgelint.formats.pte.program import locate_program
from edgelint_passes.memory import planner as memory_planning
from edgelint_passes.memory.lifetimes import Lifetime
from helpers import (
    DATA,
    FIX,
    NET_RULES,
    assert_one_line_error,
    edgelint,
    findings,
    report,
    rules,
    third_party,
)


def copy_of(name):
    return Path(shutil.copyfile(DATA / name, f"model{Path(name).suffix}"))


def tables_of(data):
    source = Source(data)
    return draft_of(source.root(schema.Program, locate_program(source)[0]))


def segments_of(data):
    """Where each starts, and its bytes."""
    (base,) = struct.unpack_from("<Q", data, 24)
    spans = [(base + n.get("offset", 0), n.get("size", 0)) for n in tables_of(data)["segments"]]
    return [(start, data[start : start + size]) for start, size in spans]


def test_the_four_namesakes_go_and_the_figures_are_the_new_files():
    path = copy_of("portable-1.6.pte")
    assert {
        finding["fix"]["safety"] for finding in findings(path) if finding["rule"] in NET_RULES
    } == {"safe"}
    (model,) = report(path, *FIX)["models"]
    assert model["fixed"] == dict.fromkeys(NET_RULES, 1)
    assert model["forecasts_after_fix"] == report(path)["models"][0]["forecasts"]
    before, after = (model[f"forecasts_{when}_fix"][0] for when in ("before", "after"))
    assert after["file_bytes"] == path.stat().st_size
    assert after["arena_bytes"] <= before["arena_bytes"]
    assert after["cpu_operators"].keys() < before["cpu_operators"].keys()
    assert "an ETRecord of the old file no longer matches" in model["remarks"][-1]


@pytest.mark.parametrize("backend", [b"XnnpackBackend", b"MysteryBackend"])
def test_blobs_and_weights_are_copied_and_stay_aligned(backend):
    original = (DATA / "xnnpack-1.6.pte").read_bytes().replace(b"XnnpackBackend", backend)
    Path("model.pte").write_bytes(original)
    assert report("model.pte", *FIX)["models"][0]["fixed"] == {"cast-chain": 1}
    fixed = Path("model.pte").read_bytes()
    assert [data for _, data in segments_of(fixed)] == [data for _, data in segments_of(original)]
    assert all(start % 128 == 0 for start, data in segments_of(fixed) if data)
    old, new = (tables_of(data)["execution_plan"][0] for data in (original, fixed))
    assert all(old[key] == new[key] for key in ("name", "delegates", "container_meta_type"))


def test_a_real_file_for_a_microcontroller_loses_its_clones():
    path = shutil.copyfile(third_party("keyword-spotting.pte"), "model.pte")
    assert report(path, *FIX)["models"][0]["fixed"] == {"noop-clone": 2}


def test_diff_shows_the_graph_and_the_arena_and_writes_nothing():
    path = copy_of("xnnpack-1.6.pte")
    run = edgelint(path, "--diff")
    assert "dim_order_ops._to_dim_order_copy.out" in run.out
    assert "CPU operators 2 to 0; arena 1.7 kB to 1.4 kB; size 4.4 kB to 3.7 kB" in run.err
    assert path.read_bytes() == (DATA / "xnnpack-1.6.pte").read_bytes()


@pytest.mark.parametrize("table", [schema.Program, schema.Tensor, schema.KernelCall])
def test_a_field_from_the_future_keeps_the_file_as_it_is(table, monkeypatch):
    def with_a_new_field(plan, *arguments):
        update_method(plan, *arguments)
        entries = [value["val"] for value in plan["values"]]
        entries += [instruction["instr_args"] for instruction in plan["chains"][0]["instructions"]]
        for entry in (entry for entry in entries if entry.kind is table):
            entry["novel"] = 7

    def encoded(root, *arguments):
        return encode(Draft(root.kind, **root, novel=7), *arguments)

    path, encode = copy_of("portable-1.6.pte"), writer.encoded
    with monkeypatch.context() as patch:
        patch.setattr(table, "novel", number(15, UINT), raising=False)
        patch.setattr(flat_writer, "_fields", flat_writer._fields.__wrapped__)
        patch.setattr(writer, "update_method", with_a_new_field)
        patch.setattr(writer, "encoded", encoded)
        assert report(path, *FIX, "--select", "noop-clone")["models"][0]["fixed"]
    newer = path.read_bytes()
    result = report(path, *FIX)
    assert "cast-chain" in {finding["rule"] for finding in result["findings"]}
    assert not any(finding["fix"] for finding in result["findings"])
    assert f"it has an unknown field 15 of {table.__name__}" in result["models"][0]["remarks"][0]
    assert path.read_bytes() == newer


def test_a_plan_in_which_tensors_overlap_is_never_written(monkeypatch):
    path = copy_of("portable-1.6.pte")
    monkeypatch.setattr(
        memory_planning, "lifetimes_in", lambda found: [Lifetime([], []) for _ in found.blocks]
    )
    assert_refused(path, "does not find", "intact")


def test_an_instruction_that_reads_another_tensor_is_never_written(monkeypatch):
    def misread(plan, *arguments):
        update_method(plan, *arguments)
        call = plan["chains"][0]["instructions"][-1]["instr_args"]
        call["args"][0] = call["args"][-1]

    monkeypatch.setattr(writer, "update_method", misread)
    assert_refused(copy_of("portable-1.6.pte"), "does not hold the fixed graph")


def test_weights_that_have_shifted_are_never_written(monkeypatch):
    def shifted(pieces, *arguments):
        *tables, data = pieces
        write([*tables, data._replace(start=data.start - 4)], *arguments)

    write = fixing.write_pieces
    monkeypatch.setattr(fixing, "write_pieces", shifted)
    assert_refused(copy_of("portable-1.6.pte"), "has other contents")


def assert_refused(path, *words):
    original, run = path.read_bytes(), edgelint(path, *FIX)
    assert run.code == 2 and all(word in run.err for word in words)
    assert (path.read_bytes(), sorted(os.listdir())) == (original, [".git", path.name])


def test_a_fix_that_needs_a_larger_arena_is_left_out(monkeypatch):
    def roomy(graph, *arguments):
        memory = memory_planning.planned_again(graph, *arguments)
        has_a_pad = any(node.operator.name == "pad" for node in graph)
        return memory if has_a_pad else memory._replace(arenas=[0, 10**6])

    monkeypatch.setattr(fixing, "planned_again", roomy)
    (model,) = report(copy_of("portable-1.6.pte"), *FIX)["models"]
    assert model["fixed"].keys() == {"noop-clone", "cast-chain"}
    assert model["remarks"][0].startswith("left out the unfused-pad-maxpool fix")
    assert model["remarks"][0].endswith("the arena of forward would grow")


def test_without_executorch_the_plan_is_replayed_and_it_says_so(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    path = copy_of("portable-1.6.pte")
    assert_one_line_error(edgelint(path, "--fix", "--verify"), "could not check", "edgelint[torch]")
    assert rules(path) >= NET_RULES
    assert "Not verified: it was read back, but not run" in edgelint(path, "--fix").out
    assert rules(path).isdisjoint(NET_RULES)


def test_convolutions_without_a_delegate_are_named_without_a_target():
    path = copy_of("portable-1.6.pte")
    (finding,) = findings(path, "--select", "not-delegated")
    assert "has 1 convolution on portable kernels" in finding["message"]
    assert finding["help"].endswith(f"edgelint --fix --relower {path}")
    assert "partitioner=[XnnpackPartitioner()]" in edgelint(path).out
    assert not findings(path, "--select", "not-delegated", "--target", "portable")


def test_a_delegates_scratch_memory_is_planned_too(monkeypatch):
    """ExecuTorch 1.6 gives it a place in the arena, and no entry among the values."""

    def with_scratch(plan, *arguments):
        update_method(plan, *arguments)
        place = Draft(schema.AllocationDetails, memory_id=1, memory_offset_low=4096)
        call = next(
            n["instr_args"]
            for n in plan["chains"][0]["instructions"]
            if n["instr_args"].kind is schema.DelegateCall
        )
        call["scratch"] = [Draft(schema.DelegateScratch, allocation=place, size=512)]
        plan["non_const_buffer_sizes"] = [0, 4096 + 512]

    path = copy_of("attention-1.4.pte")
    with monkeypatch.context() as patch:
        patch.setattr(writer, "update_method", with_scratch)
        patch.setattr(fixing, "replay", lambda *arguments: None)
        assert report(path, *FIX, "--select", "cast-chain")["models"][0]["fixed"]
    assert report(path, *FIX)["models"][0]["fixed"]
    with open_model(str(path)) as (model, _):
        (program,) = model.programs
    ((call, (scratch,)),) = [pair for pair in program.pte.scratch.items() if pair[1]]
    places = program.pte.places
    assert places[scratch].end <= program.arena_bytes < 4096
    assert not any(
        places[scratch].overlaps(places[v]) for v in (*call.inputs, *call.outputs) if v in places
    )
