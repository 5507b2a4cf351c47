"""XNNPACK rebuilds a decomposed Linear from its parts, so no fix may change what they read."""

import pytest
import torch
import torch.nn.functional as F

from edgelint.pytorch import transform_passes
from exports import Function, export, load, noise, save
from helpers import FIX, report
from toolchain import lower, run

X = noise(2, 3, 4)


def between_views(m, x):
    heads = m.first(x.sin().view(2, 3, 2, 2).view(2, 3, 4)).view(2, 3, 2, 2).transpose(1, 2)
    merged = heads.transpose(1, 2).sin().reshape(2, 3, 4)
    shared = m.third(m.second(merged))
    return shared.view(6, 4).sin(), shared.view(2, 12).cos(), m.fourth(x).view(6, 4).sin()


def with_constants(m, x):
    positions = m.first(torch.arange(24.0).view(2, 3, 4))
    return [F.linear(x, m.second.weight * 2) + positions]


def model(function):
    torch.manual_seed(0)
    layers = {name: torch.nn.Linear(4, 4) for name in ("first", "second", "third", "fourth")}
    return Function(function, **layers).requires_grad_(False)


def on_xnnpack(program, passes=None):
    return run(lower(program, "xnnpack", passes).to_executorch(), X)


def test_a_fixed_edge_file_still_lowers_and_runs():
    module = model(between_views)
    path = save(export(module, X, form="edge"))
    assert report(path, *FIX)["models"][0]["fixed"]["view-chain"] == 2
    torch.testing.assert_close(on_xnnpack(load(path)), list(module(X)))


@pytest.mark.parametrize("function", [between_views, with_constants])
def test_so_does_an_edge_program_after_the_passes(function):
    module = model(function)
    found = on_xnnpack(export(module, X, form="edge"), transform_passes("xnnpack"))
    torch.testing.assert_close(found, list(module(X)))


@pytest.mark.parametrize("is_strict", [False, True])
def test_no_fix_puts_a_product_where_xnnpack_expects_the_parts_of_a_linear(is_strict):
    def scaled(m, x):
        return torch.func.functional_call(m.first, {"weight": m.first.weight * x.mean()}, (x,))

    module = model(scaled)
    path = save(torch.export.export(module, (X,), strict=is_strict))
    report(path, *FIX, "--rounding-fixes", "--target", "xnnpack")
    torch.testing.assert_close(on_xnnpack(load(path)), [module(X)])
