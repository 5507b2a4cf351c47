"""Remembers plain checks, so that an unchanged model is not read again.

The cache is in the user's own folder, and never in a repository. An entry also names the model's
inode and change time, which no checkout can bring along.
"""

import os
import sys
import time
import zlib
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

import edgelint_passes
from edgelint.disk import paths
from edgelint.findings.check import Project
from edgelint.project.discovery import Job
from edgelint.results import Outcome
from edgelint_passes.targets.target import Target

FOLDER_VARIABLE = "EDGELINT_CACHE_DIR"
_KEPT_SECONDS = 30 * 24 * 3600
# A file that changed within one tick of its clock could change again unnoticed.
_FINE_TICK, _COARSE_TICK = 2 * 10**7, 2 * 10**9


class Cache:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._folder = os.environ.get(FOLDER_VARIABLE) or os.path.join(_user_caches(), "edgelint")
        self._keys: dict[str, bytes] = {}

    def get(self, job: Job) -> Outcome | None:
        """The cached outcome, if any. Call it before the check: it notes the key for `put`."""
        settings = job.settings
        runs_more = settings.fix or settings.diff or settings.runs_it or settings.as_edge
        runs_more |= settings.profile_from is not None
        if runs_more or settings.since or settings.wants_page or job.python or job.problem:
            return None
        with suppress(OSError, ValueError, msgspec.DecodeError):
            key = self._keys[job.path] = self._key(job)
            with open(self._entry(job), "rb") as file:
                checksum, data = file.read(4), file.read()
            if checksum == _checksum(data) and data.startswith(key):
                outcome = msgspec.msgpack.decode(data[len(key) :], type=Outcome)
                repository = self._project.repository(job.path)
                if all(repository.stamp_of(path) == n for path, n in outcome.sources.items()):
                    return outcome
        return None

    def put(self, job: Job, outcome: Outcome) -> None:
        """Stores an outcome. If concurrent runs corrupt the entry, its checksum makes it a miss."""
        if job.path in self._keys and not outcome.problems:
            with suppress(OSError, ValueError, OverflowError):
                data = self._keys[job.path] + msgspec.msgpack.encode(outcome)
                entry = os.path.join(self._tidy_folder, os.path.basename(self._entry(job)))
                with open(entry, "wb") as file:
                    file.write(_checksum(data) + data)

    def _entry(self, job: Job) -> str:
        name = os.fsencode(f"{os.path.abspath(job.path)}\0{job.settings.options.target.name}")
        return os.path.join(self._folder, f"{zlib.crc32(name):08x}{zlib.adler32(name):08x}.check")

    def _key(self, job: Job) -> bytes:
        # Any model may use a .ptd, since a file's name does not tell its format.
        data = paths.files_beside(job.path, (paths.DATA_SUFFIX,))
        inputs = filter(None, (job.path, *data, job.settings.baseline))
        files = [(path, _identity(path)) for path in inputs]
        facts = (self._code, os.getcwd(), paths.repository_of(job.path), files, job.settings)
        return msgspec.msgpack.encode(facts, enc_hook=_plain, order="deterministic")

    @cached_property
    def _code(self) -> int:
        """A checksum of the sizes and times of edgelint's files, so that any edit shows."""
        pending = [os.path.dirname(os.path.dirname(__file__)), *edgelint_passes.__path__]
        stamps = [sys.version]
        for folder in pending:
            for entry in os.scandir(folder):
                if not entry.is_dir():
                    stamps.append(f"{entry.path} {entry.stat().st_size} {entry.stat().st_mtime_ns}")
                elif entry.name != "__pycache__":
                    pending.append(entry.path)
        return zlib.crc32(os.fsencode("".join(sorted(stamps))))

    @cached_property
    def _tidy_folder(self) -> str:
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        oldest = time.time() - _KEPT_SECONDS
        for entry in os.scandir(self._folder):
            if entry.name.endswith(".check") and entry.stat().st_mtime < oldest:
                os.unlink(entry.path)
        return self._folder


def _user_caches() -> str:
    if sys.platform == "win32":
        return os.environ.get("LOCALAPPDATA") or os.path.expanduser("~")
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(usual)


def _identity(path: str) -> str:
    status = os.stat(path)
    changed = max(status.st_ctime_ns, status.st_mtime_ns)
    if 0 <= time.time_ns() - changed < (_FINE_TICK if changed % 10**9 else _COARSE_TICK):
        raise ValueError("it is too new to be told from its next version")
    times = f"{status.st_mtime_ns} {status.st_ctime_ns}"
    return f"{status.st_dev} {status.st_ino} {status.st_size} {times}"


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")


def _plain(setting: Any) -> str:
    assert isinstance(setting, Target)
    return setting.name
