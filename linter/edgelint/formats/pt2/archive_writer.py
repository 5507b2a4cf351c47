"""Copies a zip with some members replaced. The rest keep their bytes and their alignment."""

import copy
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import IO

from edgelint.errors import ModelError
from edgelint.formats import limits
from edgelint.formats.pt2.archive import Archive, check_inflation, reading_zip

_CHUNK = 2**20
_EXTRA_HEADER = struct.Struct("<HH")
_ZIP64, _PADDING = 0x0001, 0x4246  # ids of extra fields; the second is PyTorch's
_SIZES_FOLLOW_DATA = 0x08
_TORCH_ALIGNMENT, _PAGE = 64, 4096

Content = bytes | Path  # a file is streamed


def rewrite(source: Archive, replacements: Mapping[str, Content | None], out: IO[bytes]) -> None:
    """Writes `source` to `out` with `replacements`, in which None drops a member."""
    members = source.members
    offsets = {name: source.data_offset(info) for name, info in members.items()}
    _check_no_overlap(source, offsets)
    check_inflation("the archive", list(members.values()), limits.WEIGHT_INFLATION_APPLIES_FROM)
    is_page_aligned = all(offset % _PAGE == 0 for offset in offsets.values())
    alignment = _PAGE if is_page_aligned else _TORCH_ALIGNMENT
    # zipfile cannot copy a member without inflating it, so it only writes the directory.
    with zipfile.ZipFile(out, "w") as directory:
        directory.comment = source.comment
        for name in {**members, **replacements}:
            info = copy.copy(members[name]) if name in members else _new_member(name)
            if name not in replacements:
                chunks = _verified_chunks(source, info, offsets[name])
            elif isinstance(content := replacements[name], Path):
                chunks = _stream(info, content)
            elif content is None:
                continue
            else:
                chunks = iter([_encode(info, content)])
            _write_header(info, alignment if offsets.get(name, 0) % alignment == 0 else 1, out)
            out.writelines(chunks)
            directory.filelist.append(info)
            directory.start_dir = out.tell()


def _check_no_overlap(source: Archive, offsets: Mapping[str, int]) -> None:
    end = 0
    for info in sorted(source.members.values(), key=lambda info: info.header_offset):
        if info.header_offset < end:
            raise ModelError(f"{info.filename} overlaps another member")
        end = offsets[info.filename] + info.compress_size


def _new_member(name: str) -> zipfile.ZipInfo:
    info = zipfile.ZipInfo(name)
    info.create_system = 0  # not the platform's, so that every platform writes the same bytes
    return info


def _encode(info: zipfile.ZipInfo, data: bytes) -> bytes:
    info.CRC, info.file_size = zlib.crc32(data), len(data)
    if info.compress_type == zipfile.ZIP_DEFLATED:
        deflater = zlib.compressobj(wbits=-zlib.MAX_WBITS)
        data = deflater.compress(data) + deflater.flush()
    info.compress_size = len(data)
    return data


def _stream(info: zipfile.ZipInfo, path: Path) -> Iterator[bytes]:
    def chunks() -> Iterator[bytes]:
        with open(path, "rb") as file:
            yield from iter(partial(file.read, _CHUNK), b"")

    info.compress_type, info.CRC = zipfile.ZIP_STORED, 0
    info.file_size = info.compress_size = path.stat().st_size
    for chunk in chunks():
        info.CRC = zlib.crc32(chunk, info.CRC)
    return chunks()


def _verified_chunks(source: Archive, info: zipfile.ZipInfo, offset: int) -> Iterator[bytes]:
    is_deflated = info.compress_type == zipfile.ZIP_DEFLATED
    inflater, checksum, size = zlib.decompressobj(-zlib.MAX_WBITS), 0, 0
    source.file.seek(offset)
    for start in range(0, info.compress_size, _CHUNK):
        chunk = pending = source.file.read(min(_CHUNK, info.compress_size - start))
        while size <= info.file_size:
            with reading_zip(info.filename):
                plain = inflater.decompress(pending, _CHUNK) if is_deflated else pending
            checksum, size = zlib.crc32(plain, checksum), size + len(plain)
            pending = inflater.unconsumed_tail
            if not is_deflated or not plain:
                break
        yield chunk
    if (checksum, size) != (info.CRC, info.file_size):
        raise ModelError(f"{info.filename} fails its checksum, so the file is corrupt")


def _write_header(info: zipfile.ZipInfo, alignment: int, out: IO[bytes]) -> None:
    info.header_offset = out.tell()
    info.flag_bits &= ~_SIZES_FOLLOW_DATA
    info.extra = extra = _without_layout_fields(info.extra)
    if gap := -(info.header_offset + len(info.FileHeader())) % alignment:
        padding = (gap - _EXTRA_HEADER.size) % alignment
        info.extra += _EXTRA_HEADER.pack(_PADDING, padding) + b"Z" * padding
    out.write(info.FileHeader())
    info.extra = extra


def _without_layout_fields(extra: bytes) -> bytes:
    kept, start = b"", 0
    while start + _EXTRA_HEADER.size <= len(extra):
        kind, length = _EXTRA_HEADER.unpack_from(extra, start)
        end = start + _EXTRA_HEADER.size + length
        kept += b"" if kind in (_ZIP64, _PADDING) else extra[start:end]
        start = end
    return kept
