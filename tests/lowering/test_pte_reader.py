import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from executorch import exir
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.schema import DelegateCall, KernelCall, Tensor
from torch.export import Dim

from edgelint.formats.delegates import xnnpack_nodes, xnnpack_schema
from edgelint.formats.flat_tables import Field
from edgelint.formats.model_file import open_model
from edgelint.formats.pte import schema
from edgelint_passes.ir import Role, sizes
from exports import Function, dequantize, dynamic, export, int8, noise, quantize
from helpers import DATA, ROOT, edgelint, findings, only, rules, third_party
from toolchain import lower

ROWS = noise(3, 4)


def written(model, *inputs, target="portable", config=None, **options):
    Path("model.pte").write_bytes(
        lower(export(model, *inputs, **options), target).to_executorch(config).buffer
    )
    return Path("model.pte")


def read(path):
    with open_model(str(path)) as file:
        return file.model


def stateful(module, x):
    module.count.add_(1)
    a, b = (x.sin().view(-1, 2, 2).cos().view(-1, 4) + module.count).split(2, 1)
    return torch.cond(a.sum() > 0, lambda y: y.sin().clone().cos(), lambda y: y.clone(), (a + b,))


def with_views(x):
    y = x.sin().erf().view(2, 6)
    return y.cos().erf().view(12).sin(), y.exp()


MADE = {
    "control flow and state": lambda: written(Function(stateful, count=torch.zeros(4)), ROWS),
    "map": lambda: written(lambda x: torch._higher_order_ops.map(lambda row: row.sin(), x), ROWS),
    "dynamic": lambda: written(
        lambda x: x.sin().view(x.shape[0] * 2, 2).cos(), ROWS, **dynamic({0: Dim("n", max=9)})
    ),
    "delegates and views": lambda: written(with_views, ROWS, target="xnnpack"),
    **{name: lambda name=name: DATA / name for name in ("portable-1.6.pte", "xnnpack-1.6.pte")},
    **{
        name: lambda name=name: third_party(f"{name}.pte")
        for name in ("keyword-spotting", "stories260k-qnn", "linear-inline-constants")
    },
}


@pytest.mark.parametrize("name", MADE)
def test_the_reader_agrees_with_executorchs_deserializer(name):
    path = MADE[name]()
    plans = deserialize_pte_binary(path.read_bytes()).program.execution_plan
    for program, plan in zip(read(path).programs, plans, strict=True):
        expected = []
        for call in (instruction.instr_args for instruction in plan.chains[0].instructions):
            if isinstance(call, KernelCall):
                operator = plan.operators[call.op_index]
                expected.append(
                    f"{operator.name.replace('::', '.')}.{operator.overload or 'default'}"
                )
            elif isinstance(call, DelegateCall):
                expected.append(plan.delegates[call.delegate_index].id)
        calls = [node for node in program.nodes if node.operator.namespace != "pte"]
        assert [str(node.args.get("delegate", node.operator)) for node in calls] == expected
        assert (program.name, program.arena_bytes) == (plan.name, sum(plan.non_const_buffer_sizes))
        tensors = [plan.values[index].val for index in plan.inputs + plan.outputs]
        shapes = [
            [sizes.example(size) for size in value.shape] for _, _, value in program.boundary()
        ]
        assert shapes == [value.sizes for value in tensors if isinstance(value, Tensor)]
        has_state = name in ("control flow and state", "map", "keyword-spotting")
        assert has_state or all(value.role is not Role.BUFFER for value in program.graph.inputs), (
            "every value has a source"
        )


def test_an_opaque_delegates_arguments_are_split_as_its_blob_would_split_them():
    def dataflow(path):
        return [
            (node.op, [v.name for v in node.inputs], [v.name for v in node.outputs])
            for node in read(path).programs[0].nodes
        ]

    path = MADE["delegates and views"]()
    Path("opaque.pte").write_bytes(path.read_bytes().replace(b"XnnpackBackend", b"MysteryBackend"))
    assert dataflow("opaque.pte") == dataflow(path)


def test_a_copy_in_a_branch_is_found_and_one_that_the_branch_returns_is_not():
    assert only("noop-clone", MADE["control flow and state"]())["count"] == 1


def test_two_branches_do_not_repeat_each_other():
    def model(x):
        return torch.cond(x.sum() > 0, lambda y: y.erf().sin(), lambda y: y.erf().cos(), (x,))

    assert not rules(written(model, ROWS))


def test_equal_upper_bounds_do_not_make_equal_shapes():
    def model(x, y):
        return x[:1].sin().clone().expand(y.shape[0], 4).cos(), x.erf().clone()[: y.shape[0]].sin()

    bounds = dynamic({0: Dim("a", min=9, max=12)}, {0: Dim("b", max=9)})
    path = written(model, noise(10, 4), ROWS, **bounds)
    assert rules(path) == {"noop-clone"}
    assert only("noop-clone", path)["count"] == 2


