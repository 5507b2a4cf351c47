"""From the paths that a command names to its one report."""

from collections.abc import Callable, Sequence
from contextlib import closing

from edgelint.config.lookup import Configs
from edgelint.config.settings import idle_rules
from edgelint.findings.check import Project
from edgelint.project.discovery import Discovery
from edgelint.results import Report, Silence
from edgelint.run.cache import Cache
from edgelint.run.progress import Progress
from edgelint.run.runner import Runner
from edgelint.run.scheduler import outcomes_of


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
    fetch_base: Callable[[str, str | None], str | None] | None = None,
) -> Report:
    discovery = Discovery(configs)
    discovery.add(named, python_models)
    jobs, report = discovery.jobs, Report()
    if not may_run_python:
        refusal = "a Python model runs only if the action is given its `python` input"
        jobs = [job._replace(problem=refusal) if job.python else job for job in jobs]
    if configs.settings("model.pt2").since or any(job.settings.since for job in jobs):
        from edgelint.run.base_versions import Past

        past = Past(configs, fetch_base)
        jobs, report.deleted = past.with_earlier_versions(jobs, named), past.deleted
        report.notices += dict.fromkeys(past.notices)
    with closing(Runner(python)) as runner:
        for job in jobs:
            runner.project.baseline(job.settings.baseline)  # a bad one stops the run before any fix
        cache = Cache(runner.project)
        known = [cache.get(job) if cached else None for job in jobs]
        due = [job for job, outcome in zip(jobs, known, strict=True) if outcome is None]
        meter = Progress(len(due), progress)
        with outcomes_of(due, runner, in_parallel) as outcomes, meter:
            runner.announce = meter.announce
            for job, outcome in zip(jobs, known, strict=True):
                if outcome is None:
                    meter.advance(job.path)
                    cache.put(job, outcome := next(outcomes))
                report.outcomes.append(outcome)
    report.unused_silences = _unused_silences(report, discovery, runner.project)
    notices = (notice for outcome in report.outcomes for notice in outcome.project_notices)
    report.notices += dict.fromkeys(notices)
    report.notices += idle_rules([job.settings for job in jobs])
    if not (jobs or report.deleted):
        hidden = len(discovery.skipped)
        why = f" ({hidden} excluded by the configuration or a .gitignore)" if hidden else ""
        where = "the configuration" if python_models and not named else ", ".join(named or ["."])
        report.notices.append(f"no models found in {where}{why}")
    return report


def _unused_silences(report: Report, discovery: Discovery, project: Project) -> list[Silence]:
    """The silences that matched nothing. Empty if a model failed, as it may have needed one."""
    used = {silence: False for config in discovery.covered for silence in config.file_silences}
    used |= {silence: False for file in project.baselines.values() for silence in file.orphans}
    for outcome in report.outcomes:
        for silence, matched in outcome.silences.items():
            used[silence] = matched or used.get(silence, False)
    return [] if report.problems else [silence for silence, matched in used.items() if not matched]
