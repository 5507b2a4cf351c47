"""`--fix --relower`: what it promises, and when it leaves the lowering alone."""

import os
import shutil
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch import nn
from torch.export import Dim

from edgelint.fix import relower
from edgelint.worker import protocol
from edgelint.worker.client import Worker
from exports import Function, dynamic, export, noise
from helpers import assert_one_line_error, edgelint, findings, only, report
from pte_files import (
    interface_of,
    kernel_calls,
    plans_of,
    results,
    results_in_one_arena,
    sharing_state,
    write_stock_pte,
)
from recovered_files import assert_close, assert_same_results, delegate_calls, relowered

pytestmark = pytest.mark.usefixtures("shared_worker")
IMAGE = noise(1, 8, 24, 24)


def heavy(function=lambda m, x: m.conv(x).relu(), **parts):
    """XNNPACK runs its convolution some fifty times as fast, so no noise of timing decides."""
    torch.manual_seed(0)
    return Function(function, conv=nn.Conv2d(8, 8, 5, padding=2).requires_grad_(False), **parts)


def assert_same_interface():
    for old, new in zip(plans_of("stock.pte"), plans_of("new.pte"), strict=True):
        assert interface_of(new)[2] == interface_of(old)[2]
        assert new.name == old.name


def assert_unchanged():
    assert Path("new.pte").read_bytes() == Path("stock.pte").read_bytes()


def test_an_undelegated_file_is_replaced_once():
    write_stock_pte(export(heavy(lambda m, x: m.conv(x).erf()), IMAGE))
    run = edgelint(shutil.copyfile("stock.pte", "new.pte"), "--fix", "--relower")
    for words in ("again, for xnnpack", "as fast, measured", "link the XNNPACK backend"):
        assert words in run.out
    assert (run.code, kernel_calls("new.pte")) == (0, ["aten::erf"])
    assert_same_interface()
    assert_same_results("new.pte", [[IMAGE], [-IMAGE * 9]])
    os.replace("new.pte", "stock.pte")
    model = relowered()
    assert (model["relowered"], model["fixed"]) == (None, {})
    assert model["remarks"] == ["it was not lowered again, because that gives the same operators"]
    assert_unchanged()


def test_plain_fix_never_lowers_again_and_the_configuration_can_ask_for_it():
    write_stock_pte(export(heavy(), IMAGE))
    assert report("stock.pte", "--fix", "--no-verify")["models"][0]["relowered"] is None
    Path("edgelint.toml").write_text("relower = true")
    assert "not-delegated" in edgelint("stock.pte").out
    assert delegate_calls("stock.pte") == 0
    (model,) = report("stock.pte", "--fix")["models"]
    done = model["relowered"]
    assert done["new_backends"] == ["XnnpackBackend"]
    assert min(done["milliseconds_before"], done["milliseconds_after"]) > 0
    assert model["verification"]["detail"].startswith("both files were run")
    assert delegate_calls("stock.pte") == 1


def test_the_report_leads_there():
    write_stock_pte(export(heavy(lambda m, x: m.conv(x.clone())), IMAGE))
    first = findings("stock.pte")[0]
    assert (first["rule"], first["severity"]) == ("not-delegated", "warning")
    assert "x as fast" in first["help"]
    out = edgelint("stock.pte").out
    assert out.index("edgelint --fix --relower stock.pte") < out.index("transform_passes")


def test_a_finding_inside_a_delegate_names_it():
    model = heavy(lambda m, x: F.max_pool2d(F.pad(m.conv(x).relu(), [1] * 4), 3, 2))
    write_stock_pte(export(model, IMAGE), "xnnpack")
    assert "--fix --relower stock.pte" in only("unfused-pad-maxpool", "stock.pte")["help"]


@pytest.mark.parametrize("is_constant", [True, False])
def test_work_on_weights_that_a_delegate_hides_leads_there(is_constant):
    def forward(m, x):
        table = m.table.sigmoid() if is_constant else m.table * x.sigmoid()
        return table.erf().cumsum(0).sigmoid() + x

    model = Function(forward, table=nn.Parameter(noise(64, 64)))
    write_stock_pte(export(model, noise(64, 64)), "xnnpack")
    found = findings("stock.pte", "--select", "constant-computation")
    assert ["--relower" in finding["help"] for finding in found] == [True] * is_constant


@pytest.mark.parametrize("heads", [1, 4])
def test_heads_that_are_repeated_lead_there(heads):
    def attend(query, cache):
        keys = cache[:, :, None].expand(1, 2, heads, 512, 32).reshape(1, -1, 512, 32)
        return (query @ keys.mT).softmax(-1) @ keys

    write_stock_pte(export(attend, noise(1, 2 * heads, 1, 32), noise(1, 2, 512, 32)), "xnnpack")
    found = findings("stock.pte", "--select", "repeated-heads")
    assert ["--relower" in finding["help"] for finding in found] == [True] * (heads > 1)


@pytest.mark.slow
def test_dynamic_sizes_and_unplanned_tensors_stay_as_they_were():
    images = [noise(n, 8, 24, 24) for n in (2, 1, 5)]
    planner = MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False)
    program = export(heavy(), images[0], **dynamic({0: Dim("batch", max=5)}))
    write_stock_pte(program, memory_planning_pass=planner)
    assert relowered()["relowered"]
    assert_same_interface()
    assert_same_results("new.pte", [[x] for x in images])


