"""A model as it was at a Git revision."""

import os
import re
import shutil
import subprocess
from functools import cached_property
from pathlib import Path
from typing import IO

from edgelint.disk import paths
from edgelint.errors import EdgelintError, ModelError, describe

_LFS_OBJECT = re.compile(rb"version https://git-lfs\..*?\noid sha256:([0-9a-f]{64})", re.DOTALL)
_MAX_POINTER = 1024
_MODELS = [f":(icase)*{suffix}" for suffix in paths.MODEL_SUFFIXES]


class Revision:
    """Paths in it are relative to the repository, with forward slashes."""

    def __init__(self, name: str, folder: str) -> None:
        self.name, self._root = name, paths.git_root(os.path.abspath(folder)) or ""
        if not self._root:
            raise EdgelintError(f"{name}: {paths.for_display(folder)} is in no Git repository")
        found = self._git(
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            f"{name}^{{commit}}",
            check=False,
        )
        self._commit = found.strip()
        if not self._commit:
            raise EdgelintError(f"{name}: {self._why_it_is_missing()}")

    def inside(self, path: str) -> str:
        folder, name = os.path.split(os.path.abspath(path))
        real = os.path.join(os.path.realpath(folder), name)
        return paths.relative(real, os.path.realpath(self._root)) or ""

    def path_of(self, path: str) -> str | None:
        """Where a file of the working tree was. None for one that has been added."""
        inside = self.inside(path)
        if inside in self._blobs:
            return inside
        renamed = (old for status, old, new in self._changes if status == "R" and new == inside)
        return next(renamed, None) or self._moved_without_git(inside)

    def has_changed(self, path: str) -> bool:
        """Also if a .ptd beside it has. Git knows, without the old object of a file in LFS."""
        inside = self.inside(path)
        changed = {name for _, *names in self._changes for name in names}
        data = [self.inside(each) for each in paths.files_beside(path, (paths.DATA_SUFFIX,))]
        related = [inside, *data, *self._data_beside(inside)] if _is_a_program(inside) else [inside]
        is_listed = inside.lower().endswith(paths.MODEL_SUFFIXES) and not os.path.islink(path)
        return not is_listed or any(each in changed or each not in self._blobs for each in related)

    def extract(self, inside: str, folder: Path) -> str:
        """With the .ptd files that it may need."""
        if inside not in self._blobs:
            raise ModelError(f"{self.name} has no {inside}")
        for each in (inside, *(self._data_beside(inside) if _is_a_program(inside) else ())):
            self._write(each, folder / each.rpartition("/")[2])
        return str(folder / inside.rpartition("/")[2])

    def _write(self, inside: str, destination: Path) -> None:
        with open(destination, "wb") as out:
            self._git("cat-file", "blob", self._blobs[inside], out=out)
        is_small = destination.stat().st_size <= _MAX_POINTER
        if pointer := _LFS_OBJECT.match(destination.read_bytes() if is_small else b""):
            name, store = pointer[1].decode(), self._git("rev-parse", "--git-common-dir").strip()
            held = Path(self._root, store, "lfs/objects", name[:2], name[2:4], name)
            if not held.exists():
                advice = f"run `git lfs fetch origin {self._commit}`"
                raise ModelError(f"at {self.name} it is in Git LFS, and not fetched; {advice}")
            shutil.copyfile(held, destination)

    def _data_beside(self, inside: str) -> list[str]:
        folder = inside.rpartition("/")[0]
        data = (each for each in self._blobs if each.lower().endswith(paths.DATA_SUFFIX))
        return [each for each in data if each.rpartition("/")[0] == folder]

    def _moved_without_git(self, inside: str) -> str | None:
        """Git pairs no file that is not staged, nor one whose contents are mostly new."""
        deleted = [old for status, old, _ in self._changes if status == "D"]
        blob = self._git("hash-object", "--", inside).strip() if deleted and inside else ""
        same = [each for each in deleted if self._blobs.get(each) == blob]
        same = same or [
            each for each in deleted if os.path.basename(each) == os.path.basename(inside)
        ]
        return same[0] if len(same) == 1 else None

    @cached_property
    def _blobs(self) -> dict[str, str]:
        listed = (
            line.partition("\t") for line in self._git("ls-tree", "-rz", self._commit).split("\0")
        )
        return {name: facts.split()[2] for facts, _, name in listed if facts.startswith("100")}

    @cached_property
    def _changes(self) -> list[tuple[str, str, str]]:
        """Status, old path and new path."""
        options = ("--name-status", "-z", "--find-renames", "--no-ext-diff", "--no-textconv")
        fields, changes = (
            iter(self._git("diff", *options, self._commit, "--", *_MODELS).split("\0")),
            [],
        )
        for status in filter(None, fields):
            old = next(fields)
            changes.append((status[0], old, next(fields) if status[0] in "RC" else old))
        return changes

    def _why_it_is_missing(self) -> str:
        if self._git("rev-parse", "--is-shallow-repository").strip() != "true":
            return "the repository has no such revision"
        branch = self.name.removeprefix("origin/")
        wanted = f"{branch}:refs/remotes/{self.name}" if branch != self.name else self.name
        wanted += "" if ":" in wanted or re.fullmatch(r"[0-9a-f]{40,64}", wanted) else f":{wanted}"
        is_relative = re.search(r"[~^@]|^[0-9a-f]{4,39}$", self.name)
        command = "git fetch --unshallow" if is_relative else f"git fetch --depth=1 origin {wanted}"
        return f"this clone is shallow, and lacks that revision; run `{command}`"

    def _git(self, *arguments: str, out: IO[bytes] | None = None, check: bool = True) -> str:
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=self._root,
                stdout=out or subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            raise EdgelintError(f"{self.name}: git cannot be run: {describe(error)}") from None
        if done.returncode and check:
            cause = os.fsdecode(done.stderr).strip().partition("\n")[0]
            raise EdgelintError(f"{self.name}: git {arguments[0]} failed: {cause}")
        return os.fsdecode(done.stdout or b"")


def _is_a_program(path: str) -> bool:
    return path.lower().endswith(paths.PROGRAM_SUFFIXES)
