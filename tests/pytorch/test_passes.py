import pytest
import torch
import torch.nn.functional as F
from executorch.exir.pass_base import ExportedProgramPassBase, ExportPass

from edgelint.pytorch import lint, transform_passes
from exports import assert_identical, dequantize, export, int8, noise, quantize
from helpers import DATA, findings

ROWS = noise(3, 4)


def calls(program):
    return [node for node in program.graph.nodes if node.op == "call_function"]


def test_lint_gives_the_findings_of_the_file():
    live = lint(torch.export.load(DATA / "torch-2.13.pt2"), target="xnnpack")
    stored = findings(DATA / "torch-2.13.pt2", "--target", "xnnpack", "--executorch", "1.4")
    assert [(f.rule, f.severity, f.message, list(f.nodes)) for f in live] == [
        (f["rule"], f["severity"], f["message"], f["nodes"]) for f in stored
    ]


def test_a_pass_leaves_its_input_alone_and_reports_truthfully():
    program = export(lambda x: x.sin().clone().cos(), ROWS, form="edge")
    (fix_pass,), before = transform_passes("portable"), str(program.graph)
    first = fix_pass(program)
    second = fix_pass(first.exported_program)
    assert isinstance(fix_pass, ExportedProgramPassBase)
    assert (first.modified, second.modified, str(program.graph)) == (True, False, before)
    assert second.exported_program is first.exported_program
    assert not transform_passes("portable", ignore=["noop-clone"])[0](program).modified
    assert not transform_passes("portable", select=["casts"])[0](program).modified


def test_new_nodes_have_their_own_val_and_their_templates_marks():
    program = export(
        lambda a: quantize(dequantize(a) @ dequantize(a)), int8(2, 2, 3, 3), form="edge"
    )
    for node in calls(program):
        node.meta["custom"] = {"mark": [node.name]}
    result = transform_passes("ethos-u")[0](program).exported_program
    views = [node for node in calls(result) if "view" in node.name]
    assert {node.meta["val"].dtype for node in views} == {torch.int8}
    assert len({id(node.meta["val"]) for node in calls(result)}) == len(calls(result))
    by_name = {node.name: node for node in calls(program)}
    for node in calls(result):
        template = by_name[node.meta["custom"]["mark"][0]]
        assert template.target == node.target
        assert all(node.meta[key] == template.meta[key] for key in ("stack_trace", "debug_handle"))


def test_folded_quantization_is_declined():
    program = export(lambda x: F.max_pool2d(x.clone(), 3, 2, 1), noise(1, 2, 5, 5), form="edge")
    calls(program)[0].meta["quant_attrs"] = {"scale": 0.1, "zero_point": 0}
    assert not transform_passes("qnn")[0](program).modified


def test_before_quantization_only_metadata_asserts_go():
    def model(x):
        torch._assert_async((x < 99).all())
        return F.dropout(x.float().clone(), 0.5, False).double()

    module = export(model, ROWS).module()
    (remove,), before = transform_passes("qnn", pre_quantization=True), calls(module)
    result = remove(module)
    assert isinstance(remove, ExportPass)
    assert (
        calls(result.graph_module)
        == [node for node in before if "tensor_metadata" not in node.name]
        != before
    )
    assert (result.modified, remove(result.graph_module).modified) == (True, False)
    assert_identical(result.graph_module(ROWS), model(ROWS))


def test_wrong_arguments_are_explained():
    with pytest.raises(ValueError, match="did you mean 'xnnpack'"):
        transform_passes("xnpack")
    with pytest.raises(TypeError, match="ExportedProgram"):
        lint(torch.nn.ReLU())
