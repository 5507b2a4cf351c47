"""Where the runtime can run a .pte, both files are run before the old one is replaced."""

import shutil
from pathlib import Path

import pytest
import torch

from edgelint.formats.model_file import open_model
from edgelint.pytorch.verify import trials
from edgelint_passes.editing.edits import bypass
from edgelint_passes.editing.fix import Fix
from edgelint_passes.engine import walk
from edgelint_passes.ir import Op
from edgelint_passes.rules.catalogue import RULES
from exports import Function, dequantize, dynamic, export, noise, quantize
from helpers import DATA, assert_one_line_error, edgelint, report
from pte_files import sharing_state, write_stock_pte

pytestmark = pytest.mark.usefixtures("shared_worker")
X = noise(4, 16)


def verification(path, *options):
    return report(path, "--fix", *options)["models"][0]["verification"]


def plant(monkeypatch, name, op, grade):
    """Makes a rule take any `op` for a no-op."""
    rule = RULES[name]
    monkeypatch.setattr(rule, "roots", (op,))
    monkeypatch.setattr(
        rule, "check", lambda node, graph: rule.match(node, "", grade(bypass(node)))
    )
    monkeypatch.setattr(walk, "is_fixable_in_place", lambda *arguments: True)


@pytest.mark.parametrize("name", ["portable-1.6.pte", "xnnpack-1.6.pte"])
def test_the_verdict_says_what_was_run(name):
    found = verification(shutil.copyfile(DATA / name, name), "--verify")
    assert found["outcome"] == "matched"
    assert found["detail"] == (
        "the results matched exactly on 5 inputs on the runtime of ExecuTorch 1.4.1 "
        "(1 of 1 output compared)"
    )


def test_a_backend_that_the_runtime_lacks_is_named():
    data = (DATA / "xnnpack-1.6.pte").read_bytes()
    Path("model.pte").write_bytes(data.replace(b"XnnpackBackend", b"MysteryBackend"))
    found = verification("model.pte")
    assert found["outcome"] == "replayed"
    assert found["detail"].endswith("but not run, as the runtime here lacks MysteryBackend")


def test_a_wrong_rule_that_shows_only_in_a_later_call_is_caught(monkeypatch):
    def remembers(m, x):
        old = m.last * 1.5
        m.last.copy_(x.sin().abs())
        return old

    plant(monkeypatch, "noop-alias", Op.ABS, Fix.safe)
    write_stock_pte(export(Function(remembers, last=torch.zeros(4, 16)), X))
    before = Path("stock.pte").read_bytes()
    run = edgelint("stock.pte", "--fix")
    assert_one_line_error(run, "noop-alias differed on negative inputs", "output 0 of forward")
    assert Path("stock.pte").read_bytes() == before


def test_integer_io_is_compared_through_its_scales():
    write_stock_pte(export(lambda x: dequantize(quantize(dequantize(quantize(x)).sin())), X))
    assert verification("stock.pte", "--verify", "--unsafe-fixes")["outcome"] == "matched"


def test_weights_in_a_ptd_and_a_number_as_an_input_are_run():
    model = Function(lambda m, x, n: m.layer(x).clone() * n, layer=torch.nn.Linear(16, 4))
    write_stock_pte(export(model, X, 3), external_constants=True)
    assert verification("stock.pte", "--verify")["outcome"] == "matched"


def test_a_wrong_write_that_only_a_method_without_inputs_shows_is_caught(monkeypatch):
    state = {"last": torch.zeros(4, 16)}
    methods = {
        "write": export(Function(lambda m, x: (m.last.copy_(x.sin().abs()), x + 1)[1], **state), X),
        "read": export(Function(lambda m: m.last, **state)),
    }
    write_stock_pte(methods, **sharing_state())
    plant(monkeypatch, "noop-alias", Op.ABS, Fix.safe)
    assert_one_line_error(edgelint("stock.pte", "--fix"), "noop-alias differed", "output 0 of read")


def test_an_unsafe_fix_does_not_hide_a_wrong_safe_one(monkeypatch):
    write_stock_pte(export(lambda x: x.sin().abs().cos().neg().erf() + x.abs(), X))
    plant(monkeypatch, "noop-alias", Op.ABS, Fix.safe)
    plant(monkeypatch, "noop-clone", Op.NEG, lambda edits: Fix.unsafe(edits, "planted"))
    run = edgelint("stock.pte", "--fix", "--unsafe-fixes")
    assert_one_line_error(run, "the fix of noop-alias differed")


def test_each_grade_has_its_own_verdict(monkeypatch):
    write_stock_pte(export(lambda x: x.sin().clone().neg().erf(), X))
    plant(monkeypatch, "noop-alias", Op.NEG, lambda edits: Fix.unsafe(edits, "planted"))
    found = verification("stock.pte", "--unsafe-fixes")
    safe, unsafe = found["detail"].split("; ")
    assert safe.startswith("with the safe fixes the results matched exactly")
    assert (found["outcome"], "for noop-alias the largest difference" in unsafe) == (
        "changed",
        True,
    )


def with_chance(m, x):
    earlier = m.drawn + 1
    m.drawn.copy_(torch.rand(4, 16))
    return x.sin().clone().abs() + 1, x + torch.rand(4, 16), earlier


def test_what_does_not_depend_on_chance_is_still_compared(monkeypatch):
    write_stock_pte(export(Function(with_chance, drawn=torch.zeros(4, 16)), X))
    found = verification(shutil.copyfile("stock.pte", "copy.pte"), "--verify")
    assert (found["outcome"], found["outputs_compared"]) == ("matched", 1)
    assert "(1 of 3 outputs compared, as the rest depend on random numbers)" in found["detail"]
    plant(monkeypatch, "noop-alias", Op.ABS, Fix.safe)
    assert_one_line_error(edgelint("stock.pte", "--fix"), "noop-alias differed")


def test_where_nothing_was_compared_it_could_not_check():
    write_stock_pte(
        export(lambda x: x.sin().clone() + torch.rand(16) * x, X), constant_methods={"version": 2}
    )
    run = edgelint("stock.pte", "--fix", "--verify")
    assert_one_line_error(run, "could not check", "depends on random numbers")
    out = edgelint("stock.pte", "--fix").out
    assert ("Not verified, could not check" in out, "matched" in out) == (True, False)


def test_a_model_with_vast_bounds_is_run_at_sizes_that_fit():
    rows = dynamic({0: torch.export.Dim("rows", max=6000)})
    write_stock_pte(export(lambda x: (x @ x.T).clone().sum(), X, **rows))
    with open_model("stock.pte") as (model, _):
        assert not trials.fits(model.programs[0], {"<=6000": 6000})
        sizes = {len(x) for _, (x,) in trials.trials(model.programs[0], None, None, {"<=6000": 64})}
    assert max(sizes) == 3000
    assert verification("stock.pte", "--verify")["outcome"] == "matched"


def test_an_input_on_which_the_original_aborts_is_passed_over():
    write_stock_pte(export(lambda x, n: (x.clone() + 1).sum() + 7 // n, X, torch.tensor(1)))
    assert verification("stock.pte", "--verify")["outcome"] == "matched"
