"""This process's share of the judging: claim queued cohorts while there is room, and sweep what is due."""

import asyncio
import contextlib
import logging
import math
import time
from typing import Any

from genrm_gateway.cohorts.evaluation import Evaluation
from genrm_gateway.errors import StoreUnavailable
from genrm_gateway.judge.judge import Judge
from genrm_gateway.scoring.pairings import plan_pairs
from genrm_gateway.settings import Settings
from genrm_gateway.store.leases import Lease, Leases
from genrm_gateway.store.link import Link
from genrm_gateway.store.records import Cohort, Dossier

log = logging.getLogger(__name__)

_SWEEP_PERIOD_S = 0.2
_HAND_BACK_TIMEOUT_S = 3


class Dispatcher:
    def __init__(self, settings: Settings, link: Link, judge: Judge) -> None:
        self._settings = settings
        self._link = link
        self._leases = Leases(link, settings.lease_s)
        self._judge = judge
        size = settings.num_rollouts_per_prompt
        self._calls_a_row = max(1, len(plan_pairs(size, settings)) / size)
        self._evaluations: dict[str, Evaluation] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._work_is_queued = False
        self._stopping = False
        self._wake = asyncio.Event()
        self._claiming = asyncio.Lock()
        self._missed_news: set[str] = set()
        judge.pool.on_room = self._on_room

    def note_work(self) -> None:
        self._work_is_queued = True
        self._wake.set()

    def refresh(self, group_id: str) -> None:
        if evaluation := self._evaluations.get(group_id):
            evaluation.refresh()
        if self._claiming.locked():  # news can overtake the reply to a claim
            self._missed_news.add(group_id)

    def refresh_all(self) -> None:
        for evaluation in self._evaluations.values():
            evaluation.refresh()

    def replies_for(self, cohort: Cohort) -> list[dict[str, Any]]:
        evaluation = self._evaluations.get(cohort.group_id)
        return evaluation.case.transcript or [] if evaluation and evaluation.cohort.created == cohort.created else []

    async def claim_for_ever(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            while self._work_is_queued and not self._stopping and (room := self._judge.room()) > 0:
                self._work_is_queued = False
                with contextlib.suppress(StoreUnavailable):  # the next sweep finds the queue again
                    await self._claim(room)
                await asyncio.sleep(0)  # the new calls take their places, and the room is right again

    async def sweep_for_ever(self) -> None:
        reported = 0
        while True:
            answers = self._judge.answers
            # After an outage every lease has run out through no fault of its holder, so each gets time to renew.
            settled = time.monotonic() - self._link.recovered_at > self._settings.lease_s / 2
            with contextlib.suppress(StoreUnavailable):
                reclaim = settled and self._link.trouble is None
                if await self._leases.sweep(judge_answered=answers > reported, reclaim=reclaim):
                    self.note_work()
                reported = answers
            await asyncio.sleep(_SWEEP_PERIOD_S)

    async def hand_back(self) -> None:
        """Give up every lease, so that other processes need not wait for them to run out."""
        self._stopping = True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_HAND_BACK_TIMEOUT_S), self._claiming:
                for evaluation in self._evaluations.values():
                    evaluation.stop()
                await asyncio.gather(*self._tasks, return_exceptions=True)

    def _on_room(self) -> None:
        if self._work_is_queued:
            self._wake.set()

    async def _claim(self, room: int) -> None:
        async with self._claiming:
            self._missed_news.clear()
            claims, still_queued = await self._leases.claim(math.ceil(room / self._calls_a_row))
            self._work_is_queued |= still_queued > 0
            for lease, dossier in claims:
                self._start(lease, dossier)

    def _start(self, lease: Lease, dossier: Dossier) -> None:
        group_id = lease.group_id
        if replaced := self._evaluations.get(group_id):
            replaced.stop()
        evaluation = Evaluation(self._judge, lease, dossier, keep_replies=self._settings.audit_log is not None)
        self._evaluations[group_id] = evaluation
        if group_id in self._missed_news:
            evaluation.refresh()

        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.remove(task)
            if self._evaluations.get(group_id) is evaluation:
                del self._evaluations[group_id]
            if not task.cancelled() and (error := task.exception()):  # its lease runs out, and another takes over
                log.error("An evaluation was given up.", exc_info=error, extra={"group_id": group_id})

        task = evaluation.start()
        task.add_done_callback(ended)
        self._tasks.add(task)
