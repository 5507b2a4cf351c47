"""Maps the paths in stack traces to files in the repository, and to no others."""

import os
import tokenize
import zlib
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from edgelint.disk import paths
from edgelint.project.source_file import SourceFile
from edgelint.project.traces import Frame, frames_in

_MAX_FILE_BYTES = 4 * 2**20
_MAX_INDEXED_ENTRIES = 50_000


class Origin(NamedTuple):
    """The frame to blame, and where it is in the repository if that is certain."""

    frame: Frame | None = None
    file: SourceFile | None = None
    line: int = 0
    library: str = ""  # the installed package that the frame called, and that made the node


class Repository:
    def __init__(self, root: str | None) -> None:
        self._root = root and os.path.realpath(root)
        self._origins: dict[str, Origin] = {}
        self._stamps: dict[str, int] = {}
        self._files: dict[str, SourceFile | None] = {}
        self._matches: dict[str, list[SourceFile]] = {}

    def origin(self, trace: str) -> Origin:
        if trace not in self._origins:
            self._origins[trace] = self._locate([f for f in frames_in(trace) if not f.is_torch])
        return self._origins[trace]

    def files_for(self, path: str) -> list[SourceFile]:
        """The repository's files that a path in a stack trace may refer to."""
        if path not in self._matches:
            self._matches[path] = self._files_like(Frame(path, 0, "", ""))
        return self._matches[path]

    def stamp_of(self, path: str) -> int:
        """A checksum of the names and text of the files that a stack trace's path refers to."""
        if path not in self._stamps:
            texts = (f"{file.path}\0{file.lines}" for file in self.files_for(path))
            self._stamps[path] = zlib.crc32("\0".join(texts).encode(errors="replace"))
        return self._stamps[path]

    def _locate(self, frames: list[Frame]) -> Origin:
        for frame in frames:
            if files := self.files_for(frame.path):
                confirmed = [(file, line) for file in files if (line := file.find(frame))]
                # If its line has changed, its caller is no more to blame than before.
                origin = Origin(frame, *confirmed[0]) if len(confirmed) == 1 else Origin(frame)
                return origin._replace(library="" if frame is frames[0] else frames[0].package)
        return Origin(frames[0] if frames else None)

    def _files_like(self, frame: Frame) -> list[SourceFile]:
        """The files whose paths end most like the frame's."""
        parts = frame.parts
        if not self._root or not parts or not parts[-1].endswith(".py"):
            return []
        if frame.is_library:  # it is ours only if the whole package path is here
            candidates = [parts, ["src", *parts]]
        else:
            suffixes = (parts[start:] for start in range(len(parts) - 1))
            direct = [tail for tail in suffixes if os.path.isfile(os.path.join(self._root, *tail))]
            candidates = direct[:1] or _nearest(parts, self._index.get(parts[-1], []))
        files = (self._read(os.path.join(self._root, *candidate)) for candidate in candidates)
        return [file for file in files if file]

    def _read(self, path: str) -> SourceFile | None:
        if path not in self._files:
            self._files[path] = None
            with suppress(OSError, ValueError, SyntaxError):
                real = os.path.realpath(path)
                is_inside = self._root and paths.relative(real, self._root)
                if is_inside and os.path.isfile(real) and os.path.getsize(real) <= _MAX_FILE_BYTES:
                    with tokenize.open(real) as file:
                        file.reconfigure(errors="replace")  # type: ignore[attr-defined]
                        self._files[path] = SourceFile(real, file.read())
        return self._files[path]

    @cached_property
    def _index(self) -> dict[str, list[list[str]]]:
        """Python files by name, for a project that is deeper here than it was on export."""
        by_name: dict[str, list[list[str]]] = {}
        folders: list[list[str]] = [[]]
        seen = 0
        for folder in folders:
            with suppress(OSError):
                entries = list(os.scandir(os.path.join(self._root or "", *folder)))
                seen += len(entries)
                if seen > _MAX_INDEXED_ENTRIES:
                    break
                for entry in () if folder and paths.is_environment(entries) else entries:
                    if entry.name.endswith(".py"):
                        by_name.setdefault(entry.name, []).append([*folder, entry.name])
                    elif entry.is_dir(follow_symlinks=False) and _may_hold_sources(entry.name):
                        folders.append([*folder, entry.name])
        return by_name


def _may_hold_sources(folder: str) -> bool:
    return not folder.startswith(".") and folder != "build" and folder not in paths.NEVER_ENTERED


def _nearest(parts: list[str], candidates: list[list[str]]) -> list[list[str]]:
    def shared(candidate: list[str]) -> int:
        pairs = zip(reversed(parts), reversed(candidate), strict=False)
        mismatches = (index for index, (a, b) in enumerate(pairs) if a != b)
        return next(mismatches, min(len(parts), len(candidate)))

    best = max(map(shared, candidates), default=0)
    return [candidate for candidate in candidates if shared(candidate) == best]
