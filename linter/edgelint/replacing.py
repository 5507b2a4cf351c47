"""Replaces a file so that, whatever happens, it is either wholly old or wholly new."""

import os
import stat
import sys
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from edgelint.errors import ModelError
from edgelint.formats import open_regular

TEMPORARY_SUFFIX = ".edgelint-tmp"


def _identity(status: os.stat_result) -> tuple[int, ...]:
    changed = 0 if sys.platform == "win32" else status.st_ctime_ns
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, changed


class Original:
    """A file that is open for fixing. Other runs that want to fix it wait for this one."""

    def __init__(self, path: str) -> None:
        self.path = os.path.realpath(path)  # a symlink stays, and its target changes
        while True:
            self.file = open_regular(self.path)
            self._is_locked = _lock(self.file)
            self._status = os.fstat(self.file.fileno())
            if os.path.samestat(self._status, os.stat(self.path)):
                break
            self.file.close()  # the run that held the lock has replaced it

    def close(self) -> None:
        self.file.close()

    @contextmanager
    def replacement(self) -> Iterator[IO[bytes]]:
        """Yields a temporary file, which takes the original's place if the block succeeds."""
        if not os.access(self.path, os.W_OK):
            raise ModelError("the file is read-only")
        folder, name = os.path.split(self.path)
        prefix = f".{zlib.crc32(os.fsencode(name)):08x}-"
        self._remove_leftovers(folder, prefix)
        temporary = os.path.join(folder, prefix + os.urandom(6).hex() + TEMPORARY_SUFFIX)
        try:
            with open(
                temporary, "x+b", opener=lambda path, flags: os.open(path, flags, 0o600)
            ) as out:
                yield out
                out.flush()
                os.fsync(out.fileno())
            self._copy_ownership(temporary)
            if _identity(os.stat(self.path)) != _identity(self._status):
                raise ModelError("the file changed while it was being fixed; run edgelint again")
            if sys.platform == "win32":
                self.file.close()  # Windows cannot replace an open file
            os.replace(temporary, self.path)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise
        _sync_folder(folder)

    def _remove_leftovers(self, folder: str, prefix: str) -> None:
        """Those of a run that was killed. With the lock held, no live run has one for this file."""
        with suppress(OSError):
            for name in os.listdir(folder) if self._is_locked else ():
                if name.startswith(prefix) and name.endswith(TEMPORARY_SUFFIX):
                    os.unlink(os.path.join(folder, name))

    def _copy_ownership(self, temporary: str) -> None:
        if sys.platform != "win32":
            with suppress(OSError):
                os.chown(temporary, self._status.st_uid, self._status.st_gid)
        os.chmod(temporary, stat.S_IMODE(self._status.st_mode))


@contextmanager
def syncing(file: IO[bytes]) -> Iterator[None]:
    """Lets the disk take a large file while the block does other work."""
    failures: list[OSError] = []

    def sync() -> None:
        try:
            os.fsync(file.fileno())
        except OSError as error:  # the system may report it only once
            failures.append(error)

    file.flush()
    thread = threading.Thread(target=sync)
    thread.start()
    try:
        yield
    finally:
        thread.join()
    if failures:
        raise failures[0]


def _lock(file: IO[bytes]) -> bool:
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(file, fcntl.LOCK_EX)
            return True
    return False


def _sync_folder(folder: str) -> None:
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
