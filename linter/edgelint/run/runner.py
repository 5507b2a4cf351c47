"""Runs the jobs of one command, in order or on several cores, and gathers one report."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from edgelint.checks.checking import Check, Project, own_fault
from edgelint.config.lookup import Configs
from edgelint.config.settings import Settings, idle_rules
from edgelint.errors import EdgelintError, ModelError, describe
from edgelint.formats.opening import open_model
from edgelint.project.discovery import Discovery, Job
from edgelint.results import Outcome, Report, Silence
from edgelint.run.cache import Cache
from edgelint.run.progress import Progress

if TYPE_CHECKING:
    from edgelint.child.client import Worker
    from edgelint.run.comparison import History

# Starting processes costs about as much as checking one model of this size.
_LARGE_FILE_BYTES, _LARGE_FILES_FOR_A_POOL = 2**19, 3


class Runner:
    def __init__(self, python: str | None = None) -> None:
        self.project = Project()
        self._python = python

    @cached_property
    def _worker(self) -> "Worker":
        from edgelint.child.client import Worker

        return Worker()

    @cached_property
    def history(self) -> "History":
        from edgelint.run.comparison import History

        return History()

    def close(self) -> None:
        if "_worker" in self.__dict__:
            self._worker.close()

    def run(self, job: Job) -> Outcome:
        """Whatever goes wrong with one model is its own problem."""
        problem = job.problem
        try:
            if problem is None:
                with _collection_paused():
                    return self._lint(job)
        except (EdgelintError, OSError, MemoryError) as error:
            problem = describe(error)
        except Exception as error:
            problem = own_fault(describe(error))
        outcome = Outcome(job.path, job.settings.fail_on)
        outcome.problems.append(problem)
        return outcome

    def _lint(self, job: Job) -> Outcome:
        if job.settings.since is None or job.python:
            return self._lint_as_it_is(job, job.settings)
        from edgelint.run.comparison import check_since

        revision = self.history.revision(job.settings.since, job.path)
        lint = partial(self._lint_as_it_is, job)
        return check_since(job.path, revision, job.settings, self.project, lint)

    def _lint_as_it_is(self, job: Job, settings: Settings) -> Outcome:
        if not (job.python or settings.as_edge or settings.lower):
            return self._lint_file(job.path, settings)
        from edgelint.run import derived

        if job.python:
            return derived.check_python_model(job, self.project, self._python, self._worker)
        outcome = (self._lint_by_lowering if settings.lower else self._lint_file)(
            job.path, settings
        )
        if settings.as_edge and not outcome.problems:
            derived.add_edge_findings(job, outcome, self.project, self._worker)
        return outcome

    def _lint_by_lowering(self, path: str, settings: Settings) -> Outcome:
        from edgelint.run.lowering import check_by_lowering, for_the_installed_release

        def check(file: str) -> Outcome:
            with open_model(file) as (model, _):
                files = {program.name: (file, program.name) for program in model.programs}
                return check_by_lowering(path, model, files, settings, self.project, self._worker)

        truth = before = check(path)
        if not (settings.fix or settings.diff):
            return before
        fixing = for_the_installed_release(settings)
        outcome = self._lint_file(path, fixing)
        if outcome.fixed:
            truth = after = check(path)
        elif outcome.diff and not outcome.problems:
            with self._fixed_copy(path, fixing) as copy:
                after = check(copy)
        if outcome.after:
            outcome.before, outcome.after = before.deployments, after.deployments
        outcome.findings, outcome.by_target = truth.findings, truth.by_target
        outcome.deployments = truth.deployments
        outcome.remarks += truth.remarks
        outcome.notices += truth.notices
        return outcome

    @contextmanager
    def _fixed_copy(self, path: str, settings: Settings) -> Iterator[str]:
        import shutil
        import tempfile

        from edgelint.fix.fixing import fix_file

        with tempfile.TemporaryDirectory(prefix="edgelint-") as folder:
            copy = shutil.copyfile(path, os.path.join(folder, "model.pt2"))
            unverified = settings._replace(verify=False)
            for problem in fix_file(path, unverified, self.project, self._worker, copy).problems:
                raise ModelError(problem)
            yield copy

    def _lint_file(self, path: str, settings: Settings) -> Outcome:
        if settings.diff or settings.fix:
            from edgelint.fix import fixing

            if settings.diff:
                return fixing.preview_fix(path, settings, self.project)
            return fixing.fix_file(path, settings, self.project, self._worker)
        with open_model(path, only_to_check=True) as file:
            return Check(path, file.model, settings, self.project).run()


@contextmanager
def _collection_paused() -> Iterator[None]:
    """A graph is millions of objects that all stay alive, and scanning them doubles the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def run(
    named: Sequence[str],
    configs: Configs,
    *,
    python_models: bool | None = None,
    python: str | None = None,
    may_run_python: bool = True,
    in_parallel: bool = False,
    progress: bool = False,
    cached: bool = False,
) -> Report:
    discovery = Discovery(configs)
    discovery.add(named, python_models)
    jobs, report = discovery.jobs, Report()
    if not may_run_python:
        refusal = "a Python model runs only if the action is given its `python` input"
        jobs = [job._replace(problem=refusal) if job.python else job for job in jobs]
    with closing(Runner(python)) as runner:
        for job in jobs:
            runner.project.baseline(job.settings.baseline)  # a bad one stops the run before any fix
            if job.settings.since and not job.python:
                runner.history.revision(job.settings.since, job.path)
        cache = Cache(runner.project)
        known = [cache.get(job) if cached else None for job in jobs]
        due = [job for job, outcome in zip(jobs, known, strict=True) if outcome is None]
        pooled = in_parallel and _is_worth_a_pool(due)
        with _outcomes(due, runner, pooled) as outcomes, Progress(len(due), progress) as meter:
            for job, outcome in zip(jobs, known, strict=True):
                if outcome is None:
                    meter.advance(job.path)
                    cache.put(job, outcome := next(outcomes))
                report.outcomes.append(outcome)
    report.unused_silences = _unused_silences(report, discovery, runner.project)
    report.notices += dict.fromkeys(text for each in report.outcomes for text in each.notices)
    report.notices += idle_rules([job.settings for job in jobs])
    if not jobs:
        hidden = len(discovery.skipped)
        why = f" ({hidden} excluded by the configuration or a .gitignore)" if hidden else ""
        where = "the configuration" if python_models and not named else ", ".join(named or ["."])
        report.notices.append(f"no models found in {where}{why}")
    return report


