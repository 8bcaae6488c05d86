"""One cohort, judged under a lease. Each comparison is stored as it arrives, so a successor asks only for the rest."""

import asyncio
import contextlib
import logging
import time
from collections import deque

from genrm_gateway.cohorts.failures import MAX_REASON_LENGTH
from genrm_gateway.cohorts.health import tally
from genrm_gateway.cohorts.settlement import check_tolerated, settle
from genrm_gateway.errors import JudgeFailed
from genrm_gateway.judge.clock import EvaluationClock
from genrm_gateway.judge.judge import Case, Judge
from genrm_gateway.judge.pool import Seat
from genrm_gateway.rollouts.codec import whole_text
from genrm_gateway.scoring.comparison import Comparison
from genrm_gateway.scoring.pairings import BASELINE, Pair, plan_pairs
from genrm_gateway.store.leases import Lease
from genrm_gateway.store.records import Cohort, Dossier, Result

log = logging.getLogger(__name__)

_MIN_OPEN_COMPARISONS = 256


class Evaluation:
    def __init__(self, judge: Judge, lease: Lease, dossier: Dossier, *, keep_replies: bool) -> None:
        cohort, texts = dossier.cohort, dossier.texts
        assert texts is not None, "a claim brings the texts"
        self.case = Case(
            seat=Seat(cohort.created),
            rules=texts.rules,
            prompt=texts.prompt,
            model=cohort.model,
            agree_on_model=lease.fix_model,
            leased=True,
            transcript=[] if keep_replies else None,
        )
        self.cohort = cohort
        self._judge = judge
        self._lease = lease
        self._answers = texts.answers
        self._comparisons = dossier.comparisons
        self._unasked = [pair for pair in plan_pairs(cohort.size, texts.rules) if pair not in self._comparisons]
        self._ready: deque[Pair] = deque()
        self._deferred: list[Pair] = []  # met trouble while the cohort was collecting
        self._calls: set[asyncio.Task[None]] = set()
        self._failure: str | None = None
        self._over = False
        self._stale = False
        self._changed = asyncio.Event()

    @property
    def _complete(self) -> bool:
        return self.cohort.state == "evaluating"

    def start(self) -> asyncio.Task[None]:
        """The calls get their tasks first, so that they count against the judge's room by the loop's next turn."""
        self._plan()
        return asyncio.create_task(self._run())

    def refresh(self) -> None:
        """There is news of the group: a row has come, or the cohort is over."""
        self._stale = True
        self._changed.set()

    def stop(self) -> None:
        """Cut off the open calls, which frees the judge's GPUs."""
        self._over = True
        self._changed.set()
        for call in self._calls:
            call.cancel()

    async def _run(self) -> None:
        try:
            await self._hold_until_judged()
            concluded = not self._over and await self._conclude()
        finally:
            self.stop()
        if not concluded:
            await self._lease.release()

    async def _hold_until_judged(self) -> None:
        period_s = self._lease.duration / 3e6
        renew_at = time.monotonic() + period_s
        while not self._over and not self._judged():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(renew_at - time.monotonic()):
                    await self._changed.wait()
            self._changed.clear()
            if not self._over and (self._stale or time.monotonic() >= renew_at):
                self._stale, renew_at = False, time.monotonic() + period_s
                await self._renew()

    def _judged(self) -> bool:
        return self._complete and (self._failure is not None or not self._calls)

    async def _renew(self) -> None:
        renewed = await self._lease.renew(self.cohort.size, self._answers)
        if renewed is None or not _has_only_grown(self.cohort, renewed[0]):
            self.stop()
            return
        self.cohort = renewed[0]
        self._answers |= renewed[1]
        self._plan()

    def _plan(self) -> None:
        if self._complete and not self.case.clock:
            self.case.clock = EvaluationClock(
                lambda: self._lease.begin(on_lost=self.refresh),
                lambda: self._lease.postpone(on_lost=self.refresh),
                running=self.cohort.started is not None,
            )
        present = self._answers.keys() | {BASELINE}
        unasked, self._unasked = self._unasked, []
        for pair in unasked:
            (self._ready if pair.first in present and pair.second in present else self._unasked).append(pair)
        self._launch()

    def _launch(self) -> None:
        if self._complete:
            self._ready += self._deferred
            self._deferred.clear()
        at_most = max(self._judge.pool.capacity, _MIN_OPEN_COMPARISONS)  # a cohort may have a million pairs
        while self._ready and len(self._calls) < at_most and not self._over:
            call = asyncio.create_task(self._compare(self._ready.popleft()))
            call.add_done_callback(self._after_call)
            self._calls.add(call)

    def _after_call(self, call: asyncio.Task[None]) -> None:
        self._calls.remove(call)
        self._launch()
        if self._judged():
            self._changed.set()

    async def _compare(self, pair: Pair) -> None:
        early = not self._complete
        try:
            comparison = await self._judge.compare(self.case, pair, self._text(pair.first), self._text(pair.second))
            if early and comparison.trouble == "unusable":
                self._deferred.append(pair)
                return
            self._comparisons[pair] = comparison
            self._record(pair, comparison)
            if not early:
                check_tolerated(pair, comparison, self.case.rules)
        except Exception as error:
            if early:
                self._deferred.append(pair)
            else:
                self._failure = self._failure or self._explain(error)

    def _text(self, slot: int) -> str:
        return (self.case.prompt.baseline or "") if slot == BASELINE else self._answers[slot].text

    def _record(self, pair: Pair, comparison: Comparison) -> None:
        # Not awaited: the link keeps order, so this reaches Redis before the conclusion or the lease's release.
        self._lease.record(pair, comparison, self.cohort.slots, on_lost=self.refresh)

    async def _conclude(self) -> bool:
        self.stop()
        answers = [self._answers[slot] for slot in range(self.cohort.size)]
        end: Result | str
        try:
            end = self._failure or settle(answers, self._comparisons, self.case.rules)[0]
        except Exception as error:
            end = self._explain(error)
        lengths = {slot: len(self._text(slot)) for slot in (BASELINE, *self._answers)}
        health = tally(lengths, self._comparisons, None if isinstance(end, str) else end)
        while (outcome := await self._lease.conclude(self.cohort, len(self._comparisons), end, health)) == "gaps":
            for pair, comparison in self._comparisons.items():
                self._record(pair, comparison)
        return outcome == "concluded"

    def _explain(self, error: Exception) -> str:
        """Any error ends the cohort, a fault of our own too: its waiters must not hang."""
        if isinstance(error, JudgeFailed):
            return whole_text(error.detail[:MAX_REASON_LENGTH])
        identity = {"group_id": self.cohort.group_id, "group_attempt": self.cohort.group_attempt}
        log.error("Judging raised an unexpected error.", exc_info=error, extra=identity)
        return f"The gateway could not judge this cohort ({type(error).__name__}). Its log has the details."


def _has_only_grown(before: Cohort, after: Cohort) -> bool:
    """False if Redis has lost rows that the holder has seen."""
    return before.slots.items() <= after.slots.items()