@pytest.mark.slow
@pytest.mark.parametrize("is_named", [True, False])
def test_methods_keep_their_shared_state_and_their_constants(is_named):
    def method(function, *inputs):
        return export(heavy(function, last=torch.zeros_like(IMAGE)), *inputs)

    methods = {
        "write": method(lambda m, x: m.last.copy_(m.conv(x)).sum(), IMAGE),
        "read": method(lambda m, x: m.conv(x + m.last), IMAGE),
    }
    constants = {"version": 3, "name": "tiny", "ids": [1, 2], "mean": torch.arange(3.0)}
    write_stock_pte(methods, "portable", constants, **sharing_state(is_named))
    assert relowered()["relowered"]
    assert_same_interface()
    calls = [("read", [IMAGE]), ("write", [IMAGE]), ("read", [-IMAGE]), ("write", [-IMAGE])] * 2
    calls += [(name, []) for name in constants]
    assert_same_results("new.pte", calls, run=results_in_one_arena)


@pytest.mark.slow
def test_state_keeps_its_first_values():
    model = heavy(lambda m, x: m.total.add_(m.conv(x)) * 2, total=IMAGE + 3)
    write_stock_pte(export(model, IMAGE), passes=[InitializedMutableBufferPass(["total"])])
    assert relowered()["relowered"]
    assert_same_results("new.pte", [[IMAGE], [-IMAGE], [IMAGE]])


@pytest.mark.slow
def test_external_weights_stay_external_and_serve_the_other_file_too():
    model, calls = heavy(), [("forward", [IMAGE])]
    write_stock_pte(export(model, IMAGE), external_constants=True)
    before = results("stock.pte", calls)
    assert relowered()["relowered"]
    assert Path("new.pte").stat().st_size < model.conv.weight.nbytes
    for path in ("new.pte", "stock.pte"):
        assert_close(results(path, calls), before)
    assert [path.name for path in Path().glob("*.ptd")] == ["_default_external_constant.ptd"]


@pytest.mark.slow
def test_a_gain_within_the_noise_counts_only_if_it_mends_an_error(monkeypatch):
    write_stock_pte(export(heavy(), IMAGE))
    monkeypatch.setattr(Worker, "time_both", lambda *_: protocol.Times((2, 1.8), 1.1, 0.99, []))
    assert "gains too little" in relowered()["remarks"][0]
    assert_unchanged()
    Path("edgelint.toml").write_text("budgets = { cpu-operators = 0 }")
    assert "over-budget" in relowered()["fixed"]
    assert delegate_calls("new.pte") == 1


@pytest.mark.slow
def test_for_another_target_the_new_file_is_said_not_to_be_run():
    write_stock_pte(export(heavy(), IMAGE))
    model = relowered("--target", "vulkan")
    assert model["relowered"]["new_backends"] == ["VulkanBackend"]
    assert model["relowered"]["speedup"] is None
    assert model["verification"]["outcome"] == "unchecked"
    assert "the new file was not run" in model["verification"]["detail"]


def test_a_file_that_cannot_be_recovered_gets_the_fixes_in_place():
    def forward(x):
        return torch._higher_order_ops.map(torch.sin, x.cos().erf() * 1)

    write_stock_pte(export(forward, noise(3, 4)))
    model = relowered()
    assert (model["relowered"], model["fixed"]) == (None, {"identity-arithmetic": 1})
    assert model["remarks"][0].endswith("it cannot be recovered: forward has a loop")


def test_a_new_file_with_other_results_is_not_written(monkeypatch):
    other = write_stock_pte(export(heavy(lambda m, x: m.conv(x).abs()), IMAGE), "xnnpack").buffer
    write_stock_pte(export(heavy(), IMAGE))
    monkeypatch.setattr(Worker, "lower_again", lambda *given: Path(given[-1]).write_bytes(other))
    assert "because the new file" in relowered()["remarks"][0]
    assert_unchanged()


def test_a_new_file_with_another_output_is_not_written(monkeypatch):
    other = write_stock_pte(export(heavy(lambda m, x: m.conv(x)[0]), IMAGE), "xnnpack").buffer
    write_stock_pte(export(heavy(), IMAGE))
    monkeypatch.setattr(Worker, "lower_again", lambda *given: Path(given[-1]).write_bytes(other))
    assert "output 0 of forward would go from" in relowered()["remarks"][0]
    assert_unchanged()


@pytest.mark.slow
def test_nothing_is_written_where_the_old_file_cannot_run():
    write_stock_pte(
        export(heavy(lambda m, x: m.conv(x.clone())[:, m.row], row=torch.tensor([99])), IMAGE)
    )
    run = edgelint(shutil.copyfile("stock.pte", "new.pte"), "--fix", "--relower")
    assert_one_line_error(run, "new.pte", "not lowered again, and not fixed")
    assert_unchanged()


def test_it_refuses_without_torch_and_for_an_older_runtime(monkeypatch):
    write_stock_pte(export(heavy(lambda m, x: m.conv(x.clone())), IMAGE))
    command = (shutil.copyfile("stock.pte", "new.pte"), "--fix", "--relower")
    monkeypatch.setattr(protocol, "installed_version", lambda: "1.6.0")
    assert_one_line_error(edgelint(*command, "--executorch", "1.4"), "1.6.0 is newer than the 1.4")
    monkeypatch.setattr(relower, "find_spec", lambda name: None)
    assert_one_line_error(edgelint(*command), "edgelint[torch]")
    assert_unchanged()