def test_stack_frames_give_source_lines(source, monkeypatch):
    monkeypatch.syspath_prepend(source.parent)
    from net import Net

    path = written(
        Net(), noise(1, 3, 8, 8), config=exir.ExecutorchBackendConfig(emit_stacktrace=True)
    )
    assert only("noop-clone", path)["source"] == {"path": "models/net.py", "line": 11}


def test_recorded_scales_answer_missing_quant_params():
    program = export(lambda a: quantize(dequantize(a).sin()), int8(3))
    for methods, missing in (
        ({}, "input 0 (int8), output 0"),
        ({"forward_input0_scale": 0.05}, "for output 0"),
        ({"input0_scale": 0.05, "output0_scale": 0.05}, None),
    ):
        Path("model.pte").write_bytes(
            exir.to_edge(program, constant_methods=methods or None).to_executorch().buffer
        )
        messages = [finding["message"] for finding in findings("model.pte")]
        assert [missing in message for message in messages] == [True] * bool(missing)


@pytest.mark.slow
def test_the_example_is_what_its_script_makes():
    for name in ("models.py", "make_models.py"):
        shutil.copyfile(ROOT / "examples" / name, name)
    subprocess.run([sys.executable, "make_models.py"], check=True, capture_output=True)
    for name in ("stem.pt2", "clean.pt2", "stem-xnnpack.pte"):
        assert edgelint("diff", ROOT / "examples" / name, name).out == "No differences.\n"


def schema_text(path):
    return re.sub("//.*", "", (Path(exir.__file__).parent.parent / path).read_text())


def slots_in(path, renamed=None):
    text = schema_text(path)
    unions, slots = re.findall(r"union (\w+)", text), {}
    for table, body in re.findall(r"table (\w+)\s*\{(.*?)\}", text, re.DOTALL):
        fields = re.findall(r"(\w+)\s*:\s*([\w\[\]]+)[^;]*;", body)
        names = [n for name, kind in fields for n in ([name, ""] if kind in unions else [name])]
        slots |= {((renamed or {}).get(table, table), n): slot for slot, n in enumerate(names) if n}
    return slots


def slots_of(module):
    return {
        (table, name): field.slot
        for table, kind in vars(module).items()
        for name, field in (vars(kind).items() if isinstance(kind, type) else ())
        if isinstance(field, Field) and kind.__module__ == module.__name__
    }


def test_each_field_has_the_slot_that_executorchs_schema_gives_it():
    names = ("Tensor", "Value", "MethodTestCase", "MethodTestSuite")
    bundled = {
        f"Bundled{n}" if "Test" in n else n: f"Bundled{n.removeprefix('Method')}" for n in names
    }
    written = slots_in("schema/program.fbs")
    written |= slots_in("devtools/bundled_program/serialize/bundled_program_schema.fbs", bundled)
    data = slots_in("extension/flat_tensor/serialize/flat_tensor.fbs", {"NamedData": "NamedTensor"})
    ours = slots_of(schema)
    assert written.items() <= ours.items()
    since_1_6 = {key for key, _ in ours.items() - (data | written).items()}
    assert since_1_6 <= {
        ("DelegateCall", "scratch"),
        *(("DelegateScratch", n) for n in ("allocation", "size")),
    }
    blob = slots_in("backends/xnnpack/serialization/schema.fbs")
    union = blob["XNode", "xnode_union"]
    blob |= {("XNode", "tag"): union, ("XNode", "member"): union + 1}
    assert slots_of(xnnpack_schema).items() <= blob.items()


def test_each_of_xnnpacks_operators_is_read_from_the_right_slots():
    path = "backends/xnnpack/serialization/schema.fbs"
    members = re.search(r"union XNodeUnion \{(.*?)\}", schema_text(path), re.DOTALL)[1].split(",")
    tables = [member.rpartition(":")[2].strip() for member in members if member.strip()]
    names = {(table, slot): name for (table, name), slot in slots_in(path).items()}
    kinds = [member.partition(":")[0].strip().removeprefix("XNN") for member in members[:-1]]
    assert kinds == list(xnnpack_nodes.KINDS)[: len(kinds)]
    for table, layout in zip(tables, xnnpack_nodes.KINDS.values(), strict=False):
        assert names[table, layout.result] in ("output_id", "output_value_id")
        assert names[table, layout.operands[0]] in ("input_id", "input1_id", "query_id")
        assert all(re.fullmatch(r"(?!output)\w+_id", names[table, n]) for n in layout.operands)
