"""Calls a function in a process of its own, since the runtime aborts on some programs."""

import os
import pickle
import traceback
from functools import cache
from pathlib import Path

import pytest
import torch

from exports import load, save
from probes.forks import WALL_CLOCK_SECONDS, exit_code_of
from toolchain import lower, quantized


@cache
def _warm():
    """Loading, quantizing and lowering import much on first use, which each fork would repeat."""
    program = quantized("xnnpack", torch.nn.Conv2d(1, 1, 1), torch.ones(1, 1, 2, 2))
    lower(load(save(program, "warm.pt2")), "xnnpack").to_executorch()


def in_a_fork(function, *arguments, seconds=WALL_CLOCK_SECONDS):
    """The result, or the error's text. A call that takes longer than `seconds` fails the test."""
    _warm()
    Path("result").write_bytes(pickle.dumps("aborted"))
    if (pid := os.fork()) == 0:
        try:
            result = function(*arguments)
        except BaseException as error:
            result = (
                f"{error.__cause__ or error!r} at {traceback.extract_tb(error.__traceback__)[-1]}"
            )
        Path("result").write_bytes(pickle.dumps(result))
        os._exit(0)
    if exit_code_of(pid, seconds) is None:
        # Not returned as text, which callers take to mean that ExecuTorch fails on the model.
        pytest.fail(f"{function.__name__} was killed after {seconds:g} s of wall-clock time")
    return pickle.loads(Path("result").read_bytes())
