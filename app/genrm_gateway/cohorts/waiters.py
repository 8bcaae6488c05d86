"""Requests that wait for a cohort. A notification wakes them, and the state is read once for all of a cohort's."""

import asyncio
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from genrm_gateway import metrics
from genrm_gateway.cohorts.failures import forgotten
from genrm_gateway.errors import StoreUnavailable
from genrm_gateway.store.groups import Groups
from genrm_gateway.store.records import Cohort
from genrm_gateway.store.trouble import Availability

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
        elif cohort is None or (self.slot and cohort.fingerprint(self.slot[0]) != self.slot[1]):
            self.woken.set_result(None)
        elif cohort.finished:
            self.woken.set_result(cohort)


@dataclass(slots=True)
class _Group:
    watches: int = 0
    notifications: int = 0
    waiters: set[_Waiter] = field(default_factory=set)
    reader: asyncio.Task[None] | None = None


class Waiters:
    def __init__(self, groups: Groups, availability: Availability, outage_timeout_s: float) -> None:
        self._store = groups
        self._availability = availability
        self._outage_timeout_s = outage_timeout_s
        self._groups: dict[str, _Group] = {}

    def watch(self) -> "Watch":
        return Watch(self)

    def deliver(self, cohort: Cohort) -> None:
        """A cohort that this process has just finished needs no reading."""
        if group := self._groups.get(cohort.group_id):
            group.notifications += 1
            for waiter in group.waiters:
                # After a delete or a retry, the same attempt has had other lives. A waiter belongs to the one it saw.
                if waiter.attempt == cohort.group_attempt and cohort.created <= waiter.since <= (cohort.finished or 0):
                    waiter.consider(cohort.group_id, cohort, 0)

    def recheck(self, group_id: str) -> None:
        if group := self._groups.get(group_id):
            group.notifications += 1
            if group.reader is None and any(not waiter.woken.done() for waiter in group.waiters):
                group.reader = asyncio.create_task(self._read(group_id, group))

    def recheck_all(self) -> None:
        for group_id in self._groups:
            self.recheck(group_id)

    async def recheck_slowly(self) -> None:
        while True:
            await asyncio.sleep(_RECHECK_S)
            self.recheck_all()

    def check_store(self) -> None:
        """Raise StoreUnavailable once an outage has lasted too long. Reads may still work, but no cohort can finish."""
        if self._availability.outage_s() >= self._outage_timeout_s:
            raise StoreUnavailable(self._availability.trouble or "")

    def give_up_if_store_is_lost(self) -> None:
        try:
            self.check_store()
        except StoreUnavailable as error:
            _fail((waiter for group in self._groups.values() for waiter in group.waiters), error)

    async def _read(self, group_id: str, group: _Group) -> None:
        seen = None
        while seen != group.notifications:  # one that comes during a read may be newer than what was read
            seen = group.notifications
            # Only those who wait now: a later waiter's row may be missing from a reading that began before it.
            waiters = [waiter for waiter in group.waiters if not waiter.woken.done()]
            for attempt in {waiter.attempt for waiter in waiters}:
                await self._tell(group_id, attempt, [waiter for waiter in waiters if waiter.attempt == attempt])
        group.reader = None

    async def _tell(self, group_id: str, attempt: int, waiters: list[_Waiter]) -> None:
        try:
            reading = await self._store.read(group_id, attempt, with_judgments=False, wait_s=math.inf)
        except Exception as error:  # whatever it is, the waiters must hear of it, or they would hang
            _fail(waiters, error)
            return
        for waiter in waiters:
            waiter.consider(group_id, reading.record.cohort if reading.record else None, reading.forgotten_at)

    def _join(self, group_id: str) -> _Group:
        group = self._groups.get(group_id) or self._groups.setdefault(group_id, _Group())
        group.watches += 1
        return group

    def _leave(self, group_id: str, group: _Group) -> None:
        group.watches -= 1
        if not group.watches:
            del self._groups[group_id]


class Watch:
    """One request's interest in a group, for the length of a `with` block."""

    __slots__ = ("_group", "_group_id", "_notifications", "_waiters")

    def __init__(self, waiters: Waiters) -> None:
        self._waiters = waiters
        self._group_id: str | None = None

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        if self._group_id is not None:
            self._waiters._leave(self._group_id, self._group)

    def follow(self, group_id: str) -> None:
        """Call it before the store is asked: the cohort may finish while that reply is on its way."""
        self.__exit__()
        self._group_id, self._group = group_id, self._waiters._join(group_id)
        self._notifications = self._group.notifications

    async def until_finished(self, attempt: int, since: int, slot: tuple[int, str] | None = None) -> Cohort | None:
        """The finished cohort, or None if Redis has lost it or the slot. `since` is when it was last seen whole."""
        assert self._group_id is not None, "follow() comes first"
        waiter = _Waiter(attempt, slot, since, asyncio.get_running_loop().create_future())
        self._group.waiters.add(waiter)
        metrics.WAITERS.inc()
        if self._notifications != self._group.notifications:
            self._waiters.recheck(self._group_id)
        try:
            return await waiter.woken
        finally:
            self._group.waiters.remove(waiter)
            metrics.WAITERS.dec()


def _fail(waiters: Iterable[_Waiter], error: Exception) -> None:
    for waiter in waiters:
        if not waiter.woken.done():
            waiter.woken.set_exception(error)
