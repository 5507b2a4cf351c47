"""Parses the stack traces in node metadata, which are untrusted text."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from edgelint_passes.ir import Node

_FRAME = re.compile(r'\s*File "(.*)", line (\d{1,9}), in (.*)')
_TORCH_ITSELF = re.compile(r"(^|/)(torch/(nn|fx|ao|export|autograd|utils|_|functional)|<)")
_CODE = re.compile(r"""(?:[^#'"]|"[^"]*"|'[^']*'|['"])*""")
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")
_MAX_LINE, _MAX_LINES = 1000, 1000


class Frame(NamedTuple):
    path: str  # on the author's machine, with forward slashes
    line: int
    function: str
    text: str

    @property
    def is_library(self) -> bool:
        return any(f"{folder}/" in self.path for folder in _LIBRARY_FOLDERS)

    @property
    def is_torch(self) -> bool:
        return bool(_TORCH_ITSELF.search(self.path))

    @property
    def parts(self) -> list[str]:
        """The end of the path: what could be found again inside a repository."""
        parts = [part for part in self.path.split("/") if part not in ("", ".")]
        roots = (*_LIBRARY_FOLDERS, "..")
        stops = (index for index, part in enumerate(parts) if part in roots or _is_drive(part))
        return parts[max(stops, default=-1) + 1 :][-32:]

    @property
    def package(self) -> str:
        """The installed package that it belongs to, if any."""
        name = "".join(self.parts[:1]).removesuffix(".py")
        return name[:80] if self.is_library and name.isidentifier() else ""

    @property
    def short_path(self) -> str:
        """Names the file without giving away a folder of the author's."""
        return "/".join(self.parts[-4:] if self.is_library else self.parts[-1:])


def _is_drive(part: str) -> bool:
    """Whether this is a Windows drive. Joining a path with `C:x` would leave the repository."""
    return part.endswith(":") or bool(os.path.splitdrive(part)[0])


def trace_of(node: Node) -> str:
    trace = node.meta.get("stack_trace")
    return trace if isinstance(trace, str) else ""


def paths_in(traces: Iterable[str]) -> set[str]:
    """The files of the frames outside torch. Far quicker than parsing each trace."""
    lines = {line[:_MAX_LINE] for line in set("\n".join(traces).split("\n"))}
    frames = (match[1].replace("\\", "/") for match in map(_FRAME.match, lines) if match)
    return {path for path in set(frames) if not _TORCH_ITSELF.search(path)}


def frames_in(trace: str) -> list[Frame]:
    """Parses a stack trace into frames, innermost first."""
    lines = [line[:_MAX_LINE] for line in trace.split("\n")[-_MAX_LINES:]]
    frames = []
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if match := _FRAME.match(line):
            text = "" if _FRAME.match(following) else following.strip()
            frames.append(Frame(match[1].replace("\\", "/"), int(match[2]), match[3].strip(), text))
    return frames[::-1]


def code_of(line: str) -> str:
    """A line without its comment and spacing, which may change without changing the model."""
    match = _CODE.match(line[:_MAX_LINE]) if "#" in line else None
    return "".join((match[0] if match else line[:_MAX_LINE]).split())
