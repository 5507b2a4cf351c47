"""The files of a Git revision, through symbolic links, submodules and Git LFS."""

import hashlib
import os
import posixpath
import re
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from edgelint.disk import paths
from edgelint.errors import EdgelintError, ModelError
from edgelint.project.git import Git

_LFS_OBJECT = re.compile(r"version https://git-lfs\..*?\noid sha256:([0-9a-f]{64})", re.DOTALL)
_MAX_POINTER, _MAX_LINKS = 1024, 16
_LINK, _SUBMODULE = "120000", "160000"


class Blob(NamedTuple):
    """A file in a Git commit. It names its repository, so that another process can read it."""

    root: str
    commit: str
    inside: str
    id: str

    def write(self, destination: Path) -> None:
        git = Git(self.root)
        with open(destination, "wb") as out:
            git("cat-file", "blob", self.id, out=out)
        if name := self._lfs_name():
            storage = git.answer("config", "--get", "lfs.storage") or "lfs"
            common = git("rev-parse", "--git-common-dir").strip()
            held = Path(self.root, common, storage, "objects", name[:2], name[2:4], name)
            if not held.exists():
                advice = f"run `git lfs fetch origin {self.commit}`"
                raise ModelError(f"its earlier version is in Git LFS, and not fetched; {advice}")
            shutil.copyfile(held, destination)

    def has_the_bytes_of(self, path: str) -> bool:
        name, size = self._lfs_name(), os.path.getsize(path)
        if not name and size != self._size():
            return False
        digest = hashlib.new("sha1" if len(name or self.id) == 40 else "sha256")
        digest.update(b"" if name else f"blob {size}\0".encode())
        with paths.open_regular(path) as file:
            for chunk in paths.read_in_chunks(file, size):
                digest.update(chunk)
        return digest.hexdigest() == (name or self.id)

    def _size(self) -> int:
        return int(Git(self.root)("cat-file", "-s", self.id))

    def _lfs_name(self) -> str | None:
        is_small = self._size() <= _MAX_POINTER
        pointer = _LFS_OBJECT.match(Git(self.root)("cat-file", "blob", self.id) if is_small else "")
        return pointer[1] if pointer else None


def extract(model: Blob, name: str, data: list[Blob], folder: Path) -> str:
    """Writes a model and its .ptd files into the folder, and returns the model's path."""
    for blob in data:
        blob.write(folder / posixpath.basename(blob.inside))
    model.write(folder / name)
    return str(folder / name)


