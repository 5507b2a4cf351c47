"""The child process in which models are loaded and run. It answers one request at a time."""

import json
import os
import sys
from typing import Any

import msgspec

from edgelint.child import requests
from edgelint.child.protocol import NEEDS_TORCH
from edgelint.errors import describe


def serve() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # torch and its libraries print
    while request := requests.receive(sys.stdin.buffer):
        print(json.dumps(_answer(request)), file=replies, flush=True)


def _answer(request: requests.Request) -> dict[str, Any]:
    try:
        from edgelint.pytorch.load import conversions
        from edgelint.pytorch.verify import verification

        tasks: dict[type, Any] = {
            requests.Verify: verification.verify,
            requests.QuantizeSamples: conversions.quantize_samples,
            requests.SaveAsEdge: conversions.save_as_edge,
        }
        path, *arguments = msgspec.structs.astuple(request)
        return {"result": tasks[type(request)](os.fsdecode(path), *arguments)}
    except ModuleNotFoundError as error:
        return {"refusal": f"{error.name} is missing, and this {NEEDS_TORCH}"}
    except Exception as error:
        return {"refusal": describe(error)[:300]}
