"""Where a fixed .pte keeps its tensors: state that methods share, inputs, and aligned data."""

import copy
import math
import struct
from pathlib import Path

import pytest
import torch
from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary
from executorch.exir.passes import MemoryPlanningPass
from torch import nn

from edgelint.formats.flat_tables import Source
from edgelint.formats.flat_writer import draft_of
from edgelint.formats.pte import schema
from exports import Function, dynamic, export, noise
from helpers import FIX, report, rules
from pte_files import (
    assert_promises_hold,
    fixed_copy,
    kernel_calls,
    plans_of,
    results,
    results_in_one_arena,
    sharing_state,
    write_stock_pte,
)

X, CUBE, FILES = noise(64), noise(2, 4, 8), ("stock", "fixed")


def counter_and_getter():
    def step(m, x):
        m.steps.add_(1)
        return m.total.add_(x.sin().clone()).sum()

    state = {"steps": torch.zeros(1), "total": torch.zeros(64)}
    getter = export(Function(lambda m: m.steps, **state))
    return {"step": export(Function(step, **state), X), "steps": getter}


def counter_and_reader():
    """The fix of the permutes adds a tensor that is made from state."""

    def count(m, x):
        m.b.add_(x)
        m.a.add_(x * 100)
        return m.b.mean()

    def peek(m, x):
        turned = (m.a + x).view(4, 2, 8).transpose(0, 1).transpose(1, 2)
        return m.a.view(4, 2, 8).transpose(0, 1).transpose(1, 2).sin() + turned.cos()

    return {
        "count": export(Function(count, b=CUBE * 0, a=CUBE * 0), CUBE),
        "peek": export(Function(peek, a=CUBE * 0), CUBE),
    }


@pytest.mark.parametrize("is_named", [True, False])
def test_a_method_that_only_returns_a_buffer_still_finds_it(is_named):
    write_stock_pte(counter_and_getter(), **sharing_state(is_named))
    assert fixed_copy() == {"noop-clone": 1}
    calls = [("step", [X]), ("steps", [])] * 2
    assert_promises_hold(*calls, run=results_in_one_arena)
    assert results_in_one_arena("fixed.pte", calls)[-1][0].item() == 2


@pytest.mark.parametrize("is_named", [True, False])
def test_a_new_tensor_keeps_clear_of_another_methods_state(is_named):
    write_stock_pte(counter_and_reader(), **sharing_state(is_named))
    assert "permute-chain" in fixed_copy()
    assert_promises_hold(("count", [CUBE]), ("peek", [CUBE]), run=results_in_one_arena)
    sizes = [[plan.non_const_buffer_sizes[2] for plan in plans_of(f"{n}.pte")] for n in FILES]
    assert sizes[0] == sizes[1]
    assert "unshared-state" not in rules("stock.pte")


def test_methods_with_arenas_of_their_own_are_still_fixed():
    wide = export(lambda x: torch.cat([x, x, x]).sin().clone().cos(), X)
    write_stock_pte({"step": counter_and_getter()["step"], "wide": wide})
    assert fixed_copy() == {"noop-clone": 2}
    assert_promises_hold(("step", [X]), ("wide", [X]))


def twice(x):
    return torch.cat([x, x])


@pytest.mark.parametrize(
    "model",
    [
        lambda x: twice(twice(x).clone()),
        lambda x: twice(x).clone()[:64].sin(),
        lambda x: twice(twice(x.sin()).clone()).cos(),
    ],
)
def test_no_output_comes_to_lie_on_an_input(model):
    write_stock_pte(export(model, X))
    Path("fixed.pte").write_bytes(Path("stock.pte").read_bytes())
    (result,) = report("fixed.pte", *FIX)["models"]
    assert result["fixed"] or result["remarks"][0].startswith("left out the noop-clone fix")
    assert_promises_hold([X])


