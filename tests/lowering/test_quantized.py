from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from executorch import exir

from edgelint.pytorch import lint, quantized_io_pass, transform_passes
from exports import QD, Function, dequantize, export, int8, load, noise, quantize, save
from helpers import FIX, only, operators, report, rules
from toolchain import lower, lowered_cost, quantized, run

pytestmark = pytest.mark.slow

IMAGE = noise(1, 3, 8, 8)


def marked_matmul():
    program = export(
        lambda a, b: quantize(dequantize(a) @ dequantize(b, 0.02, -1), 0.2),
        int8(2, 3, 4, 5),
        int8(2, 3, 5, 6),
        form="core",
    )
    for node in program.graph.nodes:
        if node.op == "call_function" and "quantize" not in node.name:
            node.meta["custom"] = {"_arm_annotation_info": {"quantized": True}}
    return program


def test_the_matmul_becomes_one_ethos_u_call_through_the_passes_and_through_a_file():
    assert lowered_cost(marked_matmul(), "ethos-u") == (0, 9)
    assert lowered_cost(marked_matmul(), "ethos-u", transform_passes("ethos-u")) == (1, 0)
    path = save(marked_matmul())
    assert not rules(path, "--target", "ethos-u", *FIX)
    assert lowered_cost(load(path), "ethos-u") == (1, 0)


def wasteful(module, x):
    y = F.dropout(module.first(x).relu().clone(), 0.1, False).float()
    y = F.max_pool2d(F.pad(y, [1] * 4), 3, 2).expand(1, 4, 4, 4).contiguous()
    y = module.second(y).transpose(1, 2).transpose(2, 3).reshape(16, 4).view(1, 4, 4, 4)
    y = module.third(y)
    return y @ y.sigmoid()


def quantized_net(target, function=wasteful, **options):
    torch.manual_seed(0)
    layers = {name: torch.nn.Conv2d(4, 4, 1) for name in ("second", "third")}
    model = Function(function, first=torch.nn.Conv2d(3, 4, 1), **layers)
    return quantized(target, model, IMAGE, **options)


@pytest.mark.parametrize(
    ("target", "form"), [("ethos-u", "aten"), ("ethos-u", "core"), ("xnnpack", "aten")]
)
def test_a_safe_fix_does_not_make_quantized_lowering_worse(target, form):
    program = quantized_net(target)
    path = save(program.run_decompositions() if form == "core" else program)
    before = lowered_cost(load(path), target)
    assert before.delegate_calls == 1 or target != "ethos-u"
    for fixed_for in ("generic", target):
        if (
            report(path, "--target", fixed_for, *FIX)["models"][0]["fixed"]
            or fixed_for == "generic"
        ):
            after = lowered_cost(load(path), target)
            assert 0 < after.delegate_calls <= before.delegate_calls
            assert after.cpu_operators <= before.cpu_operators
    assert "clone" not in operators(path)


def test_the_pre_quantization_pass_fits_before_calibration():
    (remove,) = transform_passes("xnnpack", pre_quantization=True)
    program = quantized_net(
        "xnnpack", before_calibration=lambda module: remove(module).graph_module
    )
    assert torch.equal(program.module()(IMAGE), quantized_net("xnnpack").module()(IMAGE))


def two_delegates(module, x):
    y = module.first(x).erf()
    return module.second(y), module.third(y)


@pytest.mark.parametrize("when", ["before lowering", "after lowering"])
def test_integer_io_runs_and_agrees_with_its_float_reference(when):
    program, to_integers = quantized_net("xnnpack", two_delegates), quantized_io_pass()
    reference = lower(program, "xnnpack").to_executorch()
    if when == "before lowering":
        lowered = lower(program, "xnnpack", [to_integers])
    else:
        lowered = lower(program, "xnnpack").transform([to_integers])
    executable = lowered.to_executorch()
    integers = run(executable, QD.quantize_per_tensor(IMAGE, *to_integers.inputs[0]))
    assert [tensor.dtype for tensor in integers] == [torch.int8] * 2
    for position, expected in enumerate(run(reference, IMAGE)):
        using = to_integers.outputs[position]
        torch.testing.assert_close(
            QD.dequantize_per_tensor(integers[position], *using),
            expected,
            rtol=0,
            atol=using.scale * 1.01,
        )
    Path("model.pte").write_bytes(executable.buffer)
    assert not {"delegate-io-mismatch", "float-io"} & rules("model.pte")
    assert to_integers.constant_methods()["output1_zp"] == to_integers.outputs[1].zero_point


