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
_WARN_AFTER_S, _WARN_EVERY_S = 3, 30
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
        self._quiet_until = 0.0

    async def ask(self, method: str, path: str, shape: type[T], body: bytes | None = None, wait_s: float = 0) -> T:
        """The reply, or a GatewayError: the gateway's refusal, or trouble that outlasted `outage_timeout_s`."""
        failing_since, pause = None, 0.05
        while True:
            try:
                return self._read(await self._send(method, path, body, wait_s), shape)
            except _Trouble as trouble:
                failing_since = failing_since or time.monotonic()
                left = self._put_up_with(trouble, time.monotonic() - failing_since)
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

    def _put_up_with(self, trouble: _Trouble, lasted_s: float) -> float:
        """The seconds of patience that are left. With none, it raises."""
        url, patience = self._endpoint.shown, self._endpoint.outage_timeout_s
        if (left := patience - lasted_s) <= 0:
            raise GatewayError(
                f"Gave up on the gateway at {url} after {patience:g} s ({trouble}). "
                "Check that it runs there, or raise the client's outage_timeout_s.",
                trouble.code,
            ) from None
        if lasted_s >= _WARN_AFTER_S and time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _WARN_EVERY_S  # hundreds of requests meet the same trouble
            log.warning("The gateway at %s is unavailable (%s). Trying for %.0f s more.", url, trouble, left)
        return left


@functools.cache
def _tls_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()  # it reads every root certificate, so all connections share one
