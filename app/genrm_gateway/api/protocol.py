"""What uvicorn's connections do differently here: how much they read at once, and how they end at shutdown."""

import asyncio
from collections.abc import Iterable
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_BYTES_A_TURN = 64 * 2**20


class _ReadingPace:
    """The loop reads every ready socket before it runs a handler.

    When a step's rows come at once, that would hold most of a gigabyte outside waiting_memory_mb, and then parse for
    seconds while leases run out. So past a turn's share, the rest stays in the kernel until the handlers have run.
    """

    def __init__(self) -> None:
        self._spent = 0
        self._paused: list[GatewayProtocol] = []

    def spend(self, size: int, connections: Iterable[Any]) -> None:
        if not self._spent:
            asyncio.get_running_loop().call_soon(self._next_turn)
        self._spent += size
        if self._spent > _BYTES_A_TURN >= self._spent - size:
            self._paused = [connection for connection in connections if connection.expects_data()]
            for connection in self._paused:
                connection.flow.pause_reading()

    def _next_turn(self) -> None:
        for connection in self._paused:
            if not connection.transport.is_closing():
                connection.flow.resume_reading()
        self._spent, self._paused = 0, []


class GatewayProtocol(HttpToolsProtocol):
    _pace = _ReadingPace()
    _request_size = 0

    def expects_data(self) -> bool:
        return not self.flow.read_paused and (not self.cycle or self.cycle.more_body or self.cycle.response_complete)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._request_size += len(data)
        if self.cycle and not self.cycle.more_body:  # its last few bytes bring on the parsing of all
            self._pace.spend(self._request_size, self.connections)
            self._request_size = 0
        else:
            self._pace.spend(len(data), self.connections)

    def shutdown(self) -> None:
        """Gym retries a dropped connection for ever, and aborts its run on any status. It never retries half a body."""
        if self.cycle is not None and not self.cycle.response_started:
            self.cycle.disconnected = True
            self.transport.close()
        else:
            super().shutdown()
