"""The one road to Redis: script calls go out in order, many to a round trip, and are repeated through an outage.

Every script is idempotent, so a call whose reply was lost is simply sent again.
"""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from redis import exceptions

from genrm_gateway.errors import StoreUnavailable
from genrm_gateway.store.connection import Argument, Connection
from genrm_gateway.store.scripts import FORMAT, SCRIPTS

log = logging.getLogger(__name__)

Reply = list[Any]

RETRY_PAUSE_S = 0.2
_MAX_BATCH = 256
_PASSING = ("BUSY", "MISCONF", "NOREPLICAS", "MASTERDOWN", "READONLY")


@dataclass(slots=True)
class _Call:
    command: tuple[Argument, ...]
    gives_up_at: float
    reply: asyncio.Future[Reply]


class Link:
    def __init__(
        self, connection: Connection, prefix: str, *, with_texts: bool, on_finished: Callable[[Reply], None]
    ) -> None:
        self.connection = connection
        self.prefix = prefix
        self.trouble: str | None = None
        self.recovered_at = -math.inf
        self._head = (1, f"{prefix}format", "1" if with_texts else "")
        self._on_finished = on_finished
        self._calls: deque[_Call] = deque()
        self._has_calls = asyncio.Event()
        self._scripts_loaded = False
        self._refused_as_full_at = -math.inf

    @property
    def is_full(self) -> bool:
        return time.monotonic() - self._refused_as_full_at < 10 * RETRY_PAUSE_S

    def call(self, script: str, *arguments: Argument, patience_s: float) -> asyncio.Future[Reply]:
        """Queue a script now. The future holds its outcome and values, or StoreUnavailable after `patience_s`."""
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        command = ("EVALSHA", SCRIPTS[script].sha, *self._head, *arguments)
        self._queue(_Call(command, time.monotonic() + patience_s, reply))
        return reply

    async def run(self) -> None:
        while True:
            await self._has_calls.wait()
            batch = [self._calls.popleft() for _ in range(min(len(self._calls), _MAX_BATCH))]
            if not self._calls:
                self._has_calls.clear()
            try:
                results = await self._send(batch)
            except Exception as error:  # of any kind: a batch that was dropped would leave its callers waiting
                results = [error] * len(batch)
            unanswered = [(c, result) for c, result in zip(batch, results, strict=True) if not self._settle(c, result)]
            if unanswered:
                await self._back_off([call for call, _ in unanswered], unanswered[0][1])
            elif self.trouble is not None:
                self.trouble, self.recovered_at = None, time.monotonic()
                log.info("The store at %s answers again.", self.connection.address, extra={"event": "store_up"})

    def _queue(self, call: _Call) -> None:
        self._calls.append(call)
        self._has_calls.set()

    async def _send(self, batch: list[_Call]) -> list[Any]:
        if not self._scripts_loaded:
            for result in await self.connection.exchange([("SCRIPT", "LOAD", s.source) for s in SCRIPTS.values()]):
                if isinstance(result, Exception):
                    raise result
            self._scripts_loaded = True
        return await self.connection.exchange([call.command for call in batch])

    def _settle(self, call: _Call, result: Any) -> bool:
        """False if the store as a whole is in trouble, and the call must be sent again."""
        if not isinstance(result, Exception):
            for cohort in result.pop(1):
                asyncio.get_running_loop().call_soon(self._on_finished, cohort)
            if not call.reply.done():
                call.reply.set_result(result)
        elif _is_out_of_memory(result):
            self._wait_for_room(call)
        elif will_pass(result):
            return False
        else:
            _fail(call, describe_trouble(self.connection, result))
        return True

    def _wait_for_room(self, call: _Call) -> None:
        """A full Redis refuses only new rows. They step aside, so that the calls that free memory go on."""
        trouble = f"The store at {self.connection.address} is full. Raise its maxmemory, or lower cohort_result_ttl_s."
        if not self.is_full:
            log.error(trouble, extra={"event": "store_full"})
        self._refused_as_full_at = time.monotonic()
        if _keeps_waiting(call, trouble):
            asyncio.get_running_loop().call_later(5 * RETRY_PAUSE_S, self._queue, call)

    async def _back_off(self, unanswered: list[_Call], error: Exception) -> None:
        self._calls.extendleft(reversed(unanswered))
        had_scripts, self._scripts_loaded = self._scripts_loaded, False
        if not (had_scripts and isinstance(error, exceptions.NoScriptError)):
            trouble = describe_trouble(self.connection, error)
            if self.trouble is None:
                log.error(trouble, extra={"event": "store_down"})
            self.trouble = trouble
            self._calls = deque(call for call in self._calls if _keeps_waiting(call, trouble))
            await self.connection.redis.connection_pool.disconnect(inuse_connections=False)  # ask Sentinel again
            await asyncio.sleep(RETRY_PAUSE_S)
        if self._calls:
            self._has_calls.set()
        else:
            self._has_calls.clear()


def describe_trouble(connection: Connection, error: Exception) -> str:
    if str(error).startswith("FORMAT "):
        return (
            f"This namespace at {connection.address} holds stored format {str(error).split()[1]}, and this release "
            f"reads format {FORMAT}. Run the release that wrote it, or choose another namespace."
        )
    # Sentinel's error prints its clients, and so their options.
    cause = str(error).partition(" : <")[0].rstrip(".") or type(error).__name__
    return f"The store at {connection.address} cannot be used: {cause}. Check that it runs, and check redis_url."


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, exceptions.OutOfMemoryError) or "OOM command not allowed" in str(error)


def will_pass(error: Exception) -> bool:
    passing = (exceptions.NoScriptError, exceptions.ReadOnlyError, exceptions.MasterDownError)
    refused = isinstance(error, exceptions.ResponseError) and not isinstance(error, passing)
    return not refused or any(word in str(error) for word in _PASSING)


def _keeps_waiting(call: _Call, trouble: str) -> bool:
    if time.monotonic() >= call.gives_up_at:
        _fail(call, trouble)
    return not call.reply.done()


def _fail(call: _Call, trouble: str) -> None:
    if not call.reply.done():
        call.reply.set_exception(StoreUnavailable(trouble))
