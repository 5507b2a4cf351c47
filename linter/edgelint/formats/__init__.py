"""Bytes to graphs and back. A file is told apart by its content, not by its name."""

import io
import os
import stat
from typing import IO, NamedTuple

from edgelint.errors import ModelError
from edgelint.formats.archive import Archive
from edgelint.formats.pt2 import HOW_TO_EXPORT, read_archive
from edgelint_passes.model import Model

_LFS_POINTER = b"version https://git-lfs."


class ModelFile(NamedTuple):
    model: Model
    archive: Archive | None


def open_regular(path: str) -> IO[bytes]:
    """Opening a pipe or a device could block for ever."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise ModelError("not a regular file")
    return open(path, "rb")


def read_model(file: IO[bytes]) -> ModelFile:
    """The file has to stay open while the model is in use."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    head = file.read(64)
    archive = None
    if head[4:6] == b"ET" and head[6:8].isdigit():
        from edgelint.formats.pte import read_pte

        model = read_pte(file)
    elif head.startswith(b"PK"):
        archive = Archive(file)
        model = read_archive(archive)
    else:
        raise ModelError(_what_it_is(head))
    model.file_bytes = size
    return ModelFile(model, archive)


def _what_it_is(head: bytes) -> str:
    if not head:
        return "the file is empty"
    if head.removeprefix(b"\xef\xbb\xbf").startswith(_LFS_POINTER):
        return "this is a Git LFS pointer and not the model; run `git lfs pull`"
    if head.startswith(b"\0\5\x16\7"):
        return "this holds macOS's attributes of another file, and no model; it can be deleted"
    if head[0] == 0x80 and head[1:2] in (b"\2", b"\3", b"\4", b"\5"):
        return f"this is a pickle, such as an old torch.save checkpoint; {HOW_TO_EXPORT}"
    return "not a model: it is neither a .pt2 archive, an ETRecord nor a .pte program"