def _is_worth_a_pool(jobs: list[Job]) -> bool:
    needs_torch = (
        job.python
        or job.settings.as_edge
        or job.settings.lower
        or (job.settings.fix and job.settings.verify is not False)
        for job in jobs
    )
    if len(jobs) < _LARGE_FILES_FOR_A_POOL or _cores() < 2 or any(needs_torch):
        return False
    large = 0
    for job in jobs:
        with suppress(OSError):
            large += os.path.getsize(job.path) >= _LARGE_FILE_BYTES
    return large >= _LARGE_FILES_FOR_A_POOL


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _outcomes(jobs: list[Job], runner: Runner, pooled: bool) -> Iterator[Iterator[Outcome]]:
    if not pooled:
        yield _in_turn(jobs, runner)
        return
    from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor

    def result(job: Job, future: Future[Outcome]) -> Outcome:
        try:
            return future.result()
        except BrokenExecutor:  # most likely killed for its memory, so try again alone
            return runner.run(job)

    pool = ProcessPoolExecutor(min(_cores(), len(jobs), 16))
    try:
        yield map(result, jobs, [pool.submit(_run_in_pool, job) for job in jobs])
    finally:
        pool.shutdown(cancel_futures=True)


def _in_turn(jobs: list[Job], runner: Runner) -> Iterator[Outcome]:
    for index, job in enumerate(jobs):
        if index:
            gc.collect(0)  # the previous model is all in the youngest generation
        yield runner.run(job)


def _run_in_pool(job: Job) -> Outcome:
    gc.collect(0)
    with closing(Runner()) as runner:
        return runner.run(job)


def _unused_silences(report: Report, discovery: Discovery, project: Project) -> list[Silence]:
    """One model that could not be read may be the one that a silence is for."""
    used = {silence: False for config in discovery.covered for silence in config.file_silences}
    used |= {silence: False for each in project.baselines.values() for silence in each.orphans}
    for outcome in report.outcomes:
        for silence, matched in outcome.silences.items():
            used[silence] = matched or used.get(silence, False)
    return [] if report.problems else [silence for silence, matched in used.items() if not matched]
