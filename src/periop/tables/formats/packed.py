"""Gzip and ZIP files, with a limit on how far they may inflate."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from periop.errors import TableError

MOST_INFLATION = 200
"""Real records shrink by up to about 50 times, and one repeated byte by 1,000."""
ALWAYS_ALLOWED_BYTES = 16 * 2**20
_OPENERS: dict[bytes, Callable[[Path], Any]] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}


def unzipped(file: io.BufferedReader, name: object) -> io.BufferedReader:
    """The file itself or, if it is gzipped, its contents."""
    return io.BufferedReader(_Inflating(file, name), 2**20) if file.peek(2)[:2] == b"\x1f\x8b" else file


def unpacked_size(path: Path) -> int:
    """The bytes that a file, such as a workbook, holds once it is out of any ZIP archive."""
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def check_inflation(name: object, packed: int, unpacked: int) -> None:
    if unpacked > max(ALWAYS_ALLOWED_BYTES, MOST_INFLATION * packed):
        raise TableError(
            "table.inflates",
            "{table} unpacks to more than {most} times its size, which real records do not.",
            "If you trust it, unpack it or save it as CSV first.",
            table=str(name),
            most=MOST_INFLATION,
        )


def check_unpacks_safely(path: Path) -> None:
    """For a file that a library will unpack whole, if it is packed by gzip, bzip2 or xz."""
    with path.open("rb") as file:
        opener = _OPENERS.get(file.read(2))
    if opener:
        # The library will report any damage.
        with suppress(OSError, EOFError, zlib.error, lzma.LZMAError), opener(path) as contents:
            while contents.read(2**20):
                check_inflation(path, path.stat().st_size, contents.tell())


class _Inflating(io.RawIOBase):
    def __init__(self, file: io.BufferedReader, name: object) -> None:
        self._packed, self._name = _Metered(file), name
        self._contents = gzip.GzipFile(fileobj=self._packed)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._contents.readinto1(buffer)
        check_inflation(self._name, self._packed.size, self._contents.tell())
        return size


class _Metered(io.RawIOBase):
    """A pipe cannot tell how much has been read from it."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self.size = file, 0

    def readinto(self, buffer: Any) -> int:
        size = self._file.readinto(buffer)
        self.size += size
        return size
