"""Branches, state and dynamic sizes that ExecuTorch gets wrong, held against its runtime."""

import shutil
from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim, _patches
from torch.export.experimental import _export_forward_backward

from deployments import INSTALLED
from exports import Function, dynamic, export, fresh, load, noise, save
from forks import in_a_fork
from helpers import FIX, findings, report
from pte_files import plans_of, results, write_stock_pte

X = noise(8).abs() + 1
CALLS = [[X], [-X * 2], [X * 5], [X]]
BOTH = pytest.mark.parametrize(
    "target", ["portable", pytest.param("xnnpack", marks=pytest.mark.slow)]
)


def assert_right(path, calls):
    module = load("original.pt2").module()
    expected = [torch.utils._pytree.tree_leaves(fresh(module(*call))) for call in calls]
    found = results(path, [("forward", call) for call in calls])
    torch.testing.assert_close([list(outputs) for outputs in found], expected)


def lowers_rightly(path, target, calls):
    write_stock_pte(load(path), target)
    assert_right("stock.pte", calls)


def errors_in(path, target):
    found = findings(path, "--target", target, *INSTALLED)
    return [finding["rule"] for finding in found if finding["severity"] == "error"]


def assert_predicted_and_fixed(program, rule, target="portable", calls=CALLS):
    """`rule` is None for a model that works. Either way, `--fix` has to leave one that does."""
    path = shutil.copyfile(save(program, "original.pt2"), "model.pt2")
    assert set(errors_in(path, target)) == {rule} - {None}
    assert (in_a_fork(lowers_rightly, path, target, calls) is None) == (rule is None)
    fixed = report(path, *FIX, "--target", target, *INSTALLED)
    assert (fixed["errors"], errors_in(path, target)) == ([], [])
    assert in_a_fork(lowers_rightly, path, target, calls) is None


def gate(on, x, then=lambda x: x):
    return torch.cond(on.sum() > 0, lambda x: then(x.sin()), lambda x: then(x.cos()), (x,))


def two_gates(x):
    return gate(x, x * 2) + gate(-x, x.exp())


