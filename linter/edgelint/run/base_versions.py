"""Finds, for `--since`, each model's earlier version and the settings that it had then."""

import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from edgelint.config.lookup import Configs
from edgelint.config.settings import Settings
from edgelint.disk import paths
from edgelint.disk.scratch import Scratch
from edgelint.errors import EdgelintError, describe
from edgelint.project.discovery import Job
from edgelint.project.git import outermost_root
from edgelint.project.history import Blob, Revision, root_for
from edgelint.project.versions import Earlier
from edgelint.results import Deleted
from edgelint.run.renames import paired

# Fetches a revision into a repository, and returns its name there, or None if it has none.
Fetch = Callable[[str, str | None], str | None]


class Past:
    """What the models of one run are compared with."""

    def __init__(self, configs: Configs, fetch: Fetch | None) -> None:
        self.notices: list[str] = []
        self.deleted: list[Deleted] = []
        self._configs, self._fetch = configs, fetch
        self._root_of, self._at = cache(outermost_root), cache(self._open)
        self._configs_at = cache(self._read_configs)

    def with_earlier_versions(self, jobs: list[Job], named: Sequence[str]) -> list[Job]:
        asked = {job.path: job.settings.since for job in jobs if not (job.python or job.problem)}
        revisions = {path: self._revision(name, path) for path, name in asked.items() if name}
        found: dict[str, Earlier] = {}
        places: dict[Revision, list[str]] = {}
        for place in named or ["."]:
            name = self._configs.settings(os.path.join(place, "model.pt2")).since
            # A folder above the repositories has no history itself.
            is_kept = os.path.isdir(place) and self._root_of(os.path.abspath(place))
            if name and is_kept and (revision := self._revision(name, place)):
                places.setdefault(revision, []).append(place)
        for revision in filter(None, revisions.values()):
            if revision not in places:
                places[revision] = [place for place in named or ["."] if os.path.isdir(place)]
        for revision, folders in places.items():
            own = [job for job in jobs if revisions.get(job.path) is revision]
            found |= self._in(revision, own, folders)
        updated = []
        for job in jobs:
            base = revisions.get(job.path)
            settings = job.settings._replace(since=base.name if base else None)
            updated.append(job._replace(earlier=found.get(job.path), settings=settings))
        return updated

    def _revision(self, name: str, path: str) -> Revision | None:
        folder = os.path.abspath(path if os.path.isdir(path) else os.path.dirname(path))
        root = self._root_of(folder)
        return self._at(name, root if self._fetch else root_for(name, root, folder))

    def _open(self, name: str, root: str | None) -> Revision | None:
        found = self._fetch(name, root) if self._fetch else name
        if not (found and root):
            return None
        revision = Revision(found, root, where_it_forked=True)
        if not (revision.has_a_fork or self._fetch):
            self.notices.append(
                f"this clone does not show where HEAD left {name}, so what {name} has changed "
                "since then counts too; `git fetch --unshallow` fixes that"
            )
        return revision

    def _in(self, revision: Revision, jobs: list[Job], places: list[str]) -> dict[str, Earlier]:
        old_paths = {job.path: revision.inside(job.path) for job in jobs}
        missing = (path for path, inside in old_paths.items() if not revision.blob(inside))
        added = [path for path in missing if not revision.is_the_same_link(path)]
        gone = list(self._gone(revision))
        renamed = paired(added, gone, revision)
        old_paths = {path: inside for path, inside in old_paths.items() if path not in added}
        old_paths |= renamed
        for inside in gone:
            path = os.path.join(revision.root, inside)
            is_within = (paths.relative(path, os.path.abspath(place)) for place in places)
            if inside not in renamed.values() and any(is_within):
                self.deleted.append(Deleted(paths.for_display(path), revision.name))
        found = ((job, old_paths.get(job.path)) for job in jobs)
        return {job.path: self._earlier(job, inside, revision) for job, inside in found if inside}

    def _gone(self, revision: Revision) -> Iterator[str]:
        for inside in revision.models():
            path = os.path.join(revision.root, inside)
            is_data = inside.lower().endswith(paths.DATA_SUFFIX)
            if is_data or os.path.lexists(path):
                continue
            if not self._configs.for_file(path).excludes(path):
                yield inside

    def _earlier(self, job: Job, inside: str, revision: Revision) -> Earlier:
        blob, old_path = revision.blob(inside), os.path.join(revision.root, inside)
        data = []
        if _may_have_data(job.path):
            data = revision.files_in(posixpath.dirname(inside), (paths.DATA_SUFFIX,))
        try:
            is_the_same = blob is None or (
                revision.is_still(blob, job.path) and _has_that_data(job.path, data, revision)
            )
        except (EdgelintError, OSError):
            is_the_same = False  # the check says what is wrong with the file
        is_renamed = inside != revision.inside(job.path)
        settings = self._settings(job, old_path, revision)
        return Earlier(inside, blob, data, is_the_same, is_renamed, settings)

    def _settings(self, job: Job, old_path: str, revision: Revision) -> Settings | None:
        try:
            configs = self._configs_at(revision)
            is_excluded = configs.for_file(old_path).excludes(old_path)
            return None if is_excluded else configs.settings(old_path)
        except EdgelintError as error:  # a change that repairs the configuration must not fail
            notice = f"today's settings are used in place of those at {revision.name}"
            self.notices.append(f"{notice}: {describe(error)}")
            return job.settings

    def _read_configs(self, revision: Revision) -> Configs:
        """Reads the revision's configuration, as data only: nothing that it names is run."""

        def read(path: str) -> bytes | None:
            inside = paths.relative(path, revision.root)
            blob = revision.blob(inside) if inside else None
            if blob is None:  # it may be one that Git does not keep
                is_untracked = os.path.isfile(path) and (not inside or revision.is_ignored(path))
                return Path(path).read_bytes() if is_untracked else None
            with Scratch() as scratch:
                blob.write(scratch / "file")
                return (scratch / "file").read_bytes()

        return self._configs.read_by(read)


def _may_have_data(path: str) -> bool:
    """Whether the model may have a .ptd: any but a zip. Formats go by content, not by name."""
    with suppress(EdgelintError, OSError), paths.open_regular(path) as file:
        return file.read(2) != b"PK"
    return False


def _has_that_data(path: str, data: list[Blob], revision: Revision) -> bool:
    beside = paths.files_beside(path, (paths.DATA_SUFFIX,)) if _may_have_data(path) else []
    old = {posixpath.basename(blob.inside): blob for blob in data}
    if old.keys() != set(map(os.path.basename, beside)):
        return False
    return all(revision.is_still(old[os.path.basename(file)], file) for file in beside)
