"""The one place that opens a model. A file is told apart by its content, not by its name."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import IO, NamedTuple

from edgelint.disk.paths import open_regular
from edgelint.errors import ModelError
from edgelint.formats.pt2.archive import Archive
from edgelint.formats.pt2.container import HOW_TO_EXPORT, read_archive
from edgelint_passes.ir import Medium, Model

_LFS_POINTER = b"version https://git-lfs."


class ModelFile(NamedTuple):
    model: Model
    archive: Archive | None


@contextmanager
def open_model(source: str | IO[bytes], only_to_check: bool = False) -> Iterator[ModelFile]:
    """Opens a model. Weights are read on demand, so it is usable only inside the block."""
    with open_regular(source) if isinstance(source, str) else nullcontext(source) as file:
        yield _read(file, only_to_check)


def _read(file: IO[bytes], only_to_check: bool) -> ModelFile:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    head = file.read(64)
    archive = None
    if head[4:6] in (b"ET", b"BP") and head[6:8].isdigit():
        from edgelint.formats.pte.program import read_pte

        model = read_pte(file)
    elif head[4:6] == b"FT" and head[6:8].isdigit():
        from edgelint.formats.pte.external import read_ptd

        model = Model([], Medium.RECORD, ".ptd")
        spans = {(entry.start, entry.size) for entry in read_ptd(file).values()}
        model.weight_bytes = sum(size for _, size in spans)
    elif head.startswith(b"PK"):
        archive = Archive(file)
        model = read_archive(archive, only_to_check)
    else:
        raise ModelError(_why_not_a_model(head))
    model.file_bytes = model.file_bytes or size
    return ModelFile(model, archive)


def _why_not_a_model(head: bytes) -> str:
    if not head:
        return "the file is empty"
    if head.removeprefix(b"\xef\xbb\xbf").startswith(_LFS_POINTER):
        return "this is a Git LFS pointer and not the model; run `git lfs pull`"
    if head.startswith(b"\0\5\x16\7"):
        return "this holds macOS's attributes of another file, and no model; it can be deleted"
    if head[0] == 0x80 and head[1:2] in (b"\2", b"\3", b"\4", b"\5"):
        return f"this is a pickle, such as an old torch.save checkpoint; {HOW_TO_EXPORT}"
    return "not a model: it is neither a .pt2 archive, an ETRecord nor a .pte program"
