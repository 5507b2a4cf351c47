"""Calls a function in a process of its own, since the runtime aborts on some programs."""

import os
import pickle
from functools import cache
from pathlib import Path

import torch

from exporting import export
from toolchain import lower


@cache
def _warm():
    """Lowering imports much on first use, which each child would do again."""
    lower(export(torch.sin, torch.ones(1)), "xnnpack").to_executorch()


def in_a_child(function, *arguments):
    """The result, or the error's text."""
    _warm()
    Path("result").write_bytes(pickle.dumps("aborted"))
    if (child := os.fork()) == 0:
        try:
            result = function(*arguments)
        except BaseException as error:
            result = repr(error.__cause__ or error)
        Path("result").write_bytes(pickle.dumps(result))
        os._exit(0)
    os.waitpid(child, 0)
    return pickle.loads(Path("result").read_bytes())
