"""The worker process in which models are loaded and run. It answers one request at a time."""

import gc
import importlib
import json
import os
import sys
from typing import Any

import msgspec

from edgelint.errors import describe
from edgelint.worker import requests
from edgelint.worker.protocol import NEEDS_TORCH

# Imported when asked for, since verifying an ATen file takes torch and no executorch.
_TASKS = {
    requests.CompareInTorch: ("verify.in_torch", "compare"),
    requests.CompareOnTheRuntime: ("verify.on_the_runtime", "compare"),
    requests.Recover: ("recover.programs", "recover"),
    requests.LowerAgain: ("lower.like_the_original", "lower_again"),
    requests.TimeBoth: ("measure.stopwatch", "time_both"),
    requests.CheckInputs: ("load.real_inputs", "check_inputs"),
    requests.Measure: ("measure.float_reference", "measure"),
    requests.ProfileMethod: ("measure.profiler", "profile"),
    requests.RunSideBySide: ("measure.two_versions", "run_side_by_side"),
    requests.QuantizeSamples: ("load.conversions", "quantize_samples"),
    requests.SaveAsEdge: ("load.conversions", "save_as_edge"),
    requests.Deploy: ("lower.deployment", "deploy"),
    requests.TryOnTarget: ("verify.on_target", "try_on_target"),
}


def serve() -> None:
    gc.set_threshold(200_000)  # torch makes many objects, and looking for cycles is slow
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # keeps what torch and its libraries print out of the replies
    while request := requests.receive(sys.stdin.buffer):
        print(json.dumps(_answer(request)), file=replies, flush=True)


def _answer(request: requests.Request) -> dict[str, Any]:
    module, function = _TASKS[type(request)]
    try:
        task = getattr(importlib.import_module(f"edgelint.pytorch.{module}"), function)
        path, *arguments = msgspec.structs.astuple(request)
        return {"result": task(os.fsdecode(path), *arguments)}
    except ModuleNotFoundError as error:
        return {"refusal": f"{error.name} is missing, and this {NEEDS_TORCH}"}
    except Exception as error:
        return {"refusal": describe(error)[:300]}
