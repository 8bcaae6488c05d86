"""The input file. A line is read again whenever it is needed, so that no token array stays in memory."""

import codecs
import contextlib
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from genrm_gateway.errors import CannotStart


class Place(NamedTuple):
    line: int
    offset: int
    length: int
    checksum: int


class Source:
    def __init__(self, file: IO[bytes], origin: os.stat_result) -> None:
        self.origin = origin  # of what the user named, even if `file` is a copy
        self._file = file

    def lines(self) -> Iterator[tuple[Place, bytes]]:
        """Those that are not blank. They are cut as bytes: as text, a U+2028 in an answer would end its line."""
        offset = 0
        for number, line in enumerate((line for chunk in self._file for line in chunk.splitlines(keepends=True)), 1):
            if text := _trimmed(line):
                yield Place(number, offset, len(line), zlib.crc32(line)), text
            offset += len(line)

    def read(self, place: Place) -> bytes:
        line = os.pread(self._file.fileno(), place.length, place.offset)
        if zlib.crc32(line) != place.checksum:
            raise CannotStart(f"The input changed at line {place.line} while it was being scored. Run this again.")
        return _trimmed(line)


def _trimmed(line: bytes) -> bytes:
    return line.removeprefix(codecs.BOM_UTF8).strip()  # files joined with `cat` have a BOM on later lines too


@contextlib.contextmanager
def open_source(name: str) -> Iterator[Source]:
    with contextlib.ExitStack() as stack:
        try:
            file: IO[bytes] = stack.enter_context(open(0 if name == "-" else name, "rb", closefd=name != "-"))
            origin = os.fstat(file.fileno())
            if not file.seekable() or file.tell():
                copy = stack.enter_context(tempfile.TemporaryFile(prefix="genrm-score-"))
                shutil.copyfileobj(file, copy)
                copy.seek(0)
                file = copy
        except OSError as error:
            raise CannotStart(f"Cannot read {name}: {error.strerror}.") from None
        yield Source(file, origin)
