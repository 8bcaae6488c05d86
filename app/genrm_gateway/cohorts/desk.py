"""What a client or the person on call asks of stored cohorts: read, wait, retry and cancel."""

import asyncio
import contextlib
import time

from genrm_gateway.cohorts.failures import forgotten
from genrm_gateway.cohorts.waiting import Waiting
from genrm_gateway.errors import NotFound, WrongState
from genrm_gateway.store.groups import Groups
from genrm_gateway.store.records import Dossier


class Desk:
    def __init__(self, store: Groups, waiting: Waiting) -> None:
        self._store = store
        self._waiting = waiting

    async def cohort(self, group_id: str, attempt: int, wait_s: float) -> Dossier:
        ends_at = time.monotonic() + wait_s
        with self._waiting.watch(group_id) as watch:
            reading = await self._store.read(group_id, attempt, with_comparisons=True, wait_s=wait_s)
            dossier = _known(reading.dossier, group_id, attempt)
            if dossier.cohort.finished or not wait_s:
                return dossier
            finished = None
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(ends_at - time.monotonic()):
                    finished = await watch.until_finished(attempt, max(reading.at, dossier.cohort.created))
        reading = await self._store.read(group_id, attempt, with_comparisons=True, wait_s=ends_at - time.monotonic())
        if finished and (reading.dossier is None or reading.dossier.cohort.created != finished.created):
            if finished.failure_kind == "cancelled":
                raise forgotten(group_id)
            return Dossier(finished, {})  # it was deleted as it finished, and a 404 would invite its rows again
        return _known(reading.dossier, group_id, attempt)

    async def group(self, group_id: str) -> list[Dossier]:
        if attempts := await self._store.read_group(group_id):
            return attempts
        raise NotFound(f"There is no group {group_id!r}. No row has come for it, or it has expired or was deleted.")

    async def cancel(self, group_id: str, attempt: int) -> Dossier:
        done, dossier = await self._store.change("cancel", group_id, attempt)
        dossier = _known(dossier, group_id, attempt)
        if not done:
            raise WrongState(f"This cohort is already {dossier.cohort.state}. To forget it, delete its group.")
        return dossier

    async def retry(self, group_id: str, attempt: int) -> Dossier:
        done, dossier = await self._store.change("retry", group_id, attempt)
        dossier = _known(dossier, group_id, attempt)
        if not done:
            kind = dossier.cohort.failure_kind or dossier.cohort.state
            found = "has been replaced" if kind == "judge_failed" else f"is {kind}"
            raise WrongState(f"Only a group's newest attempt can be retried, if it is judge_failed. This one {found}.")
        return dossier


def _known(dossier: Dossier | None, group_id: str, attempt: int) -> Dossier:
    if dossier is None:
        raise NotFound(
            f"There is no attempt {attempt} of group {group_id!r}. "
            "No row has come for it, or it has expired or was deleted."
        )
    return dossier
