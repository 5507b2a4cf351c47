"""The child process in which models are loaded and run, as its parent sees it."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from typing import Any

import msgspec

from edgelint.child.journal import Journal
from edgelint.child.protocol import TIME_LIMIT_VARIABLE, Stage, time_limit
from edgelint.child.requests import (
    CheckInputs,
    Deploy,
    Measure,
    QuantizeSamples,
    Rehearse,
    Request,
    RunBoth,
    SaveAsEdge,
    Verify,
    send,
)
from edgelint.errors import ModelError
from edgelint.results import Attempt, Verification
from edgelint_passes.ir.model import Boundary
from edgelint_passes.lowering.runtime import Recipe
from edgelint_passes.rules.options import Fidelity

# The working directory may be a stranger's checkout, so it must never be on the child's path.
_START = (
    "import sys; sys.path[:] = sys.argv[1:]; from edgelint.pytorch.worker import serve; serve()"
)


class RefusalError(ModelError):
    """The child is well, and cannot do what was asked."""


class _DiedError(ModelError):
    def __init__(self, status: int) -> None:
        super().__init__(f"torch died with status {status}, perhaps out of memory")
        self.was_killed = status == -9  # as the system does when memory runs out


class Worker:
    """Started when first needed, shared by every file, and started anew if it dies."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._inputs: str | None = None

    def use_inputs(self, file: str | None, path: str) -> None:
        """For the requests that follow, which are about the model at `path`."""
        self._inputs = file and os.path.abspath(file)
        try:
            if self._inputs:
                self._ask(CheckInputs(_absolute(path), self._inputs))
        except ModelError as error:
            raise ModelError(f"cannot use the inputs in {file}: {error}") from None

    def measure(self, path: str, program: str) -> Fidelity:
        return msgspec.convert(self._ask(Measure(_absolute(path), program, self._inputs)), Fidelity)

    def verify(self, path: str, stages: list[Stage]) -> tuple[Verification, int]:
        """The verdict, and the stage that differed if one did."""
        try:
            outcome, detail, stage = self._ask(Verify(_absolute(path), stages, self._inputs))
        except ModelError as error:
            return Verification("unchecked", str(error)), 0
        return Verification(outcome, detail), stage

    def quantize_samples(self, path: str, program: str, inputs: list[Boundary]) -> bytes:
        try:
            return bytes.fromhex(self._ask(QuantizeSamples(_absolute(path), program, inputs)))
        except ModelError as error:
            raise ModelError(f"float-io could not convert the sample inputs: {error}") from None

    def save_as_edge(self, path: str, program: str, destination: str) -> None:
        try:
            self._ask(SaveAsEdge(_absolute(path), program, destination))
        except ModelError as error:
            raise ModelError(f"could not convert it to edge: {error}") from None

    def deploy(
        self, path: str, program: str, target: str, folder: str, recipe: Recipe = Recipe.DEFAULT
    ) -> Attempt:
        """Leaves the .pte, if lowering gets that far, where the folder's journal says."""
        return self._attempt(Deploy(_absolute(path), program, target, recipe, folder, self._inputs))

    def rehearse(
        self, path: str, program: str, target: str, recipe: Recipe, stage: Stage | None
    ) -> Attempt:
        with tempfile.TemporaryDirectory(prefix="edgelint-") as folder:
            return self._attempt(
                Rehearse(_absolute(path), program, target, recipe, folder, self._inputs, stage)
            )

    def run_both(self, path: str, fixed: str, stage: Stage) -> Attempt:
        with tempfile.TemporaryDirectory(prefix="edgelint-") as folder:
            return self._attempt(
                RunBoth(_absolute(path), _absolute(fixed), stage, folder, self._inputs)
            )

    def _attempt(self, request: Deploy | RunBoth) -> Attempt:
        journal = Journal(request.folder)
        try:
            self._ask(request)
        except _DiedError as error:
            is_an_abort = journal.has_begun and not error.was_killed
            if not is_an_abort:
                raise
        return journal.read()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            with suppress(OSError, ValueError):
                self._process.communicate()
            self._process = None

    def _ask(self, request: Request) -> Any:
        if self._process is None:
            search_path = [
                os.path.abspath(each) for each in sys.path if each not in ("", os.getcwd())
            ]
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, *search_path],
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
                send(request, process.stdin)
                line = process.stdout.readline()
        finally:
            timer.cancel()
        if not line.endswith(b"\n"):
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)  # for its own status, and not that of the kill below
            self.close()
            if expired.is_set():
                raise ModelError(
                    f"it took more than {limit:g} s; {TIME_LIMIT_VARIABLE} sets the limit"
                )
            raise _DiedError(process.returncode)
        reply = json.loads(line)
        if "refusal" in reply:
            raise RefusalError(reply["refusal"])
        return reply["result"]


def _absolute(path: str) -> bytes:
    return os.fsencode(os.path.abspath(path))
