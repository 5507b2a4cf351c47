"""Where the runtime can run a .pte, both files are run before the old one is replaced."""

import shutil
from pathlib import Path

import pytest
import torch

from edgelint_passes.engine import walk
from edgelint_passes.ir.op import Op
from edgelint_passes.rewrite.edits import bypass
from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.rules.match import Fix
from exporting import Function, dequantize, export, noise, quantize
from helpers import DATA, assert_one_line_error, edgelint, report
from shipping import shipped

pytestmark = pytest.mark.usefixtures("shared_worker")
X = noise(4, 16)


def verification(path, *options):
    return report(path, "--fix", *options)["models"][0]["verification"]


@pytest.mark.parametrize("name", ["portable-1.6.pte", "xnnpack-1.6.pte"])
def test_the_verdict_says_what_was_run(name):
    found = verification(shutil.copyfile(DATA / name, name), "--verify")
    assert found["outcome"] == "matched"
    assert found["detail"].endswith("ExecuTorch 1.4.1 the results matched exactly on 5 inputs")


def test_a_backend_that_the_runtime_lacks_is_named():
    data = (DATA / "xnnpack-1.6.pte").read_bytes()
    Path("model.pte").write_bytes(data.replace(b"XnnpackBackend", b"MysteryBackend"))
    found = verification("model.pte")
    assert found["outcome"] == "replayed"
    assert found["detail"].endswith("it was not run, as the runtime here lacks MysteryBackend")


def test_a_wrong_rule_that_shows_only_in_a_later_call_is_caught(monkeypatch):
    def remembers(m, x):
        old = m.last * 1.5
        m.last.copy_(x.sin().abs())
        return old

    rule = RULES["noop-alias"]
    monkeypatch.setattr(rule, "roots", (Op.ABS,))
    monkeypatch.setattr(rule, "check", lambda n, graph: rule.match(n, "", Fix.safe(bypass(n))))
    monkeypatch.setattr(walk, "is_mended_in_place", lambda *arguments: True)
    shipped(export(Function(remembers, last=torch.zeros(4, 16)), X))
    before = Path("stock.pte").read_bytes()
    run = edgelint("stock.pte", "--fix")
    assert_one_line_error(run, "noop-alias differed on the runtime", "on negative inputs")
    assert Path("stock.pte").read_bytes() == before


def test_integer_io_is_compared_through_its_scales():
    shipped(export(lambda x: dequantize(quantize(dequantize(quantize(x)).sin())), X))
    assert verification("stock.pte", "--verify", "--unsafe-fixes")["outcome"] == "matched"


def test_weights_in_a_ptd_and_a_number_as_an_input_are_run():
    model = Function(lambda m, x, n: m.layer(x).clone() * n, layer=torch.nn.Linear(16, 4))
    shipped(export(model, X, 3), external_constants=True)
    assert verification("stock.pte", "--verify")["outcome"] == "matched"
