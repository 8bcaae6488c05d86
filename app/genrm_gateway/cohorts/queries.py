"""What a client or the person on call asks of stored cohorts: read, wait, retry and cancel."""

import asyncio
import contextlib
import time

from genrm_gateway.cohorts.failures import forgotten
from genrm_gateway.cohorts.waiters import Waiters
from genrm_gateway.errors import NotFound, TextsNotKept, WrongState
from genrm_gateway.store.groups import Groups
from genrm_gateway.store.records import Cohort, CohortRecord


class CohortQueries:
    def __init__(self, groups: Groups, waiters: Waiters) -> None:
        self._groups = groups
        self._waiters = waiters

    async def cohort(self, group_id: str, attempt: int, wait_s: float) -> CohortRecord:
        ends_at = time.monotonic() + wait_s
        with self._waiters.watch() as watch:
            watch.follow(group_id)
            reading = await self._groups.read(group_id, attempt, with_judgments=True, wait_s=wait_s)
            record = _known(reading.record, group_id, attempt)
            if record.cohort.finished:
                return record
            # Even without a wait: a client that polls would take each good reply for progress, and poll for ever.
            self._waiters.check_store()
            if not wait_s:
                return record
            finished = None
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(ends_at - time.monotonic()):
                    finished = await watch.until_finished(attempt, max(reading.at, record.cohort.created))
        reading = await self._groups.read(group_id, attempt, with_judgments=True, wait_s=ends_at - time.monotonic())
        if finished and (reading.record is None or reading.record.cohort.created != finished.created):
            if finished.failure_kind == "cancelled":
                raise forgotten(group_id)
            return CohortRecord(
                finished, [], []
            )  # it was deleted as it finished, and a 404 would invite its rows again
        return _known(reading.record, group_id, attempt)

    async def texts(self, group_id: str, attempt: int) -> tuple[Cohort, dict[str, str]]:
        reading = await self._groups.read(group_id, attempt, with_judgments=False)
        cohort = _known(reading.record, group_id, attempt).cohort
        if texts := await self._groups.read_kept_texts(cohort):
            return cohort, texts
        if not cohort.finished:
            raise TextsNotKept("This cohort has not finished. keep_texts_mb keeps the texts of finished cohorts.")
        raise TextsNotKept("This cohort's texts are not kept. Set or raise keep_texts_mb, which keeps the newest.")

    async def cancel(self, group_id: str, attempt: int) -> CohortRecord:
        done, record = await self._groups.change("cancel", group_id, attempt)
        record = _known(record, group_id, attempt)
        if not done:
            raise WrongState(f"This cohort is already {record.cohort.state}. To forget it, delete its group.")
        return record

    async def retry(self, group_id: str, attempt: int) -> CohortRecord:
        done, record = await self._groups.change("retry", group_id, attempt)
        record = _known(record, group_id, attempt)
        if not done:
            kind = record.cohort.failure_kind or record.cohort.state
            found = "has been replaced" if kind == "judge_failed" else f"is {kind}"
            raise WrongState(f"Only a group's newest attempt can be retried, if it is judge_failed. This one {found}.")
        return record


def _known(record: CohortRecord | None, group_id: str, attempt: int) -> CohortRecord:
    if record is None:
        raise NotFound(
            f"There is no attempt {attempt} of group {group_id!r}. "
            "No row has come for it, or it has expired or was deleted."
        )
    return record
