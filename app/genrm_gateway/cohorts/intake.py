"""Rows on their way into cohorts: one that waits for its reward, or a batch that does not."""

import asyncio
import functools
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from prometheus_client import Counter

from genrm_gateway import metrics
from genrm_gateway.cohorts.failures import failure, refusal, superseded
from genrm_gateway.cohorts.waiting import Waiting
from genrm_gateway.errors import GatewayError, InvalidRow, StoreUnavailable
from genrm_gateway.judge.judge import Judge
from genrm_gateway.rollouts.codec import decode_row
from genrm_gateway.rollouts.rollout import Rollout, RowLimits, read_rollout
from genrm_gateway.settings import Settings
from genrm_gateway.store.groups import Groups, Receipt
from genrm_gateway.store.records import Cohort

log = logging.getLogger(__name__)

_TAKEN = ("accepted", "duplicate")


@dataclass(frozen=True, slots=True)
class Admission:
    """What became of one row of a batch. A row that could not be read has no `rollout`."""

    status: str
    error: GatewayError | None = None
    rollout: Rollout | None = None
    group_attempt: int | None = None


class Intake:
    def __init__(self, settings: Settings, store: Groups, waiting: Waiting, judge: Judge) -> None:
        self._store = store
        self._waiting = waiting
        self._judge = judge
        needs_baseline = settings.comparison_mode == "fixed_baseline"
        self._limits = RowLimits(settings.num_rollouts_per_prompt, settings.max_group_size, needs_baseline)

    def _read(self, read_row: Callable[[], dict[str, Any]]) -> Rollout:
        try:
            return read_rollout(read_row(), self._limits)
        except InvalidRow as error:
            _rows(error.code).inc()
            raise

    async def verify(self, read_row: Callable[[], dict[str, Any]]) -> tuple[Cohort, int]:
        """Submit a row and wait. Returns its cohort, completed or judge_failed, and its slot.

        The row is read whenever it must be submitted, so that nothing parsed from it is held during the wait.
        """
        cohort, again = None, False
        while cohort is None:  # None: Redis has lost the slot
            rollout = self._read(read_row)
            slot = rollout.rollout_index, rollout.fingerprint
            with self._waiting.watch(rollout.group_id) as watch:
                receipt = await self._submit(rollout, count=not again)
                if again and receipt.outcome == "stale_attempt":
                    raise superseded(rollout.group_id, rollout.group_attempt)
                if receipt.cohort and receipt.outcome not in (*_TAKEN, "failed"):
                    raise refusal(receipt.outcome, rollout, receipt.cohort)
                del rollout
                cohort = receipt.cohort or await watch.until_finished(receipt.group_attempt, receipt.at, slot)
            again = True
        if cohort.state != "completed" and cohort.failure_kind != "judge_failed":
            raise failure(cohort)
        return cohort, slot[0]

    async def admit(self, rows: Sequence[bytes]) -> list[Admission]:
        """Submit rows in order, in one round trip, without waiting for their cohorts."""
        admissions = await asyncio.gather(*map(self._admit, rows), return_exceptions=True)
        for admission in admissions:
            if isinstance(admission, BaseException):
                raise admission
        return [admission for admission in admissions if isinstance(admission, Admission)]

    async def _admit(self, data: bytes) -> Admission:
        try:
            rollout = self._read(lambda: decode_row(data))
        except InvalidRow as error:
            return Admission("rejected", error)
        receipt = await self._submit(rollout, count=True)
        if receipt.cohort and receipt.outcome not in _TAKEN:
            return Admission(
                "rejected", refusal(receipt.outcome, rollout, receipt.cohort), rollout, receipt.group_attempt
            )
        return Admission(receipt.outcome, None, rollout, receipt.group_attempt)

    async def _submit(self, rollout: Rollout, *, count: bool) -> Receipt:
        try:
            receipt = await self._store.submit(rollout, self._judge.model)
        except StoreUnavailable as error:
            _rows(error.code).inc(count)
            raise
        outcome = receipt.cohort.failure_kind if receipt.cohort and receipt.outcome == "failed" else receipt.outcome
        _rows(outcome).inc(count)
        if log.isEnabledFor(logging.DEBUG):
            identity = {"group_id": rollout.group_id, "group_attempt": receipt.group_attempt}
            log.debug("Row %d: %s.", rollout.rollout_index, outcome, extra=identity | {"event": "row"})
        return receipt


@functools.cache
def _rows(outcome: str) -> Counter:
    return metrics.ROWS.labels(outcome)