GATES = {
    "two": (two_gates, True),
    "both returned": (lambda x: (gate(x, x * 2), gate(-x, x.exp())), True),
    "before a map": (
        lambda x: gate(x, x * 2) + torch._higher_order_ops.map(torch.erf, x[None])[0],
        True,
    ),
    "read in time": (lambda x: gate(x, x * 2).erf() + gate(-x, x.exp()), False),
    "read in place": (lambda x: gate(-x, gate(x, x * 2)), False),
    "copied": (lambda x: gate(x, x * 2).clone() + gate(-x, x.exp()), False),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", GATES)
def test_a_later_branch_overwrites_a_result(name):
    function, fails = GATES[name]
    program = export(function, X)
    assert_predicted_and_fixed(program, "overwritten-branch" if fails else None)
    write_stock_pte(program)
    assert errors_in("stock.pte", "portable") == ["overwritten-branch"] * fails
    (model,) = report("stock.pte", *FIX)["models"]
    assert ("overwritten-branch" in model["fixed"]) == fails
    assert errors_in("stock.pte", "portable") == []
    assert_right("stock.pte", CALLS)


VIEWS = {
    "one cond": (lambda x: gate(x, x * 2).view(2, 4).exp(), True),
    "two": (lambda x: gate(x, x * 2).view(2, 4) + gate(-x, x.exp()).view(2, 4), True),
    "returned": (lambda x: gate(x, x * 2).view(2, 4), False),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", VIEWS)
def test_a_view_of_a_branchs_result(name):
    function, fails = VIEWS[name]
    program = export(function, X)
    assert_predicted_and_fixed(program, "overwritten-branch" if fails else None)
    write_stock_pte(program)
    assert report("stock.pte", *FIX)["errors"] == []
    assert errors_in("stock.pte", "portable") == ["overwritten-branch"] * fails


@pytest.mark.slow
def test_a_later_branch_overwrites_a_result_beside_a_delegate():
    program = export(two_gates, X)
    write_stock_pte(program, "xnnpack")
    for path in (save(program, "original.pt2"), "stock.pte"):
        assert errors_in(path, "xnnpack") == ["overwritten-branch"]
    assert in_a_fork(assert_right, "stock.pte", CALLS[:2])
    report("stock.pte", *FIX)
    assert_right("stock.pte", CALLS[:2])  # XNNPACK's exp rounds, and a large sine shows that


def test_a_plan_that_was_wrong_is_not_called_verified(shared_worker):
    write_stock_pte(export(two_gates, X))
    verification = report("stock.pte", "--fix")["models"][0]["verification"]
    assert verification["outcome"] == "replayed"
    assert "the original gives wrong results" in verification["detail"]


def delayed(passed_on, stored=lambda x: x):
    def forward(m, x):
        result = m.older + x
        m.older.copy_(passed_on(m, x))
        m.newer.copy_(stored(x))
        return result

    return forward


COPIES = {  # and whether it fails with `newer` registered first, and with `older` first
    "a buffer": (delayed(lambda m, x: m.newer), True, True),
    "beside a computed one": (delayed(lambda m, x: m.newer, torch.sin), True, True),
    "one input into both": (delayed(lambda m, x: x), True, True),
    "a view": (delayed(lambda m, x: m.newer.view(2, 4).view(8)), True, False),
    "a clone": (delayed(lambda m, x: m.newer.clone()), False, False),
    "a product by one": (delayed(lambda m, x: m.newer * 1), False, False),
}


@BOTH
@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("name", COPIES)
def test_one_buffer_is_copied_into_another(name, order, target):
    function, *fails = COPIES[name]
    names = ("older", "newer") if order else ("newer", "older")
    model = Function(function, **{name: torch.zeros(8) for name in names})
    rule = "refused-arguments" if fails[order] else None
    assert_predicted_and_fixed(export(model, X), rule, target)


@BOTH
@pytest.mark.parametrize(
    ("amount", "fails"), [(lambda n: -n % 8, True), (lambda n: (8 - n % 8) % 8, False)]
)
def test_the_remainder_of_a_negative_size(amount, fails, target):
    calls = [[noise(2, length)] for length in (10, 13, 16)]
    options = dynamic({1: Dim.AUTO(min=2, max=64)})
    program = export(lambda x: F.pad(x, (0, amount(x.shape[1]))).sin(), *calls[0], **options)
    assert_predicted_and_fixed(
        program, "unsupported-dynamic-size" if fails else None, target, calls
    )
    write_stock_pte(program, target)
    assert errors_in("stock.pte", target) == ["unsupported-dynamic-size"] * fails


@pytest.mark.parametrize(
    ("batch", "stride", "severity"),
    [(4, 1, "warning"), (15, 1, "error"), (16, 1, None), (4, 2, None)],
)
def test_xnnpack_cuts_the_batch_of_a_convolution(batch, stride, severity):
    shapes = [{0: Dim.AUTO(min=2, max=64)}]
    program = export(nn.Conv2d(2, 2, 3, stride), noise(batch, 2, 6, 6), dynamic_shapes=shapes)
    found = findings(save(program), "--target", "xnnpack", "--select", "unsupported-dynamic-size")
    assert [finding["severity"] for finding in found] == [severity] * bool(severity)
    # Torch's default. Without oneDNN, the batch of a strided convolution is cut too.
    with torch.backends.mkldnn.flags(enabled=True, allow_tf32=None):
        write_stock_pte(program, "xnnpack")
    (plan,) = plans_of("stock.pte")
    assert plan.values[plan.inputs[0]].val.sizes[0] == (15 if severity else 64)


@pytest.mark.slow
@pytest.mark.parametrize(("dim", "fails"), [(1, True), (0, False)])
def test_a_recurrent_layer_keeps_its_batch_and_not_its_length(dim, fails):
    model = Function(lambda m, x: m.lstm(x)[0], lstm=nn.LSTM(4, 6, batch_first=True))
    # Without torch's patch, export itself fixes the length.
    with _patches.register_lstm_while_loop_decomposition() if fails else nullcontext():
        shapes = ({dim: Dim.AUTO(min=2, max=32)},)
        program = torch.export.export(model, (noise(2, 5, 4),), dynamic_shapes=(shapes,))
    assert errors_in(save(program), "portable") == ["unsupported-dynamic-size"] * fails
    write_stock_pte(load("model.pt2"))
    (plan,) = plans_of("stock.pte")
    assert plan.values[plan.inputs[0]].val.sizes[dim] == (5 if fails else 32)


def runs(x):
    results("stock.pte", [("forward", [x])])


@pytest.mark.parametrize(
    ("layer", "rule"),
    [(nn.Dropout(), None), (nn.MaxPool2d(2), None), (nn.AvgPool2d(2), "missing-kernel")],
)
def test_a_graph_that_trains(layer, rule):
    model = Function(
        lambda m, x: m.layer(m.conv(x)).square().mean(), conv=nn.Conv2d(3, 4, 1), layer=layer
    )
    image = noise(1, 3, 4, 4)
    program = _export_forward_backward(torch.export.export(model.train(), (image,)))
    write_stock_pte(program)
    assert (in_a_fork(runs, image) is None) == (rule is None)
    for path in (save(program), "stock.pte"):
        assert errors_in(path, "portable") == [rule] * bool(rule)
        forecast = report(path, "--target", "portable")["models"][0]["forecasts"][0]
        assert forecast["outcome"] == ("fails to load" if rule else "runs")
