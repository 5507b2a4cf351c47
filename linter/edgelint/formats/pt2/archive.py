"""Reads an untrusted zip, within limits."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from edgelint.errors import ModelError
from edgelint.formats import limits

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_END_SEARCH_BYTES = 2**16 + 128
_TOO_MANY_MEMBERS = f"the archive has more than {limits.MEMBERS:,} members"
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError)


@contextmanager
def reading_zip(subject: str) -> Iterator[None]:
    try:
        yield
    except (*_ZIP_ERRORS, ValueError, OverflowError) as error:
        raise ModelError(f"{subject} is truncated or corrupt ({error})") from None


class Archive:
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.size = file.seek(0, io.SEEK_END)
        with reading_zip("the archive"):
            self._check_directory_size()
            self._zip = zipfile.ZipFile(file)
        listed = self._zip.infolist()
        self.comment = self._zip.comment
        self.members = {info.filename: info for info in listed}
        if len(listed) > limits.MEMBERS:
            raise ModelError(_TOO_MANY_MEMBERS)
        if len(self.members) != len(listed):
            twice = next(
                info.filename for info in listed if self.members[info.filename] is not info
            )
            raise ModelError(f"the archive has two members named {twice}")

    def read(self, name: str, limit: int = limits.SIDE_MEMBER_BYTES) -> bytes:
        info = self._readable(name)
        if info.file_size > limit:
            raise ModelError(f"{name} is larger than the limit of {limit // limits.MIB} MiB")
        check_inflation(name, [info], limits.INFLATION_APPLIES_FROM)
        with reading_zip(name), self._zip.open(info) as member:
            # With a size, zipfile inflates no more than the member declares.
            return member.read(info.file_size + 1)

    def open(self, name: str) -> IO[bytes]:
        """Opens a member in order to read a part of it, without verifying its checksum."""
        info = self._readable(name)
        if info.compress_type == zipfile.ZIP_STORED:
            return io.BufferedReader(_Window(self.file, self.data_offset(info), info.file_size))
        check_inflation(name, [info], limits.WEIGHT_INFLATION_APPLIES_FROM)
        with reading_zip(name):
            return self._zip.open(info)

    def data_offset(self, info: zipfile.ZipInfo) -> int:
        self._readable(info.filename)
        with reading_zip(info.filename):
            self.file.seek(info.header_offset)
            magic, *lengths = _LOCAL_HEADER.unpack(self.file.read(_LOCAL_HEADER.size))
            offset: int = info.header_offset + _LOCAL_HEADER.size + sum(lengths)
            if magic != b"PK\3\4" or offset + info.compress_size > self.size:
                raise ValueError("its header is not where the directory says")
        return offset

    def _readable(self, name: str) -> zipfile.ZipInfo:
        info = self.members.get(name)
        if info is None:
            raise ModelError(f"the archive has no member {name}")
        if info.flag_bits & 1:
            raise ModelError(f"{name} is encrypted")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ModelError(f"{name} is neither stored nor deflated")
        if not 0 <= info.header_offset <= self.size - info.compress_size:
            raise ModelError(f"{name} is truncated or corrupt (it lies outside the file)")
        return info

    def _check_directory_size(self) -> None:
        """Rejects a huge directory before zipfile spends seconds on it."""
        self.file.seek(max(self.size - _END_SEARCH_BYTES, 0))
        tail = self.file.read()
        end = tail.rfind(b"PK\5\6")
        if end < 0:
            raise ValueError("it has no directory")
        count, size = struct.unpack_from("<HI", tail, end + 10)
        if tail[max(end - 20, 0) :].startswith(b"PK\6\7"):
            zip64_end = max(tail.rfind(b"PK\6\6", 0, end), 0)
            count, size = struct.unpack_from("<QQ", tail, zip64_end + 32)
        if count > limits.MEMBERS or size > limits.DIRECTORY_BYTES:
            raise ModelError(f"{_TOO_MANY_MEMBERS}, or too long a list")


def check_inflation(subject: str, members: list[zipfile.ZipInfo], applies_from: int) -> None:
    inflated, stored = sum(m.file_size for m in members), sum(m.compress_size for m in members)
    if inflated > max(applies_from, stored * limits.INFLATION):
        raise ModelError(f"{subject} would inflate more than {limits.INFLATION} times")


class _Window(io.RawIOBase):
    """A byte range of a file, as a file."""

    def __init__(self, file: IO[bytes], start: int, size: int) -> None:
        self._file, self._start, self._size, self._position = file, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._start + min(self._position, self._size))
        data = self._file.read(max(min(len(buffer), self._size - self._position), 0))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
