"""The rows that one call has in one cohort, seen through to their scores."""

import asyncio
from collections.abc import Sequence

from genrm_gateway.client.results import CohortStatus, Score
from genrm_gateway.client.routes import Routes, RowResult
from genrm_gateway.client.tasks import all_of
from genrm_gateway.client.wire import WireRow, to_wire
from genrm_gateway.errors import GatewayError, InvalidRow

_FAILURE_KINDS = ("collection_timeout", "judge_failed", "cancelled")
_MAX_LOSSES_IN_A_ROW = 8


class Stake:
    """One caller's share of a cohort. It keeps the rows that were accepted, to send again any that the gateway loses.

    `submit` or `record` them, `settle`, and then ask for the `score` of each.
    """

    def __init__(self, routes: Routes, group_id: str, attempt: int) -> None:
        self._routes = routes
        self._group_id = group_id
        self._attempt = attempt
        self._rows: list[WireRow] = []
        self._completed: CohortStatus | None = None
        self.failure: GatewayError | None = None  # its code is the kind

    @property
    def has_rows(self) -> bool:
        return bool(self._rows)

    async def submit(self, rows: Sequence[WireRow]) -> None:
        if self.failure is None:  # more rows would bring a deleted group back
            for row, result in zip(rows, await self._routes.submit(rows), strict=True):
                self.record(row, result)

    def record(self, row: WireRow, result: RowResult) -> None:
        if result.status == "rejected":
            self._fail_or_raise(result)
        else:
            self._rows.append(row)

    async def settle(self) -> None:
        """Wait until the cohort has failed, or has completed with every one of these rows in its slot."""
        losses = 0
        while not self._is_settled():
            rows = list(self._rows)  # one that is added during the poll may be newer than its reply
            status = await self._poll()
            if self.failure:
                return
            if lost := _lost(rows, status) if status else rows:
                losses += 1
                await self._restore(lost, losses)
            else:
                losses = 0
                self._completed = status if status and status.state == "completed" else None

    def score(self, row: WireRow) -> Score:
        if self.failure:
            return Score(None, None, self.failure.code)
        status = self._completed
        assert status and status.rewards and status.scores
        if (reward := status.rewards[row.rollout_index]) is None:
            return Score(None, None, "judge_failed")
        return Score(reward, status.scores[row.rollout_index])

    def _is_settled(self) -> bool:
        return self.failure is not None or (self._completed is not None and not _lost(self._rows, self._completed))

    async def _poll(self) -> CohortStatus | None:
        """None if the cohort is gone. A `cancelled` reply says that someone deleted it, so it must stay gone."""
        try:
            status = await self._routes.poll(self._group_id, self._attempt)
        except GatewayError as error:
            if error.code == "cancelled":
                self.failure = error
            elif error.code != "not_found":
                raise
            return None
        if status.failure:
            self.failure = GatewayError(status.failure.reason, status.failure.kind)
        elif status.state == "superseded":
            self.failure = self._superseded()
        return status

    async def _restore(self, rows: Sequence[WireRow], losses: int) -> None:
        if losses > _MAX_LOSSES_IN_A_ROW:
            raise GatewayError(
                f"The rows of group {self._group_id!r} vanished {losses} times in a row. Check that all gateways "
                "behind this URL share one Redis and namespace, and that Redis evicts no keys.",
                "store_unavailable",
            )
        await asyncio.sleep(0.05 * (losses - 1))
        for result in await self._routes.submit(rows):
            if result.status == "rejected":
                self._fail_or_raise(result)

    def _fail_or_raise(self, result: RowResult) -> None:
        error = GatewayError(result.detail or "The row was refused.", result.code)
        if error.code == "stale_attempt" and self._rows:  # it was the newest attempt when its first rows came
            error = self._superseded()
        elif error.code not in _FAILURE_KINDS:
            raise error
        self.failure = self.failure or error

    def _superseded(self) -> GatewayError:
        return GatewayError(f"A newer attempt of group {self._group_id!r} has replaced this one.", "superseded")


async def score_rows(routes: Routes, rows: Sequence[object]) -> list[Score]:
    """Every row is in before any cohort is waited for, so two processes with halves of the same groups never block."""
    wired = [await _wired(row, number) for number, row in enumerate(rows)]
    if not wired:
        return []
    stakes = {key: Stake(routes, *key) for key in dict.fromkeys(map(_cohort_of, wired))}
    for row, result in zip(wired, await routes.submit(wired), strict=True):
        stakes[_cohort_of(row)].record(row, result)
    await all_of(stake.settle() for stake in stakes.values())
    return [stakes[_cohort_of(row)].score(row) for row in wired]


async def _wired(row: object, number: int) -> WireRow:
    if number % 256 == 255:
        await asyncio.sleep(0)  # the trainer's other tasks share this loop
    try:
        return to_wire(row)
    except InvalidRow as error:
        raise InvalidRow(f"Row {number}: {error}") from None


def _cohort_of(row: WireRow) -> tuple[str, int]:
    return row.group_id, row.group_attempt


def _lost(rows: Sequence[WireRow], status: CohortStatus) -> list[WireRow]:
    """Those whose slot is empty or holds another answer. The gateway refuses the second kind when they come again."""
    held = dict(enumerate(status.fingerprints))
    return [row for row in rows if held.get(row.rollout_index) != row.fingerprint]
