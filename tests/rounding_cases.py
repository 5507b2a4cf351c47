"""The harness for rounding fixes: the file and the passes both stay close to the original."""

import shutil

import pytest
import torch
from torch.utils import _pytree as pytree

from edgelint.pytorch import transform_passes
from exports import assert_metadata_is_right, export, fresh, load, save
from helpers import FIX, report

XNNPACK = ("--target", "xnnpack", "--executorch", "1.4")
ROUNDING = (*FIX, "--rounding-fixes", *XNNPACK)
_TOLERANCES = {torch.float16: 5e-3, torch.bfloat16: 3e-2}


def results(program, arguments):
    """The outputs and the inputs, after each of two calls. The buffers are put back."""
    module, arguments, seen = program.module(), fresh(arguments), []
    kept = {name: buffer.clone() for name, buffer in module.named_buffers()}
    with torch.no_grad():
        for _ in range(2):
            leaves = pytree.tree_leaves((module(*arguments), arguments))
            seen += [leaf.clone() for leaf in leaves]
        for name, buffer in module.named_buffers():
            buffer.copy_(kept[name])
    return seen


def assert_close(found, expected):
    assert len(found) == len(expected)
    for after, before in zip(found, expected, strict=True):
        tolerance = _TOLERANCES.get(before.dtype, 5e-5)
        torch.testing.assert_close(after, before, rtol=tolerance, atol=tolerance, equal_nan=True)


def fixed_by_rounding(program, *trials):
    """The rules that fixed the file, which is then model.pt2."""
    path = shutil.copyfile(save(program, "original.pt2"), "model.pt2")
    fixed = report(path, *ROUNDING)["models"][0]["fixed"]
    assert not report(path, *ROUNDING)["models"][0]["fixed"]
    (fix_pass,) = transform_passes("xnnpack", methods=program, rounding_fixes=True)
    expected = [results(load("original.pt2"), trial) for trial in trials]
    for candidate in (load(path), fix_pass(program).exported_program):
        for arguments, seen in zip(trials, expected, strict=True):
            assert_close(results(candidate, arguments), seen)
        assert_metadata_is_right(candidate, trials[0])
    return fixed


class Case:
    def __init__(self, is_fixed, model, *inputs, forms=("aten",), also=(), **options):
        self.is_fixed, self.model, self.forms, self.options = is_fixed, model, forms, options
        self.trials = [inputs, *also]


def rewritten(*arguments, **options):
    return Case(True, *arguments, **options)


def left(*arguments, **options):
    return Case(False, *arguments, **options)


def verdicts(rule, **cases):
    parameters = [
        pytest.param(case, form, id=f"{name}-{form}")
        for name, case in cases.items()
        for form in case.forms
    ]

    @pytest.mark.parametrize(("case", "form"), parameters)
    def test(case, form):
        program = export(case.model, *case.trials[0], form=form, **case.options)
        assert (rule in fixed_by_rounding(program, *case.trials)) == case.is_fixed

    return test
