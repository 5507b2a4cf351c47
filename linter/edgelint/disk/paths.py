"""Small things that several modules need to know about paths and text files."""

import json
import os
import stat
from collections.abc import Iterable, Iterator
from typing import IO

from edgelint.errors import EdgelintError, ModelError, describe

DATA_SUFFIX, PROGRAM_SUFFIXES = ".ptd", (".pte", ".bpte")
MODEL_SUFFIXES = (".pt2", ".etrecord", *PROGRAM_SUFFIXES, DATA_SUFFIX)
NEVER_ENTERED = frozenset((".git", ".hg", "__pycache__", "node_modules", "site-packages"))


def is_model_name(name: str) -> bool:
    """Whether a file is named like a model. `._NAME` is where macOS keeps a file's attributes."""
    return name.lower().endswith(MODEL_SUFFIXES) and not name.startswith("._")


def files_beside(path: str, suffixes: tuple[str, ...]) -> list[str]:
    folder = os.path.dirname(path)
    names = (name for name in os.listdir(folder or ".") if is_model_name(name))
    return sorted(os.path.join(folder, name) for name in names if name.lower().endswith(suffixes))


def ancestors(folder: str) -> Iterator[str]:
    """Yields an absolute folder, then each one above it."""
    while True:
        yield folder
        if (parent := os.path.dirname(folder)) == folder:
            return
        folder = parent


def relative(path: str, folder: str) -> str | None:
    """The path relative to the folder, with forward slashes, or None if it is not inside."""
    try:
        inside = os.path.relpath(path, folder).replace(os.sep, "/")
    except ValueError:  # on another drive
        return None
    return None if inside == ".." or inside.startswith("../") else inside


def for_display(path: str) -> str:
    try:
        return os.path.relpath(path).replace(os.sep, "/")
    except ValueError:
        return path


def git_root(folder: str) -> str | None:
    for parent in ancestors(folder):
        if os.path.exists(os.path.join(parent, ".git")):
            return parent
    return None


def repository_of(path: str) -> str:
    """The folder in which a model's source is sought, and to which reports for GitHub refer."""
    here, folder = git_root(os.getcwd()), os.path.dirname(os.path.abspath(path))
    if here and relative(folder, here):
        return here
    return git_root(folder) or here or os.getcwd()


def is_environment(listing: Iterable[os.DirEntry[str]]) -> bool:
    return any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in listing)


def open_regular(path: str) -> IO[bytes]:
    """Opens a regular file, and refuses a pipe or a device, which could block for ever."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise ModelError("not a regular file")
    return open(path, "rb")


def read_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return decoded(file.read(), path)
    except OSError as error:
        raise EdgelintError(f"{for_display(path)}: {describe(error)}") from None


def decoded(data: bytes, path: str) -> str:
    """Decodes UTF-8 or, as Windows editors may save it, UTF-16."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise EdgelintError(f"{for_display(path)}: not UTF-8 text; save it as UTF-8") from None


class Globs:
    """Patterns in the style of .gitignore, relative to a folder."""

    def __init__(self, patterns: Iterable[str], folder: str) -> None:
        import pathspec

        self._spec, self._folder = pathspec.GitIgnoreSpec.from_lines(patterns), folder

    def verdict(self, path: str, is_folder: bool = False) -> bool | None:
        """True if a pattern matches, False if a negated one does, and None if none speaks of it."""
        inside = relative(path, self._folder)
        if not inside:
            return None
        return self._spec.check_file(f"{inside}/" if is_folder else inside).include


def read_in_chunks(stream: IO[bytes], count: int) -> Iterator[bytes]:
    while chunk := stream.read(min(2**20, max(count, 0))):
        yield chunk
        count -= len(chunk)
