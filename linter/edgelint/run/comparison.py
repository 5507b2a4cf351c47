"""Checks a model beside an earlier version, for `--since` and `edgelint diff`."""

import filecmp
import posixpath
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from edgelint.config.settings import Settings
from edgelint.disk import paths
from edgelint.disk.scratch import Scratch
from edgelint.errors import ModelError, describe
from edgelint.findings.changes import compare, setting_changes, without_noise
from edgelint.findings.check import Check
from edgelint.findings.facts import differences, marks_between, outline_of
from edgelint.formats.model_file import open_model
from edgelint.project.discovery import Job
from edgelint.project.history import extract
from edgelint.results import Comparison, Outcome
from edgelint.run.measured_check import as_installed, uses_of
from edgelint_passes.analysis.signatures import signatures_in
from edgelint_passes.ir import Medium
from edgelint_passes.rules.options import Growth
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
    with Scratch() as lowered:
        return _compared(path, files, comparison, both, runner, lint, lowered)


def _compared(
    path: str,
    files: tuple[str, str],
    comparison: Comparison,
    both: tuple[Settings, Settings],
    runner: "Runner",
    lint: Lint,
    lowered: Scratch,
) -> Outcome:
    old_settings, settings = both
    old_settings = old_settings._replace(wants_page=False, baseline=settings.baseline)
    old_settings = old_settings._replace(lower=False, profile=False, profile_from=None)
    figures, project = {}, runner.project
    try:
        with open_model(files[0]) as (model, _):
            old = estimated = Check(path, model, old_settings, project).run()
            if any(isinstance(budget, Growth) for budget in settings.options.budgets):
                no_rules = settings._replace(selected=frozenset(), wants_page=False)
                no_rules = (
                    as_installed(no_rules)
                    if settings.runs_it and not model.is_lowered
                    else no_rules
                )
                figures = Check(path, model, no_rules, project).run().figures
            old_outline, scales = outline_of(model), scales_in(model)
            signatures, was_a_pte = signatures_in(model), model.medium is Medium.PTE
    except (ModelError, OSError) as error:
        raise UnreadableBaseError(f"{comparison.base}: {describe(error)}") from None
    if settings.profile and settings.runs_it:
        old = runner.check(path, files[0], old_settings._replace(profile=True), lowered)
        settings = settings._replace(earlier_runnables=old.runnables)
        for facts in (facts for facts in old.deployments if facts.release and facts.file_bytes):
            keys = figures.keys() & {(facts.target, facts.program), (facts.target, "")}
            figures |= dict.fromkeys(keys, uses_of(facts))
    for problem in old.problems:
        raise ModelError(problem)
    options = settings.options._replace(earlier=figures, earlier_scales=scales)
    if was_a_pte == files[1].lower().endswith(
        paths.PROGRAM_SUFFIXES
    ):  # lowering renames a method, and hides which sizes vary
        options = options._replace(earlier_signatures=signatures)
    new = lint(settings._replace(options=options))
    if new.was_checked:
        with open_model(files[1]) as (model, _):
            new_outline = outline_of(model)
            is_timed = any(facts.profile for facts in new.deployments)
            plain = settings._replace(wants_page=False)
            unmeasured = Check(path, model, plain, project).run() if is_timed else None
        changes = differences(old_outline, new_outline)
        is_same = not changes and filecmp.cmp(*files, shallow=False)
        if not (changes or is_same) and old_outline.checksum is None:
            changes = ["weights or compiled data: the same size, with other contents"]
        comparison = comparison._replace(
            status="unchanged" if is_same and comparison.status == "changed" else comparison.status,
            changes=[*setting_changes(old_settings, settings), *changes],
            marks=marks_between(old_outline, new_outline) if settings.wants_page else {},
        )
        compare(old, new, comparison)
        if unmeasured:
            compare(estimated, unmeasured, comparison)
            without_noise(new, unmeasured)
    return new


class UnreadableBaseError(ModelError):
    """The earlier version cannot be read as a model."""
