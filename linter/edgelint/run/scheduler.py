"""Runs jobs in turn, or on several cores where that is faster."""

import gc
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from edgelint.project.discovery import Job
from edgelint.results import Outcome
from edgelint.run.runner import Runner

# Starting processes costs about as much as checking one model of this size.
_LARGE_FILE_BYTES, _LARGE_FILES_FOR_A_POOL = 2**19, 3


@contextmanager
def outcomes_of(jobs: list[Job], runner: Runner, in_parallel: bool) -> Iterator[Iterator[Outcome]]:
    """Runs the jobs, and gives an iterator of their outcomes in the same order."""
    if not (in_parallel and _is_worth_a_pool(jobs)):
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


def _is_worth_a_pool(jobs: list[Job]) -> bool:
    needs_torch = (job.python or job.settings.as_edge or job.settings.runs_it for job in jobs)
    fixing = (job.settings for job in jobs if job.settings.fix)
    verifies = (settings.relower or settings.verify is not False for settings in fixing)
    if len(jobs) < _LARGE_FILES_FOR_A_POOL or _cores() < 2 or any(needs_torch) or any(verifies):
        return False
    large = 0
    for job in jobs:
        with suppress(OSError):
            large += os.path.getsize(job.path) >= _LARGE_FILE_BYTES
    return large >= _LARGE_FILES_FOR_A_POOL


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_turn(jobs: list[Job], runner: Runner) -> Iterator[Outcome]:
    for index, job in enumerate(jobs):
        if index:
            gc.collect(0)  # the previous model is all in the youngest generation
        yield runner.run(job)


def _run_in_pool(job: Job) -> Outcome:
    gc.collect(0)
    with closing(Runner()) as runner:
        return runner.run(job)
