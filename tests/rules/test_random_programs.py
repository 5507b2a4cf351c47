"""Safe fixes of random programs, beside stock torch. scripts/test-random-programs runs many."""

import shutil
from contextlib import suppress
from pathlib import Path

import pytest
import torch

from edgelint.pytorch import transform_passes
from exports import assert_identical, behaviour, export, load, save
from helpers import FIX, report, seeds
from random_programs import FLAVOURS, random_program

FORMS = ("aten", "aten", "core", "aten", "aten", "edge", "aten")  # only ATen has writes
TARGETS = ("generic", "qnn", "ethos-u", "xnnpack")
_DRAWS = 6
ONCE_FAILED = (103, 131, 187, 1706, 1783, 3564, 3813, 4408, 4411, 7748)


def accepted_by_stock_torch(seed):
    """A program, its file, and each trial that it accepts with what it does there."""
    flavour, form = list(FLAVOURS)[seed % len(FLAVOURS)], FORMS[seed % len(FORMS)]
    for attempt in range(_DRAWS):
        module, inputs, options, trials = random_program(seed + attempt * 10**6, flavour)
        seen = []
        with suppress(Exception):
            program = export(module, *inputs, form=form, **options)
            stock = load(save(program, "original.pt2"))
            for trial in trials:
                with suppress(Exception):  # a size that a guard rejects
                    seen.append((trial, behaviour(stock, trial)))
            has_gradients = flavour == "gradients" and form != "edge"
            gradients = behaviour(stock, inputs, gradients=True) if has_gradients else None
            if seen:
                return program, seen, gradients
    raise AssertionError(f"torch takes none of {_DRAWS} programs, so the generator is broken")


@pytest.mark.parametrize("seed", sorted({*seeds(70), *ONCE_FAILED}))
def test_a_safe_fix_changes_nothing_that_a_caller_sees(seed):
    program, seen, gradients = accepted_by_stock_torch(seed)
    candidates, files = [], {Path("original.pt2").read_bytes()}
    for target in TARGETS:
        path = Path(shutil.copyfile("original.pt2", f"{target}.pt2"))
        report(path, "--target", target, *FIX)
        if path.read_bytes() not in files:
            files.add(path.read_bytes())
            candidates.append(load(path))
            assert not report(path, "--target", target, *FIX)["models"][0]["fixed"]
    if program.dialect == "EDGE":
        candidates.append(transform_passes("xnnpack")[0](program).exported_program)
    for candidate in candidates:
        for trial, expected in seen:
            assert_identical(behaviour(candidate, trial), expected)
        if gradients:  # they may be summed in another order, and in float16
            found = behaviour(candidate, seen[0][0], gradients=True)
            torch.testing.assert_close(found, gradients, rtol=1e-2, atol=1e-2, equal_nan=True)


def test_most_programs_have_something_to_fix():
    """A program that is left alone proves nothing."""
    fixed = 0
    for seed in range(10):
        accepted_by_stock_torch(seed)
        fixed += bool(
            report("original.pt2", *FIX, "--ignore", "leftover-assert")["models"][0]["fixed"]
        )
    assert fixed >= 6
