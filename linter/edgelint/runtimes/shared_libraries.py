"""Finds the shared libraries that a program or a library names, as its loader would."""

import glob
import os
import re
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from edgelint.disk.paths import open_regular
from edgelint.errors import ModelError
from edgelint.runtimes.binaries import ELF, MACH_O

# These register nothing with ExecuTorch, and a host that is not the device lacks some of them.
_OF_OTHERS = re.compile(
    r"(ld|ld-linux.*|ld-musl.*|lib(c|m|dl|rt|z|util|atomic|pthread|gomp|omp|gcc_s|stdc\+\+|c\+\+\w*"
    r"|log|android|jnigraphics|vulkan|EGL|GLES\w*|OpenCL|fbjni|jsi|reactnative|pthreadpool|cpuinfo"
    r"|torch\w*|c10\w*|python.*|cu(da|blas)\w*|Qnn\w*))\.so[.\d]*$|/(usr/lib|System)/.*"
)
_USUAL_FOLDERS = ("/usr/local/lib", "/lib", "/usr/lib", "/lib64", "/usr/lib64")
_MAX_LIBRARIES = 256


class _Links(NamedTuple):
    needed: list[str]
    folders: list[str]  # to search first, also for what those libraries name
    last_folders: list[str]  # to search after LD_LIBRARY_PATH, for its own alone


def loaded_by(path: str, named: Container[str]) -> tuple[list[str], str | None]:
    """The files of its libraries, and the name of one that is neither found nor among `named`."""
    found, lost = {os.path.realpath(path): list[str]()}, None
    pending = list(found)
    for file in pending:
        links = _links_of(file, os.path.dirname(pending[0]))
        inherited = [*links.folders, *found[file]]
        for name in (name for name in links.needed if not _OF_OTHERS.match(name)):
            places = _places_of(name, file, links, inherited)
            library = next(map(os.path.realpath, filter(os.path.isfile, places)), None)
            if library and library not in found and len(found) < _MAX_LIBRARIES:
                found[library] = inherited
                pending.append(library)
            elif library not in found and os.path.basename(name) not in named:
                lost = lost or name[:200]
    return pending[1:], lost


def _places_of(name: str, by: str, links: _Links, inherited: list[str]) -> Iterator[str]:
    if name.startswith("@rpath/"):
        yield from (folder + name.removeprefix("@rpath") for folder in inherited)
    elif "/" in name:
        yield name
    else:
        variable = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
        first = [] if links.last_folders else inherited
        usual = (*_USUAL_FOLDERS, *glob.glob("/usr/lib/*-linux-*"))
        # On Android, an app's libraries find each other in one folder.
        folders = (*first, *variable, *links.last_folders, *usual, os.path.dirname(by))
        yield from (os.path.join(folder, name) for folder in folders)


def _links_of(path: str, program_folder: str) -> _Links:
    with open_regular(path) as file:
        magic = file.read(len(ELF))
    try:
        links = _of_elf(path) if magic == ELF else _of_mach_o(path) if magic in MACH_O else None
    except (MemoryError, OSError):
        raise
    except Exception as error:  # both parsers raise whatever a damaged file leads to
        raise ModelError(f"{os.path.basename(path)} is truncated or corrupt") from error

    def expanded(text: str) -> str:
        own = re.sub(r"\$ORIGIN|\$\{ORIGIN\}|@loader_path", lambda _: os.path.dirname(path), text)
        return own.replace("@executable_path", program_folder)

    return _Links(*(list(map(expanded, texts)) for texts in links or ([], [], [])))


def _of_elf(path: str) -> _Links:
    from elftools.elf.elffile import ELFFile

    with open(path, "rb") as file:
        segments: Any = ELFFile(file).iter_segments("PT_DYNAMIC")
        tags = [tag for segment in segments for tag in segment.iter_tags()]
    needed, rpaths, runpaths = (
        [getattr(tag, name) for tag in tags if hasattr(tag, name)]
        for name in ("needed", "rpath", "runpath")
    )
    first, last = ([f for text in texts for f in text.split(":")] for texts in (rpaths, runpaths))
    return _Links(needed, [] if last else first, last)


def _of_mach_o(path: str) -> _Links | None:
    from macholib.mach_o import LC_RPATH
    from macholib.MachO import MachO

    with open(path, "rb") as file:
        if b"!<arch>" in file.read(2**15):  # a static library for several processors
            return None
    headers = MachO(path, allow_unknown_load_commands=True).headers
    needed = [name for header in headers for _, _, name in header.walkRelocatables()]
    commands = (command for header in headers for command in header.commands)
    folders = [
        os.fsdecode(data.rstrip(b"\0")) for load, _, data in commands if load.cmd == LC_RPATH
    ]
    return _Links(needed, folders, [])
