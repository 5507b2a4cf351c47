"""Checks a model that has to be made first: a Python model, or the edge form of a file."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack

from edgelint.checking import Check, Project
from edgelint.discovery import Job, PythonModel
from edgelint.errors import ModelError
from edgelint.formats import open_regular, read_model
from edgelint.pytorch import NEEDS_TORCH
from edgelint.pytorch.worker_client import TIME_LIMIT_VARIABLE, Worker, time_limit
from edgelint.results import Outcome
from edgelint_passes.model import Dialect, Medium, Model


def check_python_model(
    job: Job, model: PythonModel, project: Project, python: str | None
) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="edgelint-") as folder:
        exported = os.path.join(folder, "model.pt2")
        _export(model, exported, job.settings.as_edge, python)
        outcome = _check(job, {"model": exported}, project)
    if outcome.findings and (job.settings.fix or job.settings.diff):
        outcome.remarks.append("there is no file to fix; change the source, or use the passes")
    return outcome


def check_as_edge(job: Job, project: Project, worker: Worker) -> Outcome | None:
    """None if the file is past that stage already."""
    with open_regular(job.path) as file:
        programs = read_model(file).model.programs
    if any(program.dialect is Dialect.EDGE for program in programs):
        return None
    if not importlib.util.find_spec("executorch"):
        raise ModelError(f"--as-edge {NEEDS_TORCH}")
    with tempfile.TemporaryDirectory(prefix="edgelint-") as folder:
        files = {each.name: os.path.join(folder, f"{n}.pt2") for n, each in enumerate(programs)}
        for name, converted in files.items():
            worker.save_as_edge(job.path, name, converted)
        return _check(job, files, project)


def _check(job: Job, files: dict[str, str], project: Project) -> Outcome:
    with ExitStack() as stack:
        programs = []
        for name, path in files.items():
            (program,) = read_model(stack.enter_context(open_regular(path))).model.programs
            program.name = name
            programs.append(program)
        return Check(
            job.path, Model(programs, Medium.DERIVED, "export"), job.settings, project
        ).run()


def _export(model: PythonModel, destination: str, as_edge: bool, python: str | None) -> None:
    interpreter = shutil.which(python) if python else sys.executable
    if interpreter is None:
        raise ModelError(f"there is no interpreter {python}")
    script = os.path.join(os.path.dirname(__file__), "export_script.py")
    arguments = [script, model.module, model.function, destination, "edge" if as_edge else "aten"]
    command, quiet = [os.path.abspath(interpreter), "-B", *arguments], subprocess.DEVNULL
    try:
        done = subprocess.run(
            command, cwd=model.folder, timeout=time_limit(), stdin=quiet, stdout=quiet, stderr=quiet
        )
    except subprocess.TimeoutExpired as error:
        raise ModelError(
            f"export took more than {error.timeout:.0f} s; {TIME_LIMIT_VARIABLE} sets the limit"
        ) from None
    if os.path.exists(f"{destination}.error"):
        with open(f"{destination}.error", encoding="utf-8") as file:
            cause = file.read()
        raise ModelError(
            f"a Python model {NEEDS_TORCH}" if cause == "missing" else f"export failed: {cause}"
        )
    if done.returncode or not os.path.exists(destination):
        raise ModelError(f"export failed: the interpreter ended with status {done.returncode}")
