"""Starts the worker process, which loads and runs models, and sends it requests."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from edgelint.errors import ModelError
from edgelint.results import Attempt, Runnable
from edgelint.worker import requests
from edgelint.worker.journal import Journal
from edgelint.worker.protocol import (
    TIME_LIMIT_VARIABLE,
    Agreement,
    Origins,
    Step,
    Times,
    time_limit,
)
from edgelint_passes.forecast.profile import Profile
from edgelint_passes.ir.model import Boundary
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.lowering.runtime import Recipe
from edgelint_passes.rules.options import Fidelity, SideBySide

# The working directory may be an untrusted checkout, so it must stay off the worker's sys.path.
_START = (
    "import sys; sys.path[:] = sys.argv[1:]; from edgelint.pytorch.worker import serve; serve()"
)
_MAX_ABORTS = 6


class RefusalError(ModelError):
    """The worker is still running, but cannot do what was asked."""


class _DiedError(ModelError):
    def __init__(self, status: int) -> None:
        super().__init__(f"torch died with status {status}, perhaps out of memory")
        self.was_killed = status == -9  # as the system does when memory runs out


class Worker:
    """Started when first needed, shared by every file, and started anew if it dies."""

    def __init__(self, announce: Callable[[str], None] = lambda activity: None) -> None:
        """`announce` is told what the worker is about to do."""
        self._announce = announce
        self._process: subprocess.Popen[bytes] | None = None
        self._inputs: str | None = None

    def use_inputs(self, file: str | None, path: str) -> None:
        """Sets and checks the real inputs for the next requests, about the model at `path`."""
        self._inputs = file and os.path.abspath(file)
        try:
            if self._inputs:
                self._ask(requests.CheckInputs(_absolute(path), self._inputs), "reading the inputs")
        except ModelError as error:
            raise ModelError(f"cannot use the inputs in {file}: {error}") from None

    def measure(self, path: str, program: str, lowered: str | None = None) -> Fidelity:
        request = requests.Measure(_absolute(path), program, self._inputs, lowered)
        return msgspec.convert(self._ask(request, "measuring the quantization"), Fidelity)

    def profile(self, runnable: Runnable) -> Profile:
        self.close()  # memory that an earlier request has freed would hide what this one takes
        request = requests.ProfileMethod(*self._described(runnable))
        return msgspec.convert(self._ask(request, f"profiling {runnable.method}"), Profile)

    def run_side_by_side(self, earlier: Runnable, runnable: Runnable) -> SideBySide:
        request = requests.RunSideBySide(*self._described(runnable), *self._described(earlier)[:2])
        return msgspec.convert(self._ask(request, "running it beside its base"), SideBySide)

    def _described(self, runnable: Runnable) -> tuple[bytes, str, str | None]:
        return _absolute(runnable.pte), runnable.method, self._inputs or runnable.samples

    def quantize_samples(self, path: str, program: str, inputs: list[Boundary]) -> bytes:
        request = requests.QuantizeSamples(_absolute(path), program, inputs)
        try:
            return bytes.fromhex(self._ask(request, "converting the sample inputs"))
        except ModelError as error:
            raise ModelError(f"float-io could not convert the sample inputs: {error}") from None

    def save_as_edge(self, path: str, program: str, destination: str) -> None:
        request = requests.SaveAsEdge(_absolute(path), program, destination)
        try:
            self._ask(request, "converting it to edge")
        except ModelError as error:
            raise ModelError(f"could not convert it to edge: {error}") from None

    def compare_in_torch(self, path: str, fixed: str, step: Step) -> Agreement:
        request = requests.CompareInTorch(_absolute(path), _absolute(fixed), step, self._inputs)
        return Agreement(*self._ask(request, _verifying(step)))

    def recover(self, path: str, destination: str) -> Origins:
        reply = self._ask(requests.Recover(_absolute(path), destination), "recovering its programs")
        origins: Origins = msgspec.convert(reply, Origins)
        return origins

    def lower_again(
        self, path: str, recovered: str, origins: Origins, target: str, recipe: Recipe, out: str
    ) -> None:
        request = requests.LowerAgain(_absolute(path), recovered, origins, target, recipe, out)
        self._ask(request, f"lowering it again for {target}")

    def time_both(self, path: str, new: str, recovered: str) -> Times:
        request = requests.TimeBoth(_absolute(path), new, recovered, self._inputs)
        return msgspec.convert(self._ask(request, "timing the old and the new file"), Times)

    def compare_on_the_runtime(
        self, path: str, fixed: str, step: Step, recovered: str | None = None
    ) -> Agreement:
        """Runs both files on ExecuTorch, and retries without any call that aborts the original."""
        files = _absolute(path), _absolute(fixed)
        activity = "comparing the old and the new file" if recovered else _verifying(step)
        aborting: list[str] = []
        while len(aborting) <= _MAX_ABORTS:
            with tempfile.TemporaryDirectory(prefix="edgelint-") as folder:
                request = requests.CompareOnTheRuntime(
                    *files, step, self._inputs, folder, aborting, recovered
                )
                if reply := self._ask_unless_it_aborts(request, activity):
                    return Agreement(*reply)
                journal = Journal(folder)
                if (attempt := journal.read()).outcome is not Outcome.RUNS:
                    return Agreement(difference=f"fails on {journal.last_call} ({attempt.message})")
                if journal.last_call in aborting:
                    break
                aborting.append(journal.last_call)
        raise ModelError("the runtime here aborts on the original")

    def deploy(
        self, path: str, program: str, target: str, folder: str, recipe: Recipe = Recipe.DEFAULT
    ) -> Attempt:
        """Lowers, loads and runs a program. Any .pte that it makes is at `Journal(folder).pte`."""
        request = requests.Deploy(_absolute(path), program, target, recipe, folder, self._inputs)
        self._ask_unless_it_aborts(request, f"lowering {program} for {target}")
        return Journal(folder).read()

    def try_on_target(
        self, path: str, program: str, target: str, recipe: Recipe, is_decoding: bool
    ) -> Attempt:
        with tempfile.TemporaryDirectory(prefix="edgelint-") as folder:
            request = requests.TryOnTarget(
                _absolute(path), program, target, recipe, folder, self._inputs, is_decoding
            )
            self._ask_unless_it_aborts(request, f"lowering {program} for {target}, to verify it")
            return Journal(folder).read()

    def _ask_unless_it_aborts(
        self, request: requests.Deploy | requests.CompareOnTheRuntime, activity: str
    ) -> Any:
        """Returns the reply, or None if the worker aborted. The journal then says where."""
        try:
            return self._ask(request, activity)
        except _DiedError as error:
            if error.was_killed or not Journal(request.folder).has_begun:
                raise
        return None

    def close(self) -> None:
        if self._process:
            self._process.kill()
            with suppress(OSError, ValueError):
                self._process.communicate()
            self._process = None

    def _ask(self, request: requests.Request, activity: str) -> Any:
        self._announce(activity)
        if self._process is None:
            folders = (folder for folder in sys.path if folder not in ("", os.getcwd()))
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, *map(os.path.abspath, folders)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd=os.path.dirname(__file__),
            )
        process, limit, line = self._process, time_limit(), b""
        assert process.stdin and process.stdout
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            process.kill()

        timer = threading.Timer(limit, expire)
        timer.start()
        try:
            with suppress(OSError):
                requests.send(request, process.stdin)
                line = process.stdout.readline()
        finally:
            timer.cancel()
        if not line.endswith(b"\n"):
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)  # for its own status, and not that of the kill below
            self.close()
            if expired.is_set():
                advice = f"{TIME_LIMIT_VARIABLE} sets the limit"
                raise ModelError(f"it took more than {limit:g} s; {advice}")
            raise _DiedError(process.returncode)
        reply = json.loads(line)
        if "refusal" in reply:
            raise RefusalError(reply["refusal"])
        return reply["result"]


def _verifying(step: Step) -> str:
    return f"running it with and without the {step.grade.name.lower()} fixes"


def _absolute(path: str) -> bytes:
    return os.fsencode(os.path.abspath(path))
