"""The worker's progress in deploying a program, kept on disk so that it outlives an abort."""

import os
import re
from pathlib import Path
from typing import Any

import msgspec

from edgelint.results import Attempt
from edgelint_passes.lowering.outcomes import Outcome

_RUNTIME_LINE = re.compile(r"^\[(?!cpuinfo|threadpool)\w+\.(?:cpp|h):\d+\] (.*)", re.MULTILINE)
_MAX_MESSAGE = 300


class _Notes(msgspec.Struct):
    outcome: Outcome = Outcome.UNKNOWN  # if nothing further is noted
    error: str = ""
    node: str | None = None
    by_operator: dict[str, str] = {}
    by_instruction: dict[int, list[str]] = {}
    is_at_another_size: bool = False
    milliseconds: float | None = None
    errors: list[float] = []
    compared: tuple[int, int] = (0, 0)
    call: str = ""  # the call in progress, when two files are compared


class Journal:
    SAMPLES = "edgelint-samples.safetensors"

    def __init__(self, folder: str) -> None:
        self.pte = os.path.join(folder, "model.pte")
        self.samples = os.path.join(folder, self.SAMPLES)  # the inputs that it ran on
        self.log = os.path.join(folder, "log")
        self._path = os.path.join(folder, "notes")
        self._notes = _Notes()

    def note(self, **facts: Any) -> None:
        self._notes = msgspec.structs.replace(self._notes, **facts)
        Path(self._path).write_bytes(msgspec.json.encode(self._notes))

    @property
    def has_begun(self) -> bool:
        return os.path.exists(self._path)

    @property
    def last_call(self) -> str:
        return self._written().call

    @property
    def origins(self) -> dict[int, list[str]]:
        """The names of the program's nodes that each instruction of the .pte comes from."""
        return self._written().by_instruction

    def _written(self) -> _Notes:
        return msgspec.json.decode(Path(self._path).read_bytes(), type=_Notes)

    def read(self) -> Attempt:
        notes = self._written()
        if notes.outcome in (Outcome.RUNS, Outcome.LOWERS):
            measured = notes.milliseconds, notes.errors, notes.compared
            return Attempt(notes.outcome, "", None, *measured)
        log = Path(self.log).read_text(encoding="utf-8", errors="replace")
        is_the_runtimes = notes.outcome in (Outcome.FAILS_TO_LOAD, Outcome.FAILS_TO_RUN)
        lines = _RUNTIME_LINE.findall(log) if is_the_runtimes else []
        message = (next(iter(lines), notes.error) or "the process aborts")[:_MAX_MESSAGE]
        if notes.is_at_another_size:
            message += ", at another dynamic size than the sample's"
        node = _blamed(notes, f"{log if is_the_runtimes else ''} {notes.error}") or notes.node
        return Attempt(notes.outcome, message, node, errors=notes.errors)


def _blamed(notes: _Notes, text: str) -> str | None:
    if instruction := re.search(r"at instruction (?:\d+:)?(\d+)", text):
        return next(iter(notes.by_instruction.get(int(instruction[1]), ())), None)
    named = re.findall(r"\w+::\w+", text) + [f"aten::{n}" for n in re.findall(r"\[op_(\w+)", text)]
    return next(filter(None, map(notes.by_operator.get, named)), None)
