"""Compares the forecast with what ExecuTorch really does, in a worker that may abort."""

import atexit
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

from executorch.exir._serialize._program import deserialize_pte_binary

from edgelint.worker.client import Worker
from edgelint.worker.journal import Journal
from helpers import report

INSTALLED = ("--executorch", "1.4")


class Facts(NamedTuple):
    outcome: str
    delegate_calls: int | None = None
    cpu_operators: dict | None = None


@cache
def worker():
    """One for all tests, since it takes seconds to import torch."""
    started = Worker()
    atexit.register(started.close)
    return started


def really(path, target):
    """The counts are ExecuTorch's own account of the .pte."""
    with tempfile.TemporaryDirectory() as folder:
        outcome = worker().deploy(str(path), "model", target, folder).outcome.value
        if outcome not in ("runs", "lowers"):
            return Facts(outcome)
        pte = deserialize_pte_binary(Path(Journal(folder).pte).read_bytes())
    plan = pte.program.execution_plan[0]
    calls = [step.instr_args for step in plan.chains[0].instructions]
    kernels = Counter(plan.operators[c.op_index].name for c in calls if hasattr(c, "op_index"))
    return Facts(outcome, sum(hasattr(call, "delegate_index") for call in calls), dict(kernels))


def predicted(path, target, *options):
    """The facts, and the findings that are errors."""
    result = report(path, "--target", target, *INSTALLED, *options)
    (forecast,) = result["models"][0]["forecasts"]
    errors = [finding for finding in result["findings"] if finding["severity"] == "error"]
    if forecast["outcome"] not in ("runs", "lowers"):
        return Facts(forecast["outcome"]), errors
    return Facts(*(forecast[field] for field in Facts._fields)), errors
