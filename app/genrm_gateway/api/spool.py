"""The bodies of waiting rows: in memory up to a budget, and in files past it, so that no row is ever refused.

The files have no names. The kernel removes one when its last body has gone, or when the process dies in any way.
"""

import asyncio
import logging
import os
import tempfile
import weakref
from pathlib import Path
from typing import Any

from genrm_gateway import metrics
from genrm_gateway.errors import InvalidRow
from genrm_gateway.rollouts.codec import Fields, decode_row, split_around

log = logging.getLogger(__name__)

_FILE_BYTES = 64 * 2**20  # many bodies to a file: a file each would use up the descriptors that the sockets need
_REPLIES_FROM_FILES = 32

_IN_MEMORY = metrics.WAITING_BYTES.labels("memory")
_IN_FILES = metrics.WAITING_BYTES.labels("file")


class _File:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            self.descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.descriptor)
        self.size = 0


class Spool:
    def __init__(self, folder: Path, budget: float) -> None:
        self.free = budget
        self.readers = asyncio.Semaphore(_REPLIES_FROM_FILES)
        self._folder = folder
        self._current: weakref.ref[_File] | None = None
        self._failing = False

    def write(self, data: bytes) -> tuple[_File, int, int] | None:
        """Where the bytes now lie, or None if the disk has no room. This only copies them to the page cache."""
        try:
            file = self._current() if self._current else None
            if file is None or file.size >= _FILE_BYTES:
                file = _File(self._folder)
                self._current = weakref.ref(file)
            if os.pwrite(file.descriptor, data, file.size) < len(data):
                raise OSError("the disk is full")
        except OSError as error:
            if not self._failing:
                log.error("Waiting rows stay in memory past waiting_memory_mb: cannot write to data_dir (%s).", error)
            self._failing = True
            return None
        self._failing = False
        file.size += len(data)
        return file, file.size - len(data), len(data)


class HeldBody:
    """One request's body, from its first chunk to its echo."""

    __slots__ = ("_chunks", "_in_memory", "_names", "_pieces", "_spool")

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._pieces: list[tuple[_File, int, int]] = []  # the body's start, in files
        self._chunks: list[bytes] = []  # the rest
        self._in_memory = 0
        self._names: tuple[str, ...] = ()

    @property
    def spilled(self) -> bool:
        return bool(self._pieces)

    def add(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self._count(len(chunk))
        if (self._pieces or self._spool.free < 0) and (piece := self._spool.write(b"".join(self._chunks))):
            self._pieces.append(piece)
            self._chunks.clear()
            self._count(-piece[2])
            _IN_FILES.inc(piece[2])

    def row(self) -> dict[str, Any]:
        row = decode_row(self._read())
        for name in ("responses_create_params", "response"):
            if not isinstance(row.get(name), dict):
                raise InvalidRow(f"{name} must be a JSON object, as Gym sends it. Plain rows go to POST /v1/rollouts.")
        self._names = tuple(row)
        return row

    def fields(self) -> Fields:
        return split_around(self._read(), "response", self._names)

    def release(self) -> None:
        self._count(-self._in_memory)
        if self._pieces:
            _IN_FILES.dec(sum(size for _, _, size in self._pieces))
        self._pieces, self._chunks = [], []

    def _read(self) -> bytes:
        if self._pieces:
            return b"".join([os.pread(file.descriptor, size, at) for file, at, size in self._pieces] + self._chunks)
        self._chunks = [b"".join(self._chunks)]
        return self._chunks[0]

    def _count(self, size: int) -> None:
        self._in_memory += size
        self._spool.free -= size
        _IN_MEMORY.inc(size)
