"""Checks a model that has to be made first: a Python model, or the edge form of a file."""

import importlib.util
import os
import tempfile
from contextlib import ExitStack

from edgelint.checks.checking import Check, Project
from edgelint.child.client import Worker
from edgelint.child.exporting import export
from edgelint.child.protocol import NEEDS_TORCH
from edgelint.errors import ModelError
from edgelint.formats.opening import open_model
from edgelint.project.discovery import Job, PythonModel
from edgelint.results import Outcome
from edgelint_passes.ir.model import Dialect, Medium, Model


def check_python_model(
    job: Job, model: PythonModel, project: Project, python: str | None
) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="edgelint-") as folder:
        exported = os.path.join(folder, "model.pt2")
        export(model, exported, job.settings.as_edge, python)
        outcome = _check(job, {"model": exported}, project)
    if outcome.findings and (job.settings.fix or job.settings.diff):
        outcome.remarks.append("there is no file to fix; change the source, or use the passes")
    return outcome


def check_as_edge(job: Job, project: Project, worker: Worker) -> Outcome | None:
    """None if the file is past that stage already."""
    with open_model(job.path) as file:
        programs = file.model.programs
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
            (program,) = stack.enter_context(open_model(path)).model.programs
            program.name = name
            programs.append(program)
        return Check(
            job.path, Model(programs, Medium.DERIVED, "export"), job.settings, project
        ).run()
