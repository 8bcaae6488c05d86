"""Requests that wait for a cohort. They wake on news, and the state is read once a cohort, not once a request."""

import asyncio
import math
from dataclasses import dataclass, field

from genrm_gateway import metrics
from genrm_gateway.cohorts.failures import forgotten
from genrm_gateway.store.groups import Groups
from genrm_gateway.store.records import Cohort

_RECHECK_S = 3


@dataclass(slots=True, eq=False)
class _Waiter:
    attempt: int
    slot: tuple[int, str] | None  # the index and the fingerprint that it must hold
    since: int
    woken: asyncio.Future[Cohort | None]

    def consider(self, group_id: str, cohort: Cohort | None, forgotten_at: int) -> None:
        if self.woken.done():
            return
        if forgotten_at >= self.since and (cohort is None or cohort.created > self.since):
            self.woken.set_exception(forgotten(group_id))
        elif cohort is None or (self.slot and cohort.slots.get(self.slot[0]) != self.slot[1]):
            self.woken.set_result(None)
        elif cohort.finished:
            self.woken.set_result(cohort)


@dataclass(slots=True)
class _Group:
    watches: int = 0
    news: int = 0
    waiters: set[_Waiter] = field(default_factory=set)
    reader: asyncio.Task[None] | None = None


class Waiting:
    def __init__(self, store: Groups) -> None:
        self._store = store
        self._groups: dict[str, _Group] = {}

    def watch(self, group_id: str) -> "Watch":
        return Watch(self, group_id)

    def deliver(self, cohort: Cohort) -> None:
        """A cohort that this process has just finished needs no reading."""
        if group := self._groups.get(cohort.group_id):
            group.news += 1
            for waiter in group.waiters:
                if waiter.attempt == cohort.group_attempt and cohort.created <= waiter.since:
                    waiter.consider(cohort.group_id, cohort, 0)

    def recheck(self, group_id: str) -> None:
        if group := self._groups.get(group_id):
            group.news += 1
            if group.waiters and group.reader is None:
                group.reader = asyncio.create_task(self._read(group_id, group))

    def recheck_all(self) -> None:
        for group_id in self._groups:
            self.recheck(group_id)

    async def recheck_slowly(self) -> None:
        while True:
            await asyncio.sleep(_RECHECK_S)
            self.recheck_all()

    async def _read(self, group_id: str, group: _Group) -> None:
        news = None
        while news != group.news:
            news = group.news
            # Only those who wait now: a reading may be older than the slot of a later one.
            waiters = [waiter for waiter in group.waiters if not waiter.woken.done()]
            for attempt in {waiter.attempt for waiter in waiters}:
                await self._tell(group_id, attempt, [waiter for waiter in waiters if waiter.attempt == attempt])
        group.reader = None

    async def _tell(self, group_id: str, attempt: int, waiters: list[_Waiter]) -> None:
        try:
            reading = await self._store.read(group_id, attempt, with_comparisons=False, wait_s=math.inf)
        except Exception as error:  # whatever it is, the waiters must hear of it, or they would hang
            for waiter in waiters:
                if not waiter.woken.done():
                    waiter.woken.set_exception(error)
            return
        for waiter in waiters:
            waiter.consider(group_id, reading.dossier.cohort if reading.dossier else None, reading.forgotten_at)

    def _join(self, group_id: str) -> _Group:
        group = self._groups.get(group_id) or self._groups.setdefault(group_id, _Group())
        group.watches += 1
        return group

    def _leave(self, group_id: str, group: _Group) -> None:
        group.watches -= 1
        if not group.watches:
            del self._groups[group_id]


class Watch:
    """Enter it before the store is first asked: the cohort may finish while that reply is on its way."""

    def __init__(self, waiting: Waiting, group_id: str) -> None:
        self._waiting = waiting
        self._group_id = group_id

    def __enter__(self) -> "Watch":
        self._group = self._waiting._join(self._group_id)
        self._news = self._group.news
        return self

    def __exit__(self, *_: object) -> None:
        self._waiting._leave(self._group_id, self._group)

    async def until_finished(self, attempt: int, since: int, slot: tuple[int, str] | None = None) -> Cohort | None:
        """The finished cohort, or None if Redis has lost it or the slot. `since` is when it was last seen whole."""
        waiter = _Waiter(attempt, slot, since, asyncio.get_running_loop().create_future())
        self._group.waiters.add(waiter)
        metrics.WAITERS.inc()
        if self._news != self._group.news:
            self._waiting.recheck(self._group_id)
        try:
            return await waiter.woken
        finally:
            self._group.waiters.remove(waiter)
            metrics.WAITERS.dec()