def test_a_size_whose_bound_is_1_is_dynamic():
    def first_or_none(x, count):
        rows = count.item()
        torch._check(rows >= 0)
        torch._check(rows <= 1)
        return x[:rows].sin().sum()

    x = torch.ones(1)
    write_stock_pte(export(first_or_none, x, torch.tensor(1)))
    assert not fixed_copy()
    assert results("fixed.pte", [("forward", [x, torch.tensor(0)])])[0][0].item() == 0


@pytest.mark.parametrize("is_planned", [True, False])
def test_only_an_input_in_the_arena_comes_to_feed_xnnpack(is_planned):
    """XNNPACK reads a little past the end of a tensor, and the app's own memory may end there."""
    model = Function(lambda m, x: m.layer(x.double().float()), layer=nn.Linear(64, 4))
    planner = MemoryPlanningPass(alloc_graph_input=is_planned)
    write_stock_pte(export(model, X[None]), "xnnpack", memory_planning_pass=planner)
    Path("fixed.pte").write_bytes(Path("stock.pte").read_bytes())
    report("fixed.pte", *FIX)
    assert bool(kernel_calls("fixed.pte")) != is_planned


@pytest.mark.slow
def test_a_file_of_forty_like_methods_is_written():
    def chain(x):
        for _ in range(100):
            x = x.sin().clone()
        return x.cos()

    write_stock_pte(export(chain, X))
    file = deserialize_pte_binary(Path("stock.pte").read_bytes())
    (plan,) = file.program.execution_plan
    file.program.execution_plan = [copy.copy(plan) for _ in range(40)]
    for number, method in enumerate(file.program.execution_plan):
        method.name = f"m{number}"
    Path("stock.pte").write_bytes(bytes(serialize_pte_binary(file)))
    Path("fixed.pte").write_bytes(Path("stock.pte").read_bytes())
    assert report("fixed.pte", *FIX)["models"][0]["fixed"] == {"noop-clone": 4000}
    assert_promises_hold(("m7", [X]))


def alignments_of_named_data(path):
    """From the first segment's start, which is how ExecuTorch counts, and from the file's."""
    data = Path(path).read_bytes()
    root, (base,) = draft_of(Source(data).root(schema.Program)), struct.unpack_from("<Q", data, 24)
    segments = [root["segments"][entry.get("segment_index", 0)] for entry in root["named_data"]]
    return [
        math.gcd(2**14, n + segment.get("offset", 0)) for segment in segments for n in (0, base)
    ]


@pytest.mark.parametrize("options", [(), ("--rounding-fixes",)], ids=["moved", "laid out again"])
def test_a_segment_keeps_an_alignment_beyond_the_usual_one(options):
    def model(m, x):
        for _ in range(8):  # so that the tables shrink by more than the usual alignment
            x = x.erf().double().float()
        return m.layer(x) + m.table.cumsum(0)

    write_stock_pte(export(Function(model, layer=nn.Linear(64, 64), table=X), X[None]), "xnnpack")
    file = deserialize_pte_binary(Path("stock.pte").read_bytes())
    list(file.named_data.pte_data.values())[-1].alignment = 2**14
    Path("stock.pte").write_bytes(bytes(serialize_pte_binary(file)))
    assert ("constant-computation" in fixed_copy(*options)) == bool(options)
    old, new = (alignments_of_named_data(f"{name}.pte") for name in FILES)
    assert min(old) < old[-2] == 2**14
    assert all(after >= before for before, after in zip(old, new, strict=True))
    torch.testing.assert_close(*(results(f"{n}.pte", [("forward", [X[None]])]) for n in FILES))


def test_a_squeeze_of_a_size_whose_bound_is_1_stops_no_later_fix():
    """MultiheadAttention has one, and the file marks every size of a dynamic tensor as dynamic."""

    def model(x):
        return x.unsqueeze(1).sin().squeeze(1).cos().clone().tanh().clone().exp()

    x = torch.randn(5, 16)
    write_stock_pte(export(model, x, **dynamic({0: torch.export.Dim("rows", max=9)})))
    assert fixed_copy() == {"noop-clone": 2}
    assert_promises_hold([x], [x[:2]])
