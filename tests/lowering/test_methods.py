"""A pass sees one method at a time, and must leave the whole .pte as good as it was."""

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from executorch import exir
from executorch.exir.passes import MemoryPlanningPass
from executorch.extension.pybindings.portable_lib import _load_for_executorch
from torch.export.pt2_archive._package import package_pt2

from edgelint.pytorch import transform_passes
from exports import Function, export, load, noise, saved
from helpers import FIX, edgelint, findings, only, rules
from toolchain import lower, run

ROWS = noise(3, 4)


def with_a_ptd(programs, inputs, passes):
    lowered = exir.to_edge_transform_and_lower(programs, transform_passes=passes)
    pte = lowered.to_executorch(exir.ExecutorchBackendConfig(external_constants=True))
    Path("model.pte").write_bytes(pte.buffer)
    pte.write_tensor_data_to_file(".")
    module = _load_for_executorch("model.pte", *map(str, Path().glob("*.ptd")))
    return [module.run_method(name, (inputs[name],))[0] for name in programs]


def causal(x):
    return F.scaled_dot_product_attention(x, x, x, is_causal=True)


@pytest.mark.parametrize(
    "methods",
    [
        {"a": (lambda x: x + torch.arange(4.0), ROWS), "b": (lambda x: x + torch.ones(4), ROWS)},
        {"short": (causal, noise(1, 2, 3, 4)), "long": (causal, noise(1, 2, 6, 4))},
    ],
    ids=["other values", "other sizes"],
)
def test_each_method_keeps_its_own_folded_constants(methods):
    programs = {name: export(*arguments) for name, arguments in methods.items()}
    found = with_a_ptd(programs, {name: x for name, (_, x) in methods.items()}, transform_passes())
    torch.testing.assert_close(found, [function(x) for function, x in methods.values()])


def cache_methods():
    functions = {
        "write": lambda m, x: m.cache.copy_(x) + 1,
        "read": lambda m, x: x + m.cache.erf() + m.cache.expand(3, 4) + m.table.erf(),
    }
    return {
        name: export(Function(function, cache=ROWS * 0, table=ROWS), ROWS)
        for name, function in functions.items()
    }


@pytest.mark.parametrize(
    ("knows_methods", "kept"), [(False, {"cache", "table"}), (True, {"cache"})]
)
def test_a_buffer_is_folded_only_where_no_method_writes_it(knows_methods, kept):
    programs = cache_methods()
    passes = transform_passes(methods=programs if knows_methods else None)
    read = exir.to_edge(programs).transform(passes).exported_program("read")
    assert set(read.graph_signature.buffers) == kept
    assert "expand" in str(read.graph), "a delegate that read the cache itself would freeze it"


def test_nor_is_it_constant_work_in_a_file_of_several_programs():
    programs = cache_methods()
    package_pt2("both.pt2", exported_programs=programs)
    package_pt2("alone.pt2", exported_programs={"read": programs["read"]})
    both, alone = (
        findings(f"{n}.pt2", "--select", "constant-computation") for n in ("both", "alone")
    )
    assert [sum(finding["count"] for finding in found) for found in (both, alone)] == [1, 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    "outputs",
    [
        lambda x: ((y := x + x) * 1, y.clone()),
        lambda x: ((y := x + x).t().t(), y.clone()),
        lambda x: ((y := x + x).expand(3, 4).clone(), y),
        lambda x: ((y := x + x) / 1, F.dropout(y, 0.5, False).clone()),
        lambda x: ((x * 1).clone(), x.sin()),
    ],
)
def test_no_fix_leaves_a_clone_where_xnnpack_mishandles_it(outputs):
    path = saved(outputs, ROWS)
    edgelint(path, *FIX)
    with_passes = lower(export(outputs, ROWS), "xnnpack", transform_passes("xnnpack"))
    for lowered in (with_passes, lower(load(path), "xnnpack")):
        torch.testing.assert_close(run(lowered.to_executorch(), ROWS), list(outputs(ROWS)))


def test_the_advice_to_share_a_cache_works_as_printed():
    steps = {
        "prefill": lambda m, x: m.cache.add_(x) * 2,
        "decode": lambda m, x: m.cache.mul_(x) + 1,
    }
    programs = {name: export(Function(step, cache=ROWS * 0), ROWS) for name, step in steps.items()}
    with open("model.pt2", "wb") as file:
        package_pt2(file, exported_programs=programs)
    advice = only("unshared-state", "model.pt2")["help"].removeprefix("lower with ")
    shared = eval(advice, {**vars(exir), "MemoryPlanningPass": MemoryPlanningPass})
    reported = []
    for config in (None, shared):
        Path("model.pte").write_bytes(exir.to_edge(programs).to_executorch(config).buffer)
        reported.append("unshared-state" in rules("model.pte"))
    assert reported == [True, False]
