"""What uvicorn's connections do differently here: how they read, reply, flush, notice a lost client and shut down."""

import asyncio
from collections.abc import Iterable
from typing import Any

from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_BYTES_A_TURN = 64 * 2**20
_STALLED_READER_S = 2
_JSON_REPLY = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"


class _ReadingPace:
    """Limits what is read in one turn of the event loop, which reads every ready socket before it runs a handler.

    When a step's rows come at once, that would hold most of a gigabyte outside waiting_memory_mb, and then parse for
    seconds while leases run out. Past the limit, the rest stays in the kernel until the handlers have run.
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
    """One client's connection. Handlers find it in `scope["state"]["connection"]`."""

    _pace = _ReadingPace()
    _request_size = 0
    _waiting_handler: asyncio.Task[Any] | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = self.app_state | {"connection": self}

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.app_state = {}  # it refers to this connection, which would otherwise wait for the garbage collector
        self.cancel_when_lost(self._waiting_handler)

    def is_lost(self) -> bool:
        """A failed write closes the transport a turn before uvicorn hears of it, and would blame the handler."""
        if lost := self.transport.is_closing():
            self.cycle.disconnected = True
        return lost

    def cancel_when_lost(self, handler: asyncio.Task[Any] | None) -> None:
        """Cancel this task if the client goes, until None is given. ASGI's own way costs a second task for each row."""
        self._waiting_handler = handler
        if handler is None:
            return
        if self.is_lost():
            self._waiting_handler = None  # a task must be cancelled only once
            handler.cancel()
        elif not self.pipeline:
            self.flow.resume_reading()  # a large body pauses reading, and only a read finds that the client has gone

    def reply_in_one_write(self, json_body: bytes) -> bool:
        """ASGI's `send` writes the head and the body apart. False, with nothing written, in any but the usual state."""
        if self.pipeline or not self.cycle.keep_alive or self.flow.write_paused:
            return False
        self.cycle.response_started = self.cycle.response_complete = True
        self.transport.write(_JSON_REPLY % (len(json_body), json_body))
        self.on_response_complete()
        return True

    async def flush(self) -> None:
        """Wait until the kernel has all that was written. Until then the transport keeps each written object whole."""
        if self.transport.is_closing() or not self.transport.get_write_buffer_size():
            return
        self.transport.set_write_buffer_limits(high=0)
        await self.flow.drain()
        if not self.transport.is_closing():
            self.transport.set_write_buffer_limits()

    def expects_data(self) -> bool:
        return not self.flow.read_paused and (not self.cycle or self.cycle.more_body or self.cycle.response_complete)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._request_size += len(data)
        if self.cycle and not self.cycle.more_body:  # the body is complete, and all of it is about to be parsed
            self._pace.spend(self._request_size, self.connections)
            self._request_size = 0
        else:
            self._pace.spend(len(data), self.connections)

    def on_body(self, body: bytes) -> None:
        """uvicorn copies each chunk into a buffer and out again. A large chunk that is alone needs neither copy."""
        cycle = self.cycle
        if len(body) > HIGH_WATER_LIMIT and not cycle.body and not cycle.response_complete:
            cycle.body = body  # type: ignore[assignment]  # it is only added to and given to bytes()
            self.flow.pause_reading()
            cycle.message_event.set()
        else:
            if isinstance(cycle.body, bytes):
                cycle.body = bytearray(cycle.body)
            super().on_body(body)

    def shutdown(self) -> None:
        """Drop a request that has no reply yet, and finish a reply that has begun, as long as its client reads.

        Gym sends a row again when its connection drops. An error status or half a reply would end its run.
        """
        if self.cycle is not None and not self.cycle.response_started:
            self.cycle.disconnected = True
            self.transport.close()
        else:
            super().shutdown()
        self._abort_if_stalled(None)

    def _abort_if_stalled(self, unsent_before: int | None) -> None:
        if self not in self.connections:
            return
        unsent = self.transport.get_write_buffer_size() + (self.cycle.expected_content_length if self.cycle else 0)
        if unsent == unsent_before:
            self.transport.abort()
        else:
            self.loop.call_later(_STALLED_READER_S, self._abort_if_stalled, unsent)
