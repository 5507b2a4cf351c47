"""The child process in which models are loaded and run. It answers one request at a time."""

import json
import os
import pickle
import sys
from contextlib import suppress
from typing import Any

from edgelint.errors import describe
from edgelint.pytorch import NEEDS_TORCH


def serve() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # torch and its libraries print
    with suppress(EOFError):
        while True:
            task, *arguments = pickle.load(sys.stdin.buffer)
            print(json.dumps(_answer(task, arguments)), file=replies, flush=True)


def _answer(task: str, arguments: list[Any]) -> dict[str, Any]:
    try:
        from edgelint.pytorch import conversions, verification

        tasks: dict[str, Any] = {
            "verify": verification.verify,
            "quantize_samples": conversions.quantize_samples,
            "save_as_edge": conversions.save_as_edge,
        }
        return {"result": tasks[task](*arguments)}
    except ModuleNotFoundError as error:
        return {"refusal": f"{error.name} is missing, and this {NEEDS_TORCH}"}
    except Exception as error:
        return {"refusal": describe(error)[:300]}
