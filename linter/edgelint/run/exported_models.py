"""Checks a model that has to be made first: a Python model, or the edge form of a file."""

import importlib.util
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from edgelint.errors import ModelError
from edgelint.findings.check import Check, Project
from edgelint.formats.model_file import open_model
from edgelint.project.discovery import Job
from edgelint.results import Finding, Outcome
from edgelint.run.measured_check import check_by_running
from edgelint.worker.client import Worker
from edgelint.worker.protocol import NEEDS_TORCH
from edgelint.worker.user_interpreter import export
from edgelint_passes.ir import Dialect, Medium, Model
from edgelint_passes.targets.costs import Severity


def check_python_model(job: Job, project: Project, python: str | None, worker: Worker) -> Outcome:
    assert job.python
    with tempfile.TemporaryDirectory(prefix="edgelint-") as folder:
        exported = os.path.join(folder, "model.pt2")
        export(job.python, exported, job.settings.as_edge, python)
        with _as_one_model({"model": exported}) as model:
            files = {"model": (exported, "model")}
            if job.settings.runs_it:
                outcome = check_by_running(job.path, model, files, job.settings, project, worker)
            else:
                outcome = Check(job.path, model, job.settings, project).run()
    if outcome.findings and (job.settings.fix or job.settings.diff):
        outcome.notices.append("there is no file to fix; change the source, or use the passes")
    return outcome


def add_edge_findings(job: Job, outcome: Outcome, project: Project, worker: Worker) -> None:
    """Replaces the file's findings with those of its edge form, unless it is edge already."""
    with open_model(job.path) as file:
        programs = file.model.programs
    if any(program.dialect is Dialect.EDGE for program in programs):
        return
    if not importlib.util.find_spec("executorch"):
        raise ModelError(f"--as-edge {NEEDS_TORCH}")
    with tempfile.TemporaryDirectory(prefix="edgelint-") as folder:
        names = (program.name for program in programs)
        files = {name: os.path.join(folder, f"{index}.pt2") for index, name in enumerate(names)}
        for name, converted in files.items():
            worker.save_as_edge(job.path, name, converted)
        with _as_one_model(files) as model:
            edge = Check(job.path, model, job.settings, project).run()
    if job.settings.runs_it:  # then the errors are known, and need no predicting
        edge.findings = _with_errors_of(outcome.findings, edge.findings)
        edge.by_target = _with_errors_of(outcome.by_target, edge.by_target)
    outcome.by_target = edge.by_target
    outcome.findings, outcome.problems = edge.findings, edge.problems
    outcome.silenced, outcome.silences = edge.silenced, edge.silences


def _with_errors_of(lowered: list[Finding], edge: list[Finding]) -> list[Finding]:
    errors = [finding for finding in lowered if finding.rank is Severity.ERROR]
    return errors + [finding for finding in edge if finding.rank is not Severity.ERROR]


@contextmanager
def _as_one_model(files: dict[str, str]) -> Iterator[Model]:
    with ExitStack() as stack:
        programs = []
        for name, path in files.items():
            (program,) = stack.enter_context(open_model(path)).model.programs
            program.name = name
            programs.append(program)
        yield Model(programs, Medium.DERIVED, "export")
