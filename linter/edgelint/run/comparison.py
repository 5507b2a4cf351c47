"""Checks a model beside an earlier version, for `--since` and `edgelint diff`."""

import filecmp
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

from edgelint.checks.checking import Check, Project
from edgelint.checks.comparing import compare
from edgelint.checks.facts import Profile, differences, profile_of
from edgelint.config.settings import Settings
from edgelint.disk import paths
from edgelint.disk.scratch import Scratch
from edgelint.errors import ModelError, describe
from edgelint.formats.opening import open_model
from edgelint.project.history import Revision
from edgelint.results import Comparison, Outcome
from edgelint_passes.rules.quantization.moved_scale import scales_in


class History:
    """The revisions of one run."""

    def __init__(self) -> None:
        self._in = cache(Revision)

    def revision(self, name: str, path: str) -> Revision:
        folder = os.path.dirname(os.path.abspath(path))
        return self._in(name, paths.git_root(folder) or folder)


def check_since(
    path: str,
    revision: Revision,
    settings: Settings,
    project: Project,
    lint: Callable[[Settings], Outcome],
) -> Outcome:
    """`lint` checks, and may fix, the file in the working tree."""
    old_path = revision.path_of(path)
    if old_path is None:
        return _marked(lint(settings), "new", Comparison(revision.name, "added"))
    if not (settings.fix or revision.has_changed(path)):
        return _marked(
            lint(settings), "unchanged", Comparison(revision.name, "unchanged", old_path)
        )
    with Scratch() as scratch:
        old_file = revision.extract(old_path, scratch / "")
        status = "changed" if old_path == revision.inside(path) else "renamed"
        comparison = Comparison(revision.name, status, old_path)
        try:
            return compared(path, old_file, path, comparison, settings, project, lint)
        except UnreadableBaseError as error:  # a change that mends a broken file must not fail
            outcome = _marked(lint(settings), "new", comparison)
            outcome.remarks.append(f"it cannot be compared with {error}")
            return outcome


def _marked(outcome: Outcome, change: str, comparison: Comparison) -> Outcome:
    outcome.comparison = comparison
    outcome.findings = [replace(each, change=change) for each in outcome.findings]
    return outcome


def compared(
    path: str,
    old_file: str,
    new_file: str,
    comparison: Comparison,
    settings: Settings,
    project: Project,
    lint: Callable[[Settings], Outcome],
) -> Outcome:
    with _naming(comparison.base), open_model(old_file) as (model, _):
        old = Check(path, model, settings._replace(draws=False), project).run()
        old_profile, scales = profile_of(model), scales_in(model)
    for problem in old.problems:
        raise ModelError(problem)
    options = settings.options._replace(earlier=old.figures, earlier_scales=scales)
    new = lint(settings._replace(options=options))
    if new.was_checked:
        changes = differences(old_profile, _profile(new_file))
        is_same = not changes and filecmp.cmp(old_file, new_file, shallow=False)
        if not (changes or is_same) and old_profile.checksum is None:
            changes = ["weights or compiled data: the same size, with other contents"]
        status = "unchanged" if is_same and comparison.status == "changed" else comparison.status
        compare(old, new, comparison._replace(status=status, changes=changes))
    return new


def _profile(file: str) -> Profile:
    with open_model(file) as (model, _):
        return profile_of(model)


@contextmanager
def _naming(base: str) -> Iterator[None]:
    try:
        yield
    except (ModelError, OSError) as error:
        raise UnreadableBaseError(f"{base}: {describe(error)}") from None


class UnreadableBaseError(ModelError):
    """The earlier version is no model."""
