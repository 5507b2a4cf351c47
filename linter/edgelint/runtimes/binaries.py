"""The names of the kernels and backends in a program or a library, in whatever format."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import IO

from edgelint.disk.paths import open_regular
from edgelint.errors import ModelError
from edgelint_passes.lowering.builds import Build, Kind

ELF, ARCHIVE, ZIP = b"\x7fELF", b"!<arch>\n", b"PK\x03\x04"
MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
MAGICS = (ELF, ARCHIVE, *MACH_O)
MAX_INFLATED_BYTES = 2**32
_CHUNK, _LONGEST_NAME = 2**23, 200
_REFUSES_INLINE, _BITCODE = "ET_ENABLE_DEPRECATED_CONSTANT_BUFFER=0", "`\nBC\xc0\xde"
_IN_EVERY_RUNTIME = "executorch_prim::et_view.default"
# Each search starts at a literal, which is many times as fast as one that starts at a class.
_ENDINGS = (re.compile(rb"::[\w.]{1,99}(?=\0)"), re.compile(rb"Backend\w{0,40}(?=\0)"))
_START = re.compile(rb"\w{0,40}")


def names_in(stream: IO[bytes]) -> set[str]:
    """The strings that may be a kernel's or a backend's name, and the markers that are there."""
    names, data = set[str](), b""
    while chunk := stream.read(_CHUNK):
        data = data[-_LONGEST_NAME:] + chunk
        for ending in (found for pattern in _ENDINGS for found in pattern.finditer(data)):
            start = _START.match(data[max(ending.start() - 40, 0) : ending.start()][::-1])
            names.add(((start[0][::-1] if start else b"") + ending[0]).decode())
        names.update(text for text in (_REFUSES_INLINE, _BITCODE) if text.encode("latin-1") in data)
    return names


def names_under(path: str) -> set[str]:
    """The names in a binary, or in all the binaries of a folder or a zip archive."""
    if os.path.isdir(path):
        files = (os.path.join(folder, name) for folder, _, own in os.walk(path) for name in own)
        return _names_in_binaries(map(open_regular, filter(os.path.isfile, files)))
    with open_regular(path) as file:
        if file.read(len(ZIP)) != ZIP:
            return _names_in_binaries([file])
        try:
            return _names_in_binaries(_members_of(zipfile.ZipFile(file)))
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise ModelError(f"the archive cannot be read ({error})") from None


def _members_of(archive: zipfile.ZipFile) -> Iterator[IO[bytes]]:
    # Binaries are named so, or have no extension. An .apk has thousands of other members.
    members = [
        m for m in archive.infolist() if re.search(r"(\.(so|a|dylib)|(^|/)[^./]+)$", m.filename)
    ]
    if sum(member.file_size for member in members) > MAX_INFLATED_BYTES:
        raise ModelError(f"its binaries have more than {MAX_INFLATED_BYTES // 2**30} GiB")
    return map(archive.open, members)


def _names_in_binaries(files: Iterable[IO[bytes]]) -> set[str]:
    names: set[str] = set()
    for file in files:
        with file:
            file.seek(0)
            if file.read(len(ARCHIVE)).startswith(MAGICS):
                names |= names_in(file)
    return names


def build_of(path: str, names: set[str], lost_library: str | None) -> Build:
    if _BITCODE in names:
        raise ModelError(
            "it holds LLVM bitcode, which does not show its names; name the linked app"
        )
    kernels = frozenset(name for name in names if "::" in name)
    has_the_runtime = any(name.endswith(_IN_EVERY_RUNTIME) for name in kernels)
    reads_inline = False if _REFUSES_INLINE in names else has_the_runtime or None
    backends = frozenset(name for name in names - kernels if "Backend" in name)
    return Build(
        path,
        Kind.BINARY,
        backends,
        kernels,
        reads_inline_constants=reads_inline,
        lost_library=lost_library,
    )
