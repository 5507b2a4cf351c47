"""Calls a function in a process of its own, since the runtime aborts on some programs."""

import os
import pickle
import traceback
from functools import cache
from pathlib import Path

import torch

from exports import load, save
from toolchain import lower, quantized


@cache
def _warm():
    """Loading, quantizing and lowering import much on first use, which each child would repeat."""
    program = quantized("xnnpack", torch.nn.Conv2d(1, 1, 1), torch.ones(1, 1, 2, 2))
    lower(load(save(program, "warm.pt2")), "xnnpack").to_executorch()


def in_a_fork(function, *arguments):
    """The result, or the error's text."""
    _warm()
    Path("result").write_bytes(pickle.dumps("aborted"))
    if (child := os.fork()) == 0:
        try:
            result = function(*arguments)
        except BaseException as error:
            result = (
                f"{error.__cause__ or error!r} at {traceback.extract_tb(error.__traceback__)[-1]}"
            )
        Path("result").write_bytes(pickle.dumps(result))
        os._exit(0)
    os.waitpid(child, 0)
    return pickle.loads(Path("result").read_bytes())
