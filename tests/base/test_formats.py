import shutil
import struct
import sys
import zipfile
from functools import partial
from pathlib import Path

import pytest

from edgelint.formats import limits
from edgelint_passes.ir.sizes import SizeParser, bounds
from helpers import (
    DATA,
    FIX,
    NET_RULES,
    assert_one_line_error,
    document,
    edgelint,
    edit,
    findings,
    graph_of,
    in_subprocess,
    is_graph,
    members,
    only,
    operators,
    rules,
    write_zip,
)

FIXABLE = [
    "torch-2.6",
    "torch-2.8",
    "torch-2.13",
    "torch-2.15",
    "two-programs",
    "edge-1.4",
    "edge-1.6",
    "edge-saved-by-torch-export",
]


def copy(name):
    return Path(shutil.copyfile(DATA / name, name))


def data_offsets(path):
    data = Path(path).read_bytes()
    with zipfile.ZipFile(path) as archive:
        starts = [info.header_offset for info in archive.infolist()]
    return [start + 30 + sum(struct.unpack_from("<HH", data, start + 26)) for start in starts]


@pytest.mark.parametrize("name", FIXABLE)
def test_every_container_is_read_and_fixed(name, source):
    path, before = copy(f"{name}.pt2"), members(DATA / f"{name}.pt2")
    lines = {
        finding["rule"]: finding["source"]
        for finding in findings(path, "--select", ",".join(NET_RULES))
    }
    assert lines == {
        rule: {"path": "models/net.py", "line": line}
        for rule, line in (("noop-clone", 11), ("cast-chain", 12), ("unfused-pad-maxpool", 13))
    }
    left = rules(path, *FIX, "--ignore", "delegate-split")
    assert left == ({"unloadable-edge-archive"} if "saved-by" in name else set())
    assert len(operators(path)) == 3
    after = members(path)
    assert list(after) == list(before)
    assert [name for name in before if before[name] != after[name]] == list(
        filter(is_graph, before)
    )


def test_the_type_of_a_file_is_told_by_its_content():
    assert rules(shutil.copyfile(DATA / "portable-1.6.pte", "misnamed.pt2")) >= NET_RULES


def test_unnamed_arguments_are_filled_in_by_position():
    path = copy("edge-saved-by-torch-export.pt2")
    edgelint(path, *FIX)
    pool = graph_of(document(path))["nodes"][1]["inputs"]
    assert [argument["name"] for argument in pool] == [""] * 4
    assert [argument["arg"]["as_ints"] for argument in pool[1:]] == [[3, 3], [2, 2], [1, 1]]


@pytest.mark.parametrize(
    ("name", "infinity"),
    [("torch-2.13", b'"-Infinity"'), ("torch-2.6", b": -Infinity"), ("edge-1.4", b": -Infinity")],
)
def test_infinity_is_written_as_the_container_writes_it(name, infinity):
    path = copy(f"{name}.pt2")
    edgelint(path, *FIX)
    edgelint(path, *FIX, "--target", "qnn", "--unsafe-fixes")
    assert infinity in next(data for name, data in members(path).items() if is_graph(name))


def test_members_stay_aligned(model):
    assert not rules(model, *FIX)
    assert {offset % 64 for offset in data_offsets(model)} == {0}


def test_deflated_members_stay_deflated(model):
    write_zip(model, members(model), zipfile.ZIP_DEFLATED)
    assert not rules(model, *FIX)
    with zipfile.ZipFile(model) as archive:
        assert archive.testzip() is None
        assert {info.compress_type for info in archive.infolist()} == {zipfile.ZIP_DEFLATED}


def test_zip64_is_read_and_written(model, monkeypatch):
    contents = members(model)
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    write_zip(model, contents)
    assert not rules(model, *FIX)
    assert b"PK\6\6" in model.read_bytes()
    assert [data for name, data in members(model).items() if not is_graph(name)] == [
        data for name, data in contents.items() if not is_graph(name)
    ]


def test_what_is_newer_than_edgelint_survives_a_fix(model):
    def modernize(parsed):
        graph = graph_of(parsed)
        parsed["schema_version"]["minor"], parsed["novel"], graph["novel"] = 99, [1], {"a": 2}
        graph["nodes"][0]["target"] = "torch.ops.aten.conv_of_the_future.default"
        graph["nodes"][-2]["novel"] = graph["tensor_values"]["sin"]["novel"] = 3
        graph["nodes"][-1]["inputs"].append(
            {"name": "how", "arg": {"as_novel": [{"name": "clone"}]}}
        )

    assert not rules(edit(model, modernize), *FIX, "--select", "unfused-pad-maxpool,casts")
    parsed = document(model)
    graph = graph_of(parsed)
    assert (parsed["schema_version"]["minor"], parsed["novel"], graph["novel"]) == (
        99,
        [1],
        {"a": 2},
    )
    assert graph["nodes"][-2]["novel"] == graph["tensor_values"]["sin"]["novel"] == 3
    assert "pad" not in operators(model)
    assert "noop-clone" not in rules(model), "an argument of an unknown kind names the clone"


def test_an_argument_that_the_table_lacks_makes_the_operator_unknown(model):
    extra = {"name": "deeply", "arg": {"as_bool": True}}
    edit(model, lambda parsed: graph_of(parsed)["nodes"][1]["inputs"].append(extra))
    assert "noop-clone" not in rules(model)


def test_size_expressions_are_compared_by_meaning():
    parser = SizeParser({"s0": (2, 10), "s1": (4, 6)})
    symbol = "Symbol('s0', positive=True, integer=True)"
    assert parser.parse(f"Mul(Integer(2), Add({symbol}, Integer(1)))") == parser.parse(
        "s0 + s0 + 2"
    )
    assert parser.parse("s0*s1 - s1*s0") == 0
    assert bounds(parser.parse("s1*s0 + s1//2")) == (2, 63)
    assert bounds(parser.parse("9**9**9**9"))[1] == float("inf")


