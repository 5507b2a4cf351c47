"""EDGELINT_RANDOM_PROGRAMS=2100 is the long mode."""

import os
import shutil
from pathlib import Path

import pytest

from exporting import assert_identical, behaviour, load, saved
from helpers import FIX, report
from random_programs import random_program

FORMS = ("aten", "aten", "core", "edge")  # only the first has writes
TARGETS = ("generic", "qnn", "ethos-u", "xnnpack")


@pytest.mark.parametrize("seed", range(int(os.environ.get("EDGELINT_RANDOM_PROGRAMS", 48))))
def test_a_safe_fix_changes_nothing_that_a_caller_sees(seed):
    module, inputs = random_program(seed)
    trials = [inputs, tuple(x * -40 if x.is_floating_point() else x for x in inputs)]
    try:
        original = saved(module, *inputs, form=FORMS[seed % 4], path="original.pt2")
        expected = behaviour(load(original), *trials)
    except Exception as error:
        pytest.skip(f"stock torch cannot export or run it: {type(error).__name__}")
    seen = {original.read_bytes()}
    for target in TARGETS:
        path = Path(shutil.copyfile(original, f"{target}.pt2"))
        report(path, "--target", target, *FIX)
        if path.read_bytes() not in seen:
            seen.add(path.read_bytes())
            assert_identical(behaviour(load(path), *trials), expected)
            assert not report(path, "--target", target, *FIX)["models"][0]["fixed"]
