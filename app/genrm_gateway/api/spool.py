"""Where waiting rows and unread replies are held: in memory up to a budget, and in files past it.

No row is ever refused. If the disk has no room either, it stays in memory.
The files have no names. The kernel removes one when its last row has gone, or when the process dies in any way.
"""

import asyncio
import logging
import math
import os
import tempfile
import time
import weakref
from pathlib import Path
from typing import NamedTuple

from genrm_gateway import metrics
from genrm_gateway.store.embedded import store_size

log = logging.getLogger(__name__)

_FILE_BYTES = 64 * 2**20  # many rows to a file: a file each would use up the descriptors that the sockets need
_KEPT_FREE_BYTES = 2**30
_READ_BACK_AT_ONCE = 32
_LOG_EVERY_S = 60

_IN_MEMORY = metrics.WAITING_BYTES.labels("memory")
_IN_FILES = metrics.WAITING_BYTES.labels("file")


class _File:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            self.descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.descriptor)
        self.size = 0


class _Extent(NamedTuple):
    file: _File
    offset: int
    size: int


class Spool:
    """One worker's share of `waiting_memory_mb`, and its files in `folder`. `free` is negative past the budget."""

    def __init__(self, folder: Path, budget: float) -> None:
        self.free = budget
        self._folder = folder
        self._current: weakref.ref[_File] | None = None
        self._turns = asyncio.Semaphore(_READ_BACK_AT_ONCE)
        self._store_size = 0
        self._store_measured_at = self._logged_at = -math.inf

    def count(self, size: int) -> None:
        """Count bytes that are now held in memory, or with a negative size, that no longer are."""
        self.free -= size
        _IN_MEMORY.inc(size)

    async def turn_to_read(self) -> None:
        """A whole step's rows may wake at once. Reading them all back in one turn would stall the event loop."""
        async with self._turns:
            await asyncio.sleep(0)

    def write(self, chunks: list[bytes], size: int) -> _Extent | None:
        """Where the bytes now lie, or None if the disk has no room. This only copies them to the page cache."""
        try:
            file = self._current() if self._current else None
            if file is None or file.size >= _FILE_BYTES:
                file = _File(self._folder)
                self._current = weakref.ref(file)
            if size > self._room_on_disk(file):
                raise OSError("the rest of its disk is kept free for the store")
            if os.pwrite(file.descriptor, b"".join(chunks), file.size) < size:
                raise OSError("the disk is full")
        except OSError as error:
            self._log_failure(error)
            return None
        file.size += size
        return _Extent(file, file.size - size, size)

    def _room_on_disk(self, file: _File) -> int:
        """Other workers and gateways fill the same disk, so the disk itself is asked before every write.

        The embedded store's log grows to twice its size, and is then rewritten beside itself.
        """
        if time.monotonic() - self._store_measured_at > 1:
            self._store_size, self._store_measured_at = store_size(self._folder), time.monotonic()
        disk = os.fstatvfs(file.descriptor)
        kept_free = min(_KEPT_FREE_BYTES, disk.f_blocks * disk.f_frsize // 2) + 2 * self._store_size
        return disk.f_bavail * disk.f_frsize - kept_free

    def _log_failure(self, error: OSError) -> None:
        if time.monotonic() - self._logged_at > _LOG_EVERY_S:
            self._logged_at = time.monotonic()
            log.error("Waiting rows stay in memory past waiting_memory_mb: cannot write to data_dir (%s).", error)


class HeldBytes:
    """A request's body or a reply, which counts towards the budget until it is released."""

    __slots__ = ("_chunks", "_extents", "in_files", "in_memory", "spool")

    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        self._extents: list[_Extent] = []  # the start, in files
        self._chunks: list[bytes] = []  # the rest
        self.in_files = self.in_memory = 0

    def __len__(self) -> int:
        return self.in_files + self.in_memory

    def add(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self.in_memory += len(chunk)
        self.spool.count(len(chunk))
        if (self.in_files or self.spool.free < 0) and (extent := self.spool.write(self._chunks, self.in_memory)):
            self._extents.append(extent)
            self.in_files += extent.size
            _IN_FILES.inc(extent.size)
            self._release_memory()

    def read(self) -> bytes:
        return self.read_range(0, len(self)) if self.in_files else self._joined()

    def read_range(self, start: int, end: int) -> bytes:
        parts = []
        for file, offset, size in self._extents:
            if start < size and end > 0:
                parts.append(os.pread(file.descriptor, min(end, size) - max(start, 0), offset + max(start, 0)))
            start, end = start - size, end - size
        if end > 0:
            parts.append(self._joined()[max(start, 0) : end])
        return b"".join(parts)

    def release(self) -> None:
        if self.in_files:
            _IN_FILES.dec(self.in_files)
            self._extents, self.in_files = [], 0
        if self.in_memory:
            self._release_memory()

    def _joined(self) -> bytes:
        self._chunks = [b"".join(self._chunks)]
        return self._chunks[0]

    def _release_memory(self) -> None:
        self.spool.count(-self.in_memory)
        self._chunks, self.in_memory = [], 0
