"""Commands out and replies back on one socket, for as long as bytes keep moving.

redis-py opens the socket, with TLS, login and Sentinel. Its own reading and writing are not used: their timeouts cover
a whole reply, which a large one on a slow link can never meet, and they cost a tenth of a small row's CPU.
"""

import asyncio
from typing import Any

import hiredis
from redis import exceptions
from redis.asyncio import ConnectionPool

_PIECE_BYTES = 2**18
_KERNEL_BYTES = 2**22
_SLOWEST_BYTES_A_SECOND = 10**5  # one process's share of a slow link


class Socket:
    def __init__(self, pool: ConnectionPool) -> None:
        self._pool = pool
        self._connection: Any = None
        self._parser = _new_parser()

    async def exchange(self, commands: list[bytes]) -> list[Any]:
        """Each packed command's reply, or its ResponseError."""
        if self._connection is not None and (not self._connection.is_connected or self._connection._reader.at_eof()):
            await self.close()  # the server has closed it while it was idle
        if self._connection is None:
            self._connection = await self._pool.get_connection()  # type: ignore[no-untyped-call]
        try:
            async with asyncio.timeout(self._connection.socket_timeout) as silence:
                await self._write(b"".join(commands), silence)
                return await self._read(len(commands), silence)
        except BaseException:  # the replies that are still to come must never be taken for those of later commands
            await self.close()
            raise

    async def close(self) -> None:
        if (connection := self._connection) is not None:
            self._connection, self._parser = None, _new_parser()
            await connection.disconnect(nowait=True)
            await self._pool.release(connection)

    async def _write(self, data: bytes, silence: asyncio.Timeout) -> None:
        writer = self._connection._writer
        for start in range(0, len(data), _PIECE_BYTES):
            if start:
                self._note_progress(silence)
            if writer.is_closing():
                raise exceptions.ConnectionError("Connection closed by server")
            writer.write(data[start : start + _PIECE_BYTES])
            await writer.drain()
        if len(data) > _PIECE_BYTES:  # the kernel may still hold much of it, and shows us no progress on that
            self._note_progress(silence, min(len(data), _KERNEL_BYTES) / _SLOWEST_BYTES_A_SECOND)

    async def _read(self, count: int, silence: asyncio.Timeout) -> list[Any]:
        reader, replies = self._connection._reader, []
        while data := await reader.read(_PIECE_BYTES):
            self._parser.feed(data)
            while (reply := self._parser.gets()) is not False:
                replies.append(reply)
            if len(replies) == count:
                return replies
            self._note_progress(silence)
        raise exceptions.ConnectionError("Connection closed by server")

    def _note_progress(self, silence: asyncio.Timeout, extra_s: float = 0) -> None:
        if not silence.expired():
            silence.reschedule(asyncio.get_running_loop().time() + self._connection.socket_timeout + extra_s)


def _new_parser() -> hiredis.Reader:
    return hiredis.Reader(exceptions.InvalidResponse, exceptions.ResponseError, "utf-8", "replace")
