"""Requests over a bounded number of connections, repeated through passing trouble."""

import asyncio
import contextlib
import functools
import logging
import random
import ssl
import time
from collections.abc import AsyncIterator
from typing import TypeVar

import httpx
import msgspec

from genrm_gateway.client.endpoint import Endpoint
from genrm_gateway.errors import GatewayError

log = logging.getLogger(__name__)

T = TypeVar("T")

CLOSED = "The client was closed during this call. Await its calls inside `async with`."

_SHORTEST_SILENCE_S, _LONGEST_SILENCE_S = 2, 30
_CODES_OF_PROXIES = {401: "unauthorized", 404: "not_found", 413: "body_too_large"}
_jitter = random.SystemRandom()  # the shared generator is the trainer's, which has seeded it


class _Refusal(msgspec.Struct):
    detail: str
    code: str


class _Trouble(GatewayError):
    """It may pass. Every request of the client is safe to repeat."""


class Lane:
    """Up to `width` requests at once; the others wait their turn in order.

    Each connection has an httpx client of its own, because the cost of a call in httpx's pool grows with the square
    of the pool's size.
    """

    def __init__(self, endpoint: Endpoint, width: int) -> None:
        self._endpoint = endpoint
        self._turns = asyncio.Semaphore(width)
        self._idle: list[httpx.AsyncClient] = []
        self._closed = False

    async def ask(self, method: str, path: str, shape: type[T], body: bytes | None = None, wait_s: float = 0) -> T:
        """The reply, or a GatewayError: the gateway's refusal, or trouble that outlasted `outage_timeout_s`."""
        patience, give_up_at, pause = self._endpoint.outage_timeout_s, None, 0.05
        while True:
            try:
                return self._read(await self._send(method, path, body, wait_s), shape)
            except _Trouble as trouble:
                give_up_at = give_up_at or time.monotonic() + patience
                if (left := give_up_at - time.monotonic()) <= 0:
                    raise self._given_up(trouble) from None
                log.debug("Trying the gateway at %s again: %s", self._endpoint.shown, trouble)
            await asyncio.sleep(min(left, pause * _jitter.uniform(0.5, 1)))
            pause = min(2 * pause, 2)

    async def aclose(self) -> None:
        self._closed = True
        while self._idle:
            await self._idle.pop().aclose()

    async def _send(self, method: str, path: str, body: bytes | None, wait_s: float) -> httpx.Response:
        silence = min(max(self._endpoint.outage_timeout_s, _SHORTEST_SILENCE_S), _LONGEST_SILENCE_S)
        timeout = httpx.Timeout(silence, read=silence + wait_s)
        query = {"wait": f"{wait_s:.3f}"} if wait_s else None
        async with self._connection() as http:
            try:
                return await http.request(method, path, params=query, content=body, timeout=timeout)
            except httpx.RequestError as error:
                raise _Trouble(f"{type(error).__name__}: {error}".rstrip(": "), "unreachable") from None

    @contextlib.asynccontextmanager
    async def _connection(self) -> AsyncIterator[httpx.AsyncClient]:
        async with self._turns:
            if self._closed:
                raise RuntimeError(CLOSED)
            http = self._idle.pop() if self._idle else self._connect()
            try:
                yield http
            finally:
                self._idle.append(http)
                if self._closed:
                    await self.aclose()

    def _connect(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(base_url=self._endpoint.url, headers=self._endpoint.headers, verify=_tls_context())

    def _read(self, reply: httpx.Response, shape: type[T]) -> T:
        status = reply.status_code
        try:
            if reply.is_success:
                return msgspec.json.decode(reply.content, type=shape)
            refusal = msgspec.json.decode(reply.content, type=_Refusal)
        except (msgspec.DecodeError, UnicodeError):
            if reply.is_server_error or status in (408, 429):
                raise _Trouble(f"HTTP {status}", "unreachable") from None
            detail = f"The reply from {self._endpoint.shown} (HTTP {status}) is not a gateway's. Check the URL."
            raise GatewayError(detail, _CODES_OF_PROXIES.get(status, "unreachable")) from None
        if refusal.code != "cancelled" and status in (408, 429, 502, 503, 504):
            raise _Trouble(refusal.detail, refusal.code)
        raise GatewayError(refusal.detail, refusal.code)

    def _given_up(self, trouble: _Trouble) -> GatewayError:
        return GatewayError(
            f"Gave up on the gateway at {self._endpoint.shown} after {self._endpoint.outage_timeout_s:g} s "
            f"({trouble}). Check that it runs there, or raise the client's outage_timeout_s.",
            trouble.code,
        )


@functools.cache
def _tls_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()  # it reads every root certificate, so all connections share one