class Revision:
    """One commit's files. Paths are relative to the repository, with forward slashes."""

    def __init__(self, name: str, root: str, where_it_forked: bool = False) -> None:
        self.name, self.root, self._git = name, root, Git(root)
        self._submodules: dict[str, Revision] = {}
        try:
            commit = self._git.commit(name)
            if commit is None:
                raise EdgelintError(self._why_it_is_missing())
        except EdgelintError as error:
            raise EdgelintError(f"{name}: {error}") from None
        fork = self._git.merge_base(commit) if where_it_forked else commit
        self.commit, self.has_a_fork = fork or commit, bool(fork)

    def inside(self, path: str) -> str:
        """The path relative to the repository. A symlink is kept: its target may have changed."""
        folder, name = os.path.split(os.path.abspath(path))
        real = os.path.join(os.path.realpath(folder), name)
        found = paths.relative(os.path.abspath(path), self.root)
        return found or paths.relative(real, os.path.realpath(self.root)) or ""

    def blob(self, inside: str, links: int = 0) -> Blob | None:
        parts = inside.split("/")
        for count in range(1, len(parts) + 1):
            head, rest = "/".join(parts[:count]), parts[count:]
            mode, id = self._tree.get(head, ("", ""))
            if mode == _SUBMODULE:
                return self._submodule(head).blob("/".join(rest), links)
            if mode == _LINK and links < _MAX_LINKS:
                target = posixpath.normpath(posixpath.join(self._link_target(head), *rest))
                return self.blob(target, links + 1)
            if mode and not rest and mode != _LINK:
                return Blob(self.root, self.commit, head, id)
        return None

    def is_the_same_link(self, path: str) -> bool:
        """Whether the path is an unchanged symlink to a file outside the repository."""
        mode, id = self._tree.get(self.inside(path), ("", ""))
        is_outside = paths.relative(os.path.realpath(path), os.path.realpath(self.root)) is None
        are_links = mode == _LINK and os.path.islink(path) and is_outside
        return are_links and self._git("cat-file", "blob", id) == os.readlink(path)

    def is_still(self, blob: Blob, path: str) -> bool:
        """Whether the file equals the blob. It is read only if Git cannot vouch for it."""
        own = self._holder_of(blob)
        place = os.path.join(blob.root, blob.inside)
        is_in_its_place = os.path.realpath(path) == os.path.realpath(place)
        return (is_in_its_place and blob.inside in own._untouched) or blob.has_the_bytes_of(path)

    def files_in(self, folder: str, suffixes: tuple[str, ...]) -> list[Blob]:
        names = self._named(suffixes, folder)
        blobs = (self.blob(name) for name in names if posixpath.dirname(name) == folder)
        return list(filter(None, blobs))

    def models(self) -> Iterator[str]:
        """Yields the models' paths, including those in submodules whose commit is available."""
        return self._named(paths.MODEL_SUFFIXES)

    def is_ignored(self, path: str) -> bool:
        return self._git.answer("check-ignore", "--quiet", "--", self.inside(path)) is not None

    def _named(self, suffixes: tuple[str, ...], folder: str | None = None) -> Iterator[str]:
        for name, (mode, _) in self._tree.items():
            is_wanted = folder is None or f"{folder}/".startswith(f"{name}/")
            if mode == _SUBMODULE and is_wanted and self._is_available(name):
                yield from (f"{name}/{path}" for path in self._submodule(name)._named(suffixes))
            elif name.lower().endswith(suffixes) and paths.is_model_name(posixpath.basename(name)):
                yield name

    def _link_target(self, link: str) -> str:
        target = self._git("cat-file", "blob", self._tree[link][1])
        return posixpath.join(posixpath.dirname(link), target)

    def _holder_of(self, blob: Blob) -> "Revision":
        pending = [self]
        for revision in pending:
            pending += revision._submodules.values()
        return next(revision for revision in pending if revision.root == blob.root)

    @property
    def submodule_commits(self) -> dict[str, str]:
        """The commit of each checked-out submodule, by its folder."""
        commits = {name: id for name, (mode, id) in self._tree.items() if mode == _SUBMODULE}
        folders = ((os.path.join(self.root, name), id) for name, id in commits.items())
        return {folder: id for folder, id in folders if paths.git_root(folder) == folder}

    def _is_available(self, inside: str) -> bool:
        folder = os.path.join(self.root, inside)
        return paths.git_root(folder) == folder and bool(Git(folder).commit(self._tree[inside][1]))

    def _submodule(self, inside: str) -> "Revision":
        if inside not in self._submodules:
            folder, commit = os.path.join(self.root, inside), self._tree[inside][1]
            if not self._is_available(inside):
                advice = f"run `git -C {paths.for_display(folder)} fetch origin {commit}`"
                cause = f"the submodule {inside} lacks its commit at {self.name}"
                raise EdgelintError(f"{cause}; {advice}")
            self._submodules[inside] = Revision(commit, folder)
        return self._submodules[inside]

    @cached_property
    def _tree(self) -> dict[str, tuple[str, str]]:
        """The mode and the object of each file."""
        lines = self._git("ls-tree", "-rz", self.commit).split("\0")
        listed = (line.partition("\t") for line in lines)
        return {name: (facts.split()[0], facts.split()[2]) for facts, _, name in listed if name}

    @cached_property
    def _untouched(self) -> set[str]:
        options = ("--name-only", "-z", "--no-renames", "--ignore-submodules", "--no-relative")
        changed = self._git("diff", *options, self.commit, "--").split("\0")
        # Another letter marks assume-unchanged or skip-worktree.
        watched = (line[2:] for line in self._git("ls-files", "-vz").split("\0") if line[:1] == "H")
        return set(watched).difference(changed)

    def _why_it_is_missing(self) -> str:
        if not self._git.is_shallow:
            return "the repository has no such revision"
        branch = self.name.removeprefix("origin/")
        wanted = f"{branch}:refs/remotes/{self.name}" if branch != self.name else self.name
        wanted += "" if ":" in wanted or re.fullmatch(r"[0-9a-f]{40,64}", wanted) else f":{wanted}"
        is_relative = re.search(r"[~^@]|^[0-9a-f]{4,39}$", self.name)
        command = "git fetch --unshallow" if is_relative else f"git fetch --depth=1 origin {wanted}"
        return f"this clone is shallow, and lacks that revision; run `{command}`"


def root_for(name: str, root: str | None, folder: str) -> str:
    if root is None:
        raise EdgelintError(f"{name}: {paths.for_display(folder)} is in no Git repository")
    return root
