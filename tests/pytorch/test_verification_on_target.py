"""A fix is lowered for its target, and left out if it breaks the model there."""

import shutil

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from edgelint_passes.editing.fix import Fix, Grade
from edgelint_passes.ir import Op
from edgelint_passes.rewrites import catalogue
from edgelint_passes.rewrites.rewrite import Rewrite
from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.targets.xnnpack import Xnnpack
from exports import Function, dynamic, load, noise, saved
from helpers import edgelint, report

pytestmark = pytest.mark.usefixtures("shared_worker")
X, FIX = noise(1, 4, 24, 24), ("--fix", "--rounding-fixes", "--executorch", "1.4")
XNNPACK = (*FIX, "--target", "xnnpack")


def head(function):
    return saved(Function(lambda m, x: function(m.conv(x)), conv=nn.Conv2d(4, 8, 1)), X)


@pytest.fixture
def _with_a_harmful_rewrite(monkeypatch):
    """It is right in torch."""

    def in_four_dimensions(node, build):
        dim = node.args["dim"]
        return build.transpose(build.softmax(build.transpose(node.input, dim)), dim)

    planted = Rewrite(in_four_dimensions, [Op.SOFTMAX], Grade.ROUNDING, (), saves_time=True)
    monkeypatch.setattr(catalogue, "REWRITES", [planted, *catalogue.REWRITES])
    monkeypatch.setattr(Xnnpack, "blocker_of", lambda *arguments: None)


def test_verified_says_what_was_run():
    path = head(lambda y: y.softmax(1))
    out = edgelint(path, *XNNPACK).out
    assert "on 6 inputs in PyTorch" in out
    assert "lowered for xnnpack, it agrees with PyTorch on 3 inputs." in out


@pytest.mark.slow
@pytest.mark.usefixtures("_with_a_harmful_rewrite")
def test_the_fix_at_fault_is_named_and_the_others_are_written():
    path = head(lambda y: F.mish(y.clone()).softmax(1).reciprocal())
    (model,) = report(path, *XNNPACK, "--ignore", "backend-failure")["models"]
    assert model["fixed"] == {"noop-clone": 1, "slow-operator": 2}
    assert model["remarks"] == [
        "left out the slow-operator fix of softmax, because with that "
        "it gives other results than PyTorch on xnnpack"
    ]
    assert "agrees with PyTorch" in model["verification"]["detail"]
    assert "permute" not in str(load(path).graph)


@pytest.fixture
def _with_a_pad_of_infinity(monkeypatch):
    """XNNPACK fails on it in ExecuTorch 1.4 alone."""

    def padded_with_infinity(node, build):
        padded = build.pad(build.square(build.square(node.input)), [0, 1], float("inf"))
        return build.slice(padded, 3, 0, 24)

    planted = Rewrite(padded_with_infinity, [Op.POW], Grade.ROUNDING, (), saves_time=True)
    monkeypatch.setattr(catalogue, "REWRITES", [planted])


@pytest.mark.usefixtures("_with_a_pad_of_infinity")
def test_unless_a_release_is_named_a_fix_has_to_suit_all():
    path, options = head(lambda y: y**4), ("--fix", "--no-verify", "--rounding-fixes")
    (model,) = report(path, *options, "--target", "xnnpack")["models"]
    assert not model["fixed"]
    assert "pad of infinity in ExecuTorch 1.4; name your release" in model["remarks"][0]
    named = report(path, *options, "--target", "xnnpack", "--executorch", "1.6")
    assert named["models"][0]["fixed"] == {"slow-operator": 1}


@pytest.mark.usefixtures("_with_a_pad_of_infinity")
def test_a_fix_that_does_not_lower_leaves_the_file_alone():
    path = head(lambda y: y**4)
    before, run = path.read_bytes(), edgelint(path, *XNNPACK, "--executorch", "1.6")
    assert "left out the slow-operator fix of pow, because with that it fails to lower" in run.out
    assert (path.read_bytes(), run.err) == (before, "")


@pytest.mark.usefixtures("_with_a_harmful_rewrite")
def test_no_verify_skips_it_all():
    (model,) = report(head(lambda y: y.softmax(1)), *XNNPACK, "--no-verify")["models"]
    assert model["fixed"]["slow-operator"] and model["verification"] is None


def test_a_failure_that_the_original_has_is_not_blamed_on_the_fix():
    (model,) = report(head(lambda y: F.mish(y).lgamma()), *XNNPACK)["models"]
    assert model["fixed"] == {"slow-operator": 1}
    assert model["verification"]["detail"].endswith("on xnnpack, as it did before")


def test_a_safe_fix_is_lowered_too(monkeypatch):
    def padded(node, graph):
        with graph.builder(like=node) as build:
            wider = build.pad(node.input, [0, 1], float("inf"))
            edits = build.replace(node, build.clone(build.slice(wider, 3, 0, 24)))
        return None if node.is_new else RULES["noop-clone"].match(node, "", Fix.safe(edits))

    path = head(lambda y: y.clone().sin())
    assert "lowered for xnnpack, it agrees" in edgelint(shutil.copy(path, "copy.pt2"), "--fix").out
    monkeypatch.setattr(RULES["noop-clone"], "check", padded)
    (model,) = report(path, "--fix", "--executorch", "1.6", "--select", "noop-clone")["models"]
    assert (model["fixed"], "it fails to lower" in model["remarks"][0]) == ({}, True)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lambda y: y.clone() + torch.rand(24), "it runs, and no output could be compared"),
        (lambda y: (y.clone().sin(), torch.rand(24)), "on 3 inputs, in 1 of 2 outputs"),
    ],
)
def test_on_the_target_only_what_was_compared_is_said_to_agree(model, words):
    assert words in edgelint(head(model), *XNNPACK).out


def test_bounds_too_vast_to_load_are_lowered_for_the_run():
    rows = dynamic({0: torch.export.Dim("rows", max=10**6)})
    path = saved(lambda x: (x @ x.T).clone().sum(), noise(4, 8), **rows)
    assert "lowered for xnnpack, it agrees with PyTorch" in edgelint(path, *XNNPACK).out