@pytest.mark.parametrize("when", ["before lowering", "after lowering"])
def test_integer_io_behind_views_runs_too(when):
    model = Function(lambda m, x: m.fc(x.view(12, 16)).t(), fc=torch.nn.Linear(16, 4))
    program, to_integers = quantized("xnnpack", model, IMAGE), quantized_io_pass()
    (expected,) = run(lower(program, "xnnpack").to_executorch(), IMAGE)
    if when == "after lowering":  # the views are inside the delegate by then
        executable = lower(program, "xnnpack").transform([to_integers]).to_executorch()
        assert (to_integers.inputs, to_integers.outputs) == ({}, {})
        assert torch.equal(run(executable, IMAGE)[0], expected)
        return
    executable = lower(program, "xnnpack", [to_integers]).to_executorch()
    (integers,) = run(executable, QD.quantize_per_tensor(IMAGE, *to_integers.inputs[0]))
    assert torch.equal(QD.dequantize_per_tensor(integers, *to_integers.outputs[0]), expected)


def test_integer_io_on_ethos_u_leaves_nothing_on_the_cpu():
    program = quantized_net("ethos-u", lambda m, x: m.first(x))
    assert {finding.rule: finding.severity for finding in lint(program, "ethos-u")} == {
        "float-io": "warning"
    }
    assert lowered_cost(program, "ethos-u") == (1, 2)
    executable = lower(program, "ethos-u").transform([quantized_io_pass()]).to_executorch()
    assert len(executable.executorch_program.execution_plan[0].chains[0].instructions) == 1


def retagged():
    """As Qualcomm's lowering leaves a program: its outputs are tagged with their real dtype."""
    lowered = lower(export(lambda x: (x.sin(), x.cos().erf().sin()), IMAGE), "xnnpack")
    for node in lowered.exported_program().graph.find_nodes(op="output")[0].args[0]:
        node.meta.update(
            q_tensor_io=torch.uint8,
            quant_attrs={"scale": 0.5, "zero_point": 1, "quant_min": 0, "quant_max": 255},
        )
    return lowered


def test_tagged_outputs_get_a_val_and_a_spec_of_their_dtype():
    to_integers = quantized_io_pass()
    lowered = retagged().transform([to_integers])
    calls = [
        node for node in lowered.exported_program().graph.nodes if "call_delegate" in node.name
    ]
    specs = [spec for call in calls for spec in call.meta["spec"]]
    assert [spec.dtype for spec in specs] == [
        val.dtype for call in calls for val in call.meta["val"]
    ]
    assert sorted(spec.nbytes() for spec in specs) == [192, 192, 768]
    assert to_integers.outputs == dict.fromkeys((0, 1), (0.5, 1, 0, 255, torch.uint8))
    executable = lowered.to_executorch()
    plan = executable.executorch_program.execution_plan[0]
    assert [plan.values[index].val.scalar_type for index in plan.outputs] == [
        exir.schema.ScalarType.BYTE
    ] * 2

    # XNNPACK compiled these for floats, so here the tags lie, and the file shows it.
    Path("model.pte").write_bytes(executable.buffer)
    assert "expects float32 as output" in only("delegate-io-mismatch", "model.pte")["message"]


def test_the_advice_to_store_the_scales_works_as_printed():
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    def ship(**options):
        program = quantized_net("xnnpack", two_delegates)
        lowered = exir.to_edge_transform_and_lower(
            program, partitioner=[XnnpackPartitioner()], **options
        )
        Path("model.pte").write_bytes(lowered.to_executorch().buffer)

    ship(transform_passes=[quantized_io_pass()])
    assert only("missing-quant-params", "model.pte")["help"].endswith(
        "transform_passes=[to_integers], constant_methods=to_integers.constant_methods()"
    )
    to_integers = quantized_io_pass()
    ship(transform_passes=[to_integers], constant_methods=to_integers.constant_methods())
    assert not {"float-io", "missing-quant-params"} & rules("model.pte")


def test_an_input_that_the_pass_would_leave_float_is_not_sent_to_it():
    program = quantized_net("xnnpack", lambda m, x: (m.first(x), x.erf()))
    to_integers = quantized_io_pass()
    lower(program, "xnnpack", [to_integers])
    assert (list(to_integers.inputs), list(to_integers.outputs)) == ([], [0])
    found = lint(program, select=["float-io"])
    advised = {finding.message.split()[0]: "quantized_io_pass" in finding.help for finding in found}
    assert advised == {"input": False, "output": True}
