"""The gateway's routes, as the client uses them."""

import asyncio
import math
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

import msgspec

from genrm_gateway.client.endpoint import Endpoint
from genrm_gateway.client.results import CohortStatus
from genrm_gateway.client.transport import CLOSED, Lane
from genrm_gateway.client.wire import WireRow
from genrm_gateway.errors import GatewayError

_POLL_CONNECTIONS = 32
_OTHER_CONNECTIONS = 8
_POLL_ROUND_S = 5
_SHORTEST_TURN_S = 0.25  # bounds the rate of polls, however many cohorts wait
_BATCH_BYTES = 4 * 2**20
_BATCH_ROWS = 512
_ENVELOPE = b'{"rows":[%b]}'


class RowResult(msgspec.Struct):
    status: str
    code: str | None = None
    detail: str | None = None


class _Results(msgspec.Struct):
    results: list[RowResult]


class _Limits(msgspec.Struct):
    max_body_bytes: int


class _Attempts(msgspec.Struct):
    attempts: list[CohortStatus]


class Routes:
    """Belongs to one event loop. Long polls have their own lane, so that they never hold up the rows they wait for."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._quick = Lane(endpoint, _OTHER_CONNECTIONS)
        self._polls = Lane(endpoint, _POLL_CONNECTIONS)
        self._pollers = 0
        self._limit: asyncio.Task[int] | None = None

    async def submit(self, rows: Sequence[WireRow]) -> list[RowResult]:
        """One result for each row. Batches go one after another, since the order of two attempts matters."""
        results: list[RowResult] = []
        for batch in _batches(rows, await self._batch_limit()):
            results += await self._post(batch)
        return results

    async def read(self, group_id: str, attempt: int) -> CohortStatus:
        return await self._quick.ask("GET", _cohort_path(group_id, attempt), CohortStatus)

    async def poll(self, group_id: str, attempt: int, at_most_s: float = math.inf) -> CohortStatus:
        """The cohort, once it has finished or its turn is over.

        With more cohorts than connections the turns get shorter, so that each is still seen once a round. Otherwise
        slow cohorts would hide a finished one, or one that has lost rows which another process is waiting for.
        """
        self._pollers += 1
        try:
            await asyncio.sleep(0)  # lets those who start together be counted
            turn_s = max(_POLL_ROUND_S * min(1, _POLL_CONNECTIONS / self._pollers), _SHORTEST_TURN_S)
            path = _cohort_path(group_id, attempt)
            return await self._polls.ask("GET", path, CohortStatus, wait_s=min(turn_s, at_most_s))
        finally:
            self._pollers -= 1

    async def cancel(self, group_id: str, attempt: int) -> None:
        await self._quick.ask("POST", f"{_cohort_path(group_id, attempt)}/cancel", CohortStatus)

    async def retry(self, group_id: str, attempt: int) -> None:
        await self._quick.ask("POST", f"{_cohort_path(group_id, attempt)}/retry", CohortStatus)

    async def newest(self, group_id: str) -> CohortStatus:
        return (await self._quick.ask("GET", group_path(group_id), _Attempts)).attempts[-1]

    async def delete(self, group_id: str) -> None:
        await self._quick.ask("DELETE", group_path(group_id), type(None))

    async def stats(self) -> dict[str, Any]:
        return await self._quick.ask("GET", "/v1/stats", dict[str, Any])

    async def aclose(self) -> None:
        if self._limit:
            self._limit.cancel()
            await asyncio.gather(self._limit, return_exceptions=True)
        await self._quick.aclose()
        await self._polls.aclose()

    async def _batch_limit(self) -> int:
        """Hundreds of groups start at once, and share one request."""
        if self._limit is None or (self._limit.done() and (self._limit.cancelled() or self._limit.exception())):
            self._limit = asyncio.create_task(self._ask_limit())
        await asyncio.wait([limit := self._limit])  # unlike a plain await, this cancels it for nobody else
        if limit.cancelled():
            raise RuntimeError(CLOSED)
        return limit.result()

    async def _ask_limit(self) -> int:
        try:
            return min((await self._quick.ask("GET", "/v1/stats", _Limits)).max_body_bytes, _BATCH_BYTES)
        except GatewayError as error:
            if error.code != "not_found":
                raise
            detail = f"There is no gateway at {self._endpoint.shown}. Give its root URL, with no /v1 at the end."
            raise GatewayError(detail, error.code) from None

    async def _post(self, rows: Sequence[WireRow]) -> list[RowResult]:
        body = _ENVELOPE % b",".join(row.body for row in rows)
        try:
            return (await self._quick.ask("POST", "/v1/rollouts", _Results, body)).results
        except GatewayError as error:
            if error.code != "body_too_large" or len(rows) == 1:
                raise
        half = len(rows) // 2  # a proxy on the way has a lower limit than the gateway
        return await self._post(rows[:half]) + await self._post(rows[half:])


def _batches(rows: Sequence[WireRow], limit: int) -> Iterator[list[WireRow]]:
    batch: list[WireRow] = []
    size = len(_ENVELOPE)
    for row in rows:
        if batch and (size + len(row.body) > limit or len(batch) == _BATCH_ROWS):
            yield batch
            batch, size = [], len(_ENVELOPE)
        batch.append(row)
        size += len(row.body) + 1
    if batch:
        yield batch


def group_path(group_id: str) -> str:
    return f"/v1/groups/{_segment(group_id)}"


def _cohort_path(group_id: str, attempt: int) -> str:
    return f"/v1/cohorts/{_segment(group_id)}/{attempt}"


def _segment(group_id: str) -> str:
    # An id of "." or ".." would be read as a step in the path, and one from a command line may not be UTF-8.
    return quote(group_id, safe="", errors="surrogateescape").replace(".", "%2E")
