"""Checks a model beside an earlier version, for `--since` and `edgelint diff`."""

import filecmp
import posixpath
from collections.abc import Callable

from msgspec.structs import replace

from edgelint.config.settings import Settings
from edgelint.disk import paths
from edgelint.disk.scratch import Scratch
from edgelint.errors import ModelError, describe
from edgelint.findings.changes import compare, setting_changes
from edgelint.findings.check import Check, Project
from edgelint.findings.facts import differences, marks_between, profile_of
from edgelint.formats.model_file import open_model
from edgelint.project.discovery import Job
from edgelint.project.history import extract
from edgelint.results import Comparison, Outcome
from edgelint_passes.analysis.signatures import signatures_in
from edgelint_passes.ir import Medium
from edgelint_passes.rules.options import Growth
from edgelint_passes.rules.quantization.moved_scale import scales_in

Lint = Callable[[Settings], Outcome]  # checks, and may fix, the newer file


def check_since(job: Job, project: Project, lint: Lint) -> Outcome:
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
            return compared(job.path, files, comparison, both, project, lint)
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
    project: Project,
    lint: Lint,
) -> Outcome:
    """Checks two versions, each with its own settings. `files` and `both` have the older first."""
    old_settings, settings = both
    old_settings = old_settings._replace(wants_page=False, baseline=settings.baseline)
    figures = {}
    try:
        with open_model(files[0]) as (model, _):
            old = Check(path, model, old_settings, project).run()
            if any(isinstance(budget, Growth) for budget in settings.options.budgets):
                no_rules = settings._replace(selected=frozenset(), wants_page=False)
                figures = Check(path, model, no_rules, project).run().figures
            old_profile, scales = profile_of(model), scales_in(model)
            signatures, was_a_pte = signatures_in(model), model.medium is Medium.PTE
    except (ModelError, OSError) as error:
        raise UnreadableBaseError(f"{comparison.base}: {describe(error)}") from None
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
            new_profile = profile_of(model)
        changes = differences(old_profile, new_profile)
        is_same = not changes and filecmp.cmp(*files, shallow=False)
        if not (changes or is_same) and old_profile.checksum is None:
            changes = ["weights or compiled data: the same size, with other contents"]
        comparison = comparison._replace(
            status="unchanged" if is_same and comparison.status == "changed" else comparison.status,
            changes=[*setting_changes(old_settings, settings), *changes],
            marks=marks_between(old_profile, new_profile) if settings.wants_page else {},
        )
        compare(old, new, comparison)
    return new


class UnreadableBaseError(ModelError):
    """The earlier version cannot be read as a model."""
