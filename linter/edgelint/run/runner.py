"""Checks or fixes one model, in the way that its settings ask for."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from edgelint.config.settings import Settings
from edgelint.disk.scratch import Scratch
from edgelint.errors import EdgelintError, ModelError, describe
from edgelint.findings.check import Check, Project, internal_error
from edgelint.formats.model_file import open_model
from edgelint.project.discovery import Job
from edgelint.results import Outcome

if TYPE_CHECKING:
    from edgelint.worker.client import Worker


class Runner:
    def __init__(self, python: str | None = None) -> None:
        self.project = Project()
        self._python = python
        self.announce: Callable[[str], None] = lambda activity: None

    @cached_property
    def _worker(self) -> "Worker":
        from edgelint.worker.client import Worker

        return Worker(self.announce)

    def close(self) -> None:
        if "_worker" in self.__dict__:
            self._worker.close()

    def run(self, job: Job) -> Outcome:
        """Checks or fixes one model. An error is not raised, but listed in its `problems`."""
        problem = job.problem
        try:
            if problem is None:
                with _collection_paused():
                    return self._lint(job)
        except (EdgelintError, OSError, MemoryError) as error:
            problem = describe(error)
        except Exception as error:
            problem = internal_error(describe(error))
        return Outcome(job.path, job.settings.fail_on, problems=[problem])

    def use_inputs(self, path: str, settings: Settings, is_python: bool = False) -> None:
        """Gives the worker the real inputs for the model at `path`, if it may be run."""
        if settings.runs_it or settings.fix:
            may_verify = settings.verify is not False or settings.relower
            is_run = not is_python and (settings.runs_it or may_verify) and find_spec("torch")
            self._worker.use_inputs(settings.inputs if is_run else None, path)

    def check(
        self, path: str, file: str, settings: Settings, keep_in: Scratch | None = None
    ) -> Outcome:
        """Checks `file` under the name `path`, and fixes nothing."""
        with open_model(file, only_to_check=not settings.runs_it) as (model, _):
            if settings.profile_from:
                from edgelint.run.profiles import from_a_dump

                measured, notices = from_a_dump(settings.profile_from, model)
                settings = settings._replace(options=settings.options._replace(measured=measured))
                outcome = Check(path, model, settings, self.project).run()
                outcome.notices += notices
                return outcome
            if not settings.runs_it:
                return Check(path, model, settings, self.project).run()
            from edgelint.run.measured_check import check_by_running

            files = {program.name: (file, program.name) for program in model.programs}
            return check_by_running(
                path, model, files, settings, self.project, self._worker, keep_in
            )

    def _lint(self, job: Job) -> Outcome:
        self.use_inputs(job.path, job.settings, bool(job.python))
        if job.settings.since is None:
            return self._lint_as_it_is(job, job.settings)
        from edgelint.run.comparison import check_since

        return check_since(job, self, partial(self._lint_as_it_is, job))

    def _lint_as_it_is(self, job: Job, settings: Settings) -> Outcome:
        if not (job.python or settings.as_edge or settings.runs_it):
            return self._lint_file(job.path, settings)
        from edgelint.run import exported_models

        if job.python:
            return exported_models.check_python_model(job, self.project, self._python, self._worker)
        lint = self._lint_by_running if settings.runs_it else self._lint_file
        outcome = lint(job.path, settings)
        if settings.as_edge and not outcome.problems:
            exported_models.add_edge_findings(job, outcome, self.project, self._worker)
        return outcome

    def _lint_by_running(self, path: str, settings: Settings) -> Outcome:
        from edgelint.worker.protocol import for_the_installed_release

        truth = before = after = self.check(path, path, settings)
        if not (settings.fix or settings.diff):
            return before
        is_lowered_here = any(facts.release for facts in before.deployments)
        fixing = for_the_installed_release(settings) if is_lowered_here else settings
        outcome = self._lint_file(path, fixing)
        if outcome.all_fixed:
            truth = after = self.check(path, path, settings)
        elif outcome.diff and not outcome.problems and is_lowered_here:
            with self._fixed_copy(path, fixing) as copy:
                after = self.check(path, copy, settings)
        if outcome.after and after is not before:
            outcome.before, outcome.after = before.deployments, after.deployments
        outcome.findings, outcome.by_target = truth.findings, truth.by_target
        outcome.deployments = truth.deployments
        outcome.page_graphs = truth.page_graphs
        outcome.notices += truth.notices
        outcome.project_notices += truth.project_notices
        return outcome

    @contextmanager
    def _fixed_copy(self, path: str, settings: Settings) -> Iterator[str]:
        import shutil
        import tempfile

        from edgelint.fix.driver import fix_file

        with tempfile.TemporaryDirectory(prefix="edgelint-") as folder:
            copy = shutil.copyfile(path, os.path.join(folder, "model.pt2"))
            unverified = settings._replace(verify=False)
            for problem in fix_file(path, unverified, self.project, self._worker, copy).problems:
                raise ModelError(problem)
            yield copy

    def _lint_file(self, path: str, settings: Settings) -> Outcome:
        if settings.diff or settings.fix:
            from edgelint.fix import driver

            if settings.diff:
                return driver.preview_fix(path, settings, self.project, self._worker)
            if settings.relower:
                from edgelint.fix.relower import relower_file

                return relower_file(path, settings, self.project, self._worker)
            return driver.fix_file(path, settings, self.project, self._worker)
        return self.check(path, path, settings)


@contextmanager
def _collection_paused() -> Iterator[None]:
    """Pauses garbage collection: scanning a graph's millions of live objects doubles the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