def test_a_size_expression_is_never_evaluated(model, project):
    payload = {"as_expr": {"expr_str": "open('marker', 'w')", "hint": None}}
    edit(
        model, lambda parsed: graph_of(parsed)["tensor_values"]["x"].update(storage_offset=payload)
    )
    assert not rules(model, *FIX)
    assert not (project / "marker").exists()


@pytest.mark.parametrize("arguments", [(), FIX, ("--output-format", "sarif")])
def test_torch_and_pickle_stay_unimported(model, arguments, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imported = {
        line.rpartition("|")[2].strip()
        for line in in_subprocess(model, *arguments).err.splitlines()
    }
    assert "edgelint.formats.model_file" in imported
    assert not imported & {"torch", "executorch", "numpy", "sympy", "pickle"}


def with_schema(version):
    return lambda path: edit(path, lambda parsed: parsed.update(schema_version=version))


def break_graph(change):
    return lambda path: edit(path, lambda parsed: change(graph_of(parsed)))


def with_graph(text, compression=zipfile.ZIP_STORED):
    return lambda path: write_zip(path, {"serialized_exported_program.json": text()}, compression)


def nested(graph):
    inner = {**graph, "nodes": [], "outputs": []}
    for _ in range(limits.SUBGRAPH_DEPTH + 1):
        argument = {"name": "", "arg": {"as_graph": {"name": "g", "graph": inner}}}
        inner = {
            **inner,
            "nodes": [{"target": "f", "inputs": [argument], "outputs": [], "metadata": {}}],
        }
    graph["nodes"] += inner["nodes"]


def duplicate_members(path):
    with pytest.warns(UserWarning), zipfile.ZipFile(path, "a") as archive:
        archive.writestr("torch-2.13/byteorder", "big")


BAD_INPUTS = {
    "empty": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:5000]),
    "not a model": lambda path: path.write_text("hello"),
    "git lfs pull": lambda path: path.write_text(
        "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
    ),
    "torch.save checkpoint": lambda path: write_zip(path, {"m/data.pkl": "", "m/version": "3"}),
    "is a pickle": lambda path: path.write_bytes(b"\x80\x02}q\x00."),
    "TorchScript": lambda path: write_zip(path, {"m/data.pkl": "", "m/constants.pkl": ""}),
    "AOTInductor": lambda path: write_zip(
        path, {"m/archive_format": "pt2", "m/data/aotinductor/model/a.so": ""}
    ),
    "torch.export.save": lambda path: write_zip(path, {"notes.txt": ""}),
    "schema 9 is unknown": with_schema({"major": 9, "minor": 0}),
    "too old: torch before 2.6 saved it, in export schema 2": with_schema(2),
    "schema 5; export the model again": with_schema({"major": 5, "minor": 1}),
    "schema 7; export the model again": with_schema({"major": 7, "minor": 3}),
    "no such file": lambda path: path.unlink(),
    "not valid JSON": with_graph(lambda: "{"),
    "nested too deeply": with_graph(lambda: "[" * 200_000),
    "would inflate": with_graph(lambda: " " * 2**25, zipfile.ZIP_DEFLATED),
    "used before it is defined": break_graph(lambda graph: graph["nodes"].reverse()),
    "defined twice": break_graph(lambda graph: graph["nodes"].append(graph["nodes"][0])),
    "is not recorded": break_graph(lambda graph: graph["tensor_values"].pop("clone")),
    "65 dimensions, and the limit is 64": break_graph(
        lambda graph: graph["tensor_values"]["x"].update(
            sizes=[{"as_int": 1}] * 65, strides=[{"as_int": 1}] * 65
        )
    ),
    "expected list": break_graph(lambda graph: graph.update(nodes=7)),
    "nested more than": break_graph(nested),
    "two members named": duplicate_members,
}


@pytest.mark.parametrize("cause", BAD_INPUTS)
def test_bad_input_is_one_line_and_the_other_files_go_on(cause, model):
    bad = Path(shutil.copyfile(model, "bad.pt2"))
    BAD_INPUTS[cause](bad)
    before = bad.exists() and bad.read_bytes()
    assert_one_line_error(edgelint(bad, model, *FIX), "bad.pt2", cause)
    assert (bad.exists() and bad.read_bytes()) == before
    assert not rules(model)
    assert_one_line_error(edgelint("show", bad), "bad.pt2", cause)


def test_a_file_that_cannot_be_read_is_never_called_clean():
    BAD_INPUTS["git lfs pull"](Path("model.pt2"))
    assert edgelint("model.pt2").out == ""


def test_findings_of_several_programs_are_one_for_each_line():
    finding = only("noop-clone", copy("two-programs.pt2"))
    assert (finding["programs"], finding["count"]) == (["encode", "decode"], 2)


def too_many_members(path):
    write_zip(path, dict.fromkeys(map(str, range(limits.MEMBERS + 1)), ""))


def too_large_a_graph(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("serialized_exported_program.json", "{}")
        archive.infolist()[0].file_size = limits.GRAPH_BYTES + 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (too_many_members, "members"),
        (too_large_a_graph, "larger than the limit"),
        (BAD_INPUTS["would inflate"], "would inflate"),
        (BAD_INPUTS["nested too deeply"], "nested too deeply"),
    ],
)
def test_limits_are_refusals_within_a_gigabyte(make, cause):
    import resource

    make(Path("model.pt2"))
    capped = partial(resource.setrlimit, resource.RLIMIT_AS, (10**9, 10**9))
    assert_one_line_error(in_subprocess("model.pt2", preexec_fn=capped), "model.pt2", cause)
