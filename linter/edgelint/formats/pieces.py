"""A file that is to be written, as new bytes and byte ranges of other files."""

from collections.abc import Iterable
from contextlib import nullcontext
from typing import IO, NamedTuple

from edgelint.disk.paths import read_in_chunks
from edgelint.errors import ModelError


class ByteRange(NamedTuple):
    start: int
    size: int
    file: str | None = None  # None for the file that is being fixed


Piece = bytes | ByteRange


def size_of(pieces: Iterable[Piece]) -> int:
    return sum(piece.size if isinstance(piece, ByteRange) else len(piece) for piece in pieces)


def write_pieces(pieces: Iterable[Piece], original: IO[bytes], out: IO[bytes]) -> None:
    for piece in pieces:
        if not isinstance(piece, ByteRange):
            out.write(piece)
            continue
        with open(piece.file, "rb") if piece.file else nullcontext(original) as source:
            source.seek(piece.start)
            if sum(map(out.write, read_in_chunks(source, piece.size))) != piece.size:
                raise ModelError("the file changed while it was being written; run edgelint again")
