"""Sibling rows that arrive together share one call of `submit.lua`, so their prompt and rules travel once."""

import asyncio
from typing import Any

from genrm_gateway.store.pipeline import Reply
from genrm_gateway.store.scripts import Arguments
from genrm_gateway.store.store import Store

# Redis serves nobody else while a script runs.
_MOST_ROWS = 64
_MOST_BYTES = 2**18


class RowBatch:
    """It is sent in the event loop's next turn, so no row waits for a sibling that has yet to come."""

    def __init__(self, store: Store, wait_s: float, shared: Arguments, key: object) -> None:
        """Rows with an equal `key` must have equal `shared` arguments."""
        self._store = store
        self._wait_s = wait_s
        self._shared = shared
        self._key = key
        self._rows: list[Arguments] = []
        self._bytes = 0
        self._receipts: list[asyncio.Future[list[Any]]] = []
        self._reply: asyncio.Future[Reply] | None = None
        self._loop = asyncio.get_running_loop()
        self._loop.call_soon(self._send)

    def takes(self, key: object) -> bool:
        return self._key == key and len(self._rows) < _MOST_ROWS and self._bytes < _MOST_BYTES

    async def submit(self, row: Arguments, size: int) -> list[Any]:
        """The row's receipt. Raises what `Store.call` raises."""
        self._rows.append(row)
        self._bytes += size
        receipt: asyncio.Future[list[Any]] = self._loop.create_future()
        self._receipts.append(receipt)
        try:
            return await receipt
        except asyncio.CancelledError:
            if self._reply and all(each.cancelled() for each in self._receipts):
                self._reply.cancel()  # so it is not sent again after an outage
            raise

    def _send(self) -> None:
        rows, shared = self._rows, self._shared
        self._key, self._rows, self._shared = None, [], {}
        try:
            self._reply = self._store.call("submit", "rows", self._wait_s, rows, **shared)
        except Exception as error:  # a fault of our own; the rows must hear of it, or they would hang
            self._reply = self._loop.create_future()
            self._reply.set_exception(error)
        self._reply.add_done_callback(self._hand_out)

    def _hand_out(self, reply: asyncio.Future[Reply]) -> None:
        if reply.cancelled():
            return
        error = reply.exception()
        for place, receipt in enumerate(self._receipts):
            if receipt.cancelled():
                continue
            if error:
                receipt.set_exception(error)
            else:
                receipt.set_result(reply.result()[1][place])
