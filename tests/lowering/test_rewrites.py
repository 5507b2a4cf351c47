"""Each model fails, and after the fix it really deploys and computes the same."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from deployments import INSTALLED, predicted, really
from edgelint.pytorch.lower.backends import quantized
from edgelint_passes.lowering.kernel_faults import FAULTS
from edgelint_passes.lowering.runtime import Runtime
from edgelint_passes.rewrites.catalogue import REWRITES
from edgelint_passes.targets.catalogue import BACKENDS
from exports import Function, export, load, noise, save
from failing_models import FAILING_MODELS, IMAGE, LAST, ONLY_LOWERED, ROWS
from helpers import FIX, findings, report, slow
from probes.case import Case, Parts, conv, layers
from probes.export import save as save_case
from probes.xnnpack_cases import int8

# The conditions for which no graph will do. Their advice changes the export script.
NO_GRAPH = {
    "loop": "how often it runs depends on the data",
    "scales_that_were_never_set": "the weights were rounded with a scale of 1, and are lost",
    "input_dtype": "the caller passes that dtype",
    "resize_of_bytes": "torch's own rounding of uint8 cannot be written another way",
    "indices_by_column": "the result has a size and a layout that the data decide",
    "unsqueeze_of_two_dynamic_sizes": "every reshape of it has two dynamic sizes",
    "dynamic_rows": "the same, inside the convolution",
    "output_padding": "the rows that it adds are computed, and no pad gives them",
    "computed_weight": "the backend packs weights ahead, and this one changes",
    "computed_weights": "the same",
    "weights_of_torchao": "only another quantizer or deployment target reads them",
    "in_bfloat16": "the tensor itself has that dtype",
    "half_precision": "the model has to be quantized again in float32",
    "batch_of_fifteen": "the sample's size decides it",
    "integers_without_a_shader": "floats would lose large integers",
}


@pytest.mark.parametrize("name", [*FAILING_MODELS, *slow(*ONLY_LOWERED)])
def test_a_rewrite_fixes_the_failure(name, project):
    case, path = (FAILING_MODELS | ONLY_LOWERED)[name], project / "model.pt2"
    save_case(Case(name, case.build, (case.target,)), path)
    original, errors = load(path), predicted(path, case.target)[1]
    grades = [
        error["fix"] and (error["fix"].get("changes") or error["fix"]["safety"]) for error in errors
    ]
    assert max(grades, key=["safe", "rounding", "unsafe"].index) == case.grade

    options = ("--target", case.target, *INSTALLED, "--ignore", "float-io")
    allowed = [] if case.grade == "safe" else [f"--{case.grade}-fixes"]
    assert not report(path, *FIX, *allowed, *options)["errors"]
    assert predicted(path, case.target)[1] == []
    assert really(path, case.target).outcome in ("runs", "lowers")
    inputs = original.example_inputs[0]
    expected, found = (program.module()(*inputs) for program in (original, load(path)))
    room = 0 if case.grade == "safe" else 1e-3 if inputs[0].dtype is torch.float16 else 1e-5
    torch.testing.assert_close(found, expected, rtol=room * 10, atol=room, check_stride=not room)


def test_every_condition_has_a_rewrite_or_a_reason():
    backends = (backend for target in BACKENDS.values() for backend in target.backends(Runtime()))
    lists = [FAULTS, *(backend.faults for backend in backends)]
    stated = {condition.check for conditions in lists for condition in conditions}
    covered = {condition for rewrite in REWRITES for condition in rewrite.avoids}
    assert {check.__name__ for check in stated - covered} == NO_GRAPH.keys()


@pytest.mark.usefixtures("shared_worker")
def test_a_safe_rewrite_passes_verification(project):
    path = save(export(lambda x: F.pad(x, (-1, 1)).sort().values, ROWS))
    (model,) = report(path, "--fix", "--verify", "--target", "xnnpack", *INSTALLED)["models"]
    assert (len(model["fixed"]), model["verification"]["outcome"]) == (2, "matched")


def test_a_model_in_training_mode_is_put_into_eval_mode():
    model = layers(conv(), nn.BatchNorm2d(4), nn.Dropout(0.5))
    path = save(export(model, IMAGE, training=True))
    assert report(path, *FIX, "--unsafe-fixes")["models"][0]["fixed"]["training-mode"] == 2
    assert really(path, "xnnpack").outcome == "runs"
    torch.testing.assert_close(load(path).module()(IMAGE), model.eval()(IMAGE))


@pytest.mark.slow
@pytest.mark.parametrize("pool", [lambda x: x.mean((2, 3)), lambda x: x.flatten(2).mean(-1)])
def test_a_global_pool_joins_the_delegate_of_an_int8_network(pool):
    model = Parts(lambda m, x: m.b(pool(m.a(x))), a=nn.Conv2d(4, 32, 1), b=nn.Linear(32, 2))
    image = noise(1, 4, 32, 32)
    path = save(torch.export.export(int8(model, image)[0], (image,)))
    assert really(path, "xnnpack").delegate_calls == 2
    report(path, *FIX, "--rounding-fixes", "--target", "xnnpack", *INSTALLED)
    assert really(path, "xnnpack") == ("runs", 1, {})


def test_a_convolution_before_a_shared_scale_goes_to_the_npu():
    model = Function(lambda m, x: torch.cat([x, F.hardtanh(m.a(x), 0.0, 6.0)], 1), a=conv())
    path = save(quantized(export(model, IMAGE), "ethos-u55", [IMAGE]))
    expected = load(path).module()(IMAGE)
    assert "aten::convolution" in really(path, "ethos-u55").cpu_operators
    report(path, *FIX, "--rounding-fixes", "--target", "ethos-u55", *INSTALLED)
    assert "aten::convolution" not in really(path, "ethos-u55").cpu_operators
    assert torch.equal(load(path).module()(IMAGE), expected)


@pytest.mark.parametrize(("layout", "is_float"), [(torch.contiguous_format, True), (LAST, False)])
def test_cortex_m_says_why_a_convolution_is_left_in_floats(layout, is_float):
    image = IMAGE.to(memory_format=layout)
    path = save(quantized(export(conv(), image), "cortex-m", [image]))
    assert ("aten::convolution" in really(path, "cortex-m").cpu_operators) == is_float
    found = findings(path, "--target", "cortex-m", "--ignore", "float-io")
    assert ["channels_last" in finding["help"] for finding in found] == [True] * is_float


def test_a_broadcast_is_never_stored():
    def attend(m, x):
        return (x + (m.bias.sin() + m.windows.cos())).softmax(-1)

    state = {"bias": noise(1, 8, 49, 49), "windows": noise(32, 1, 49, 49)}
    path = save(export(Function(attend, **state), noise(32, 8, 49, 49)))
    report(path, *FIX, "--rounding-fixes", "--target", "portable", *INSTALLED)
    fixed = load(path)
    stored = sum(tensor.nbytes for tensor in (fixed.constants | fixed.state_dict).values())
    assert (len(fixed.constants), stored) == (2, sum(tensor.nbytes for tensor in state.values()))
