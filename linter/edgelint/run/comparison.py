"""Checks a model beside an earlier version, for `--since` and `edgelint diff`."""

import filecmp
import posixpath
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from edgelint.config.settings import Settings
from edgelint.disk import paths
from edgelint.disk.scratch import Scratch
from edgelint.errors import ModelError, describe
from edgelint.findings.changes import compare, setting_changes, without_noise
from edgelint.findings.check import Check, Project
from edgelint.findings.facts import Outline, differences, marks_between, outline_of
from edgelint.formats.model_file import open_model
from edgelint.project.discovery import Job
from edgelint.project.history import extract
from edgelint.results import Comparison, Outcome
from edgelint.run.measured_check import as_installed, uses_of
from edgelint_passes.analysis.signatures import signatures_in
from edgelint_passes.ir import Medium
from edgelint_passes.rules.options import Growth, Options
from edgelint_passes.rules.quantization.moved_scale import scales_in

if TYPE_CHECKING:
    from edgelint.run.runner import Runner

Lint = Callable[[Settings], Outcome]  # checks, and may fix, the newer file


def check_since(job: Job, runner: "Runner", lint: Lint) -> Outcome:
    earlier, settings, base = job.earlier, job.settings, job.settings.since or ""
    if earlier is None or earlier.settings is None:
        outcome = _marked(lint(settings), "new", Comparison(base, "added"))
        outcome.notices += [f"the configuration at {base} excludes it"] if earlier else []
        return outcome
    status = "renamed" if earlier.is_renamed else "changed"
    comparison = Comparison(base, status, earlier.path)
    if earlier.is_the_same and not (settings.fix or setting_changes(earlier.settings, settings)):
        status = status if earlier.is_renamed else "unchanged"
        return _marked(lint(settings), "unchanged", comparison._replace(status=status))
    with Scratch() as scratch:
        old_file = job.path
        if earlier.blob and (settings.fix or not earlier.is_the_same):
            name = posixpath.basename(earlier.path)
            old_file = extract(earlier.blob, name, earlier.data, scratch / "")
        try:
            files, both = (old_file, job.path), (earlier.settings, settings)
            return compared(job.path, files, comparison, both, runner, lint)
        except UnreadableBaseError as error:  # a change that repairs a broken file must not fail
            outcome = _marked(lint(settings), "new", comparison)
            outcome.notices.append(f"it cannot be compared with {error}")
            return outcome


def _marked(outcome: Outcome, change: str, comparison: Comparison) -> Outcome:
    outcome.comparison = comparison
    outcome.findings = [replace(finding, change=change) for finding in outcome.findings]
    outcome.by_target = [replace(finding, change=change) for finding in outcome.by_target]
    return outcome


def compared(
    path: str,
    files: tuple[str, str],
    comparison: Comparison,
    both: tuple[Settings, Settings],
    runner: "Runner",
    lint: Lint,
) -> Outcome:
    """Checks two versions, each with its own settings. `files` and `both` have the older first."""
    old_settings, settings = both
    old_settings = old_settings._replace(wants_page=False, baseline=settings.baseline)
    old_settings = old_settings._replace(lower=False, profile=False, profile_from=None)
    try:
        base = _read_the_base(path, files, old_settings, settings, runner.project)
    except (ModelError, OSError) as error:
        raise UnreadableBaseError(f"{comparison.base}: {describe(error)}") from None
    old, settings = base.outcome, settings._replace(options=base.options)
    with Scratch() as lowered:
        if settings.profile and settings.runs_it:
            old = runner.check(path, files[0], old_settings._replace(profile=True), lowered)
            settings = _beside_the_real_base(settings, old)
        for problem in old.problems:
            raise ModelError(problem)
        new = lint(settings)
    if not new.was_checked:
        return new
    with open_model(files[1]) as (model, _):
        outline, is_timed = outline_of(model), any(facts.profile for facts in new.deployments)
        plain = settings._replace(wants_page=False)
        estimated = Check(path, model, plain, runner.project).run() if is_timed else None
    changes = differences(base.outline, outline)
    is_same = not changes and filecmp.cmp(*files, shallow=False)
    if not (changes or is_same) and base.outline.checksum is None:
        changes = ["weights or compiled data: the same size, with other contents"]
    comparison = comparison._replace(
        status="unchanged" if is_same and comparison.status == "changed" else comparison.status,
        changes=[*setting_changes(old_settings, settings), *changes],
        marks=marks_between(base.outline, outline) if settings.wants_page else {},
    )
    compare(old, new, comparison)
    if estimated:
        compare(base.outcome, estimated, comparison)
        without_noise(new, estimated)
    return new


class _Base(NamedTuple):
    outcome: Outcome
    outline: Outline
    options: Options  # for the new version, with what its rules compare it with


def _read_the_base(
    path: str, files: tuple[str, str], own: Settings, settings: Settings, project: Project
) -> _Base:
    with open_model(files[0]) as (model, _):
        outcome = Check(path, model, own, project).run()
        options = settings.options._replace(earlier_scales=scales_in(model))
        if any(isinstance(budget, Growth) for budget in options.budgets):
            no_rules = settings._replace(selected=frozenset(), wants_page=False)
            if settings.runs_it and not model.is_lowered:
                no_rules = as_installed(no_rules)
            options = options._replace(earlier=Check(path, model, no_rules, project).run().figures)
        # Lowering renames a method and hides which sizes vary, so only like files are compared.
        if (model.medium is Medium.PTE) == files[1].lower().endswith(paths.PROGRAM_SUFFIXES):
            options = options._replace(earlier_signatures=signatures_in(model))
        return _Base(outcome, outline_of(model), options)


def _beside_the_real_base(settings: Settings, old: Outcome) -> Settings:
    """With the base's methods to run, and its growth budgets counted on the .pte that was made."""
    figures = dict(settings.options.earlier)
    for facts in (facts for facts in old.deployments if facts.release and facts.file_bytes):
        keys = figures.keys() & {(facts.target, facts.program), (facts.target, "")}
        figures |= dict.fromkeys(keys, uses_of(facts))
    options = settings.options._replace(earlier=figures)
    return settings._replace(options=options, earlier_runnables=old.runnables)


class UnreadableBaseError(ModelError):
    """The earlier version cannot be read as a model."""
