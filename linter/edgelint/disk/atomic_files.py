"""Replaces a file so that, whatever happens, it is either wholly old or wholly new."""

import os
import stat
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import IO

from edgelint.disk.paths import open_regular
from edgelint.errors import EdgelintError, ModelError, describe

TEMPORARY_SUFFIX = ".edgelint-tmp"
_STREAMS = ("/dev/std", "/dev/fd/", "/proc/")  # links to what the shell has opened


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
        self._remove_leftovers()
        with _renamed_to(self.path, self._before_renaming, mode=0o600) as out:
            yield out

    def _before_renaming(self, temporary: str) -> None:
        self._copy_ownership(temporary)
        if _identity(os.stat(self.path)) != _identity(self._status):
            raise ModelError("the file changed while it was being written; run edgelint again")
        if sys.platform == "win32":
            self.file.close()  # Windows cannot replace an open file

    def _remove_leftovers(self) -> None:
        """Deletes the temporary files of killed runs. With the lock held, none is in use."""
        folder, prefix = os.path.split(_temporary_prefix(self.path))
        with suppress(OSError):
            for name in os.listdir(folder) if self._is_locked else ():
                if name.startswith(prefix) and name.endswith(TEMPORARY_SUFFIX):
                    os.unlink(os.path.join(folder, name))

    def _copy_ownership(self, temporary: str) -> None:
        if sys.platform != "win32":
            with suppress(OSError):
                os.chown(temporary, self._status.st_uid, self._status.st_gid)
        os.chmod(temporary, stat.S_IMODE(self._status.st_mode))


def write_text(path: str, compose: Callable[[], str]) -> None:
    """Writes what `compose` returns. It runs under the lock, so it may read the current file."""
    try:
        if os.path.isfile(path) and not os.path.abspath(path).startswith(_STREAMS):
            with closing(Original(path)) as original:
                text = compose()
                with original.replacement() as out:
                    out.write(text.encode())
        elif os.path.exists(path):  # a pipe or a device, such as /dev/stdout, has nothing to lose
            with open(path, "wb") as stream:
                stream.write(compose().encode())
        else:
            text = compose()
            with written_whole(path) as out:
                out.write(text.encode())
    except (OSError, ModelError) as error:
        raise EdgelintError(f"{path}: {describe(error)}") from None


@contextmanager
def written_whole(path: str) -> Iterator[IO[bytes]]:
    """Yields a file that appears at `path`, or replaces the one there, if the block succeeds."""
    if os.path.exists(path):
        with closing(Original(path)) as original, original.replacement() as out:
            yield out
        return
    real = os.path.realpath(path)
    os.makedirs(os.path.dirname(real), exist_ok=True)
    with _renamed_to(real, lambda temporary: None, mode=0o666) as out:
        yield out


def _temporary_prefix(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{zlib.crc32(os.fsencode(name)):08x}-")


@contextmanager
def _renamed_to(path: str, last_step: Callable[[str], None], mode: int) -> Iterator[IO[bytes]]:
    temporary = _temporary_prefix(path) + os.urandom(6).hex() + TEMPORARY_SUFFIX
    try:
        with open(temporary, "x+b", opener=lambda name, flags: os.open(name, flags, mode)) as out:
            yield out
            out.flush()
            os.fsync(out.fileno())
        last_step(temporary)
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise
    _sync_folder(os.path.dirname(path))


@contextmanager
def syncing(file: IO[bytes]) -> Iterator[None]:
    """Flushes a large file to disk in the background while the block does other work."""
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
