"""Which call goes to which replica, and when."""

import asyncio
import heapq
import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from genrm_gateway.judge.replica import Replica


@dataclass(slots=True)
class Seat:
    """A cohort's place in the pool: older cohorts go first, and each keeps to one replica for its prefix cache."""

    created: int
    home: Replica | None = None


_Request = tuple[int, int, Seat, Collection[Replica], asyncio.Future[Replica]]


class Pool:
    def __init__(self, urls: Sequence[str], limit: int) -> None:
        self.replicas = [Replica(url) for url in urls]
        self.capacity = limit * len(urls)
        self.on_room: Callable[[], None] = lambda: None
        self._limit = limit
        self._line: list[_Request] = []
        self._counter = itertools.count(1)

    def room(self) -> int:
        """How many more calls could start now. Below 0, that many stand in line."""
        return sum(self._limit - replica.in_flight for replica in self._trusted()) - len(self._line)

    async def acquire(self, seat: Seat, avoid: Collection[Replica] = ()) -> Replica:
        if not self._line and (replica := self._take(seat, avoid)):
            return replica
        granted: asyncio.Future[Replica] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._line, (seat.created, next(self._counter), seat, avoid, granted))
        self._serve_line()
        try:
            return await granted
        except asyncio.CancelledError:
            if not granted.cancelled():
                self.release(granted.result())
            raise

    def release(self, replica: Replica) -> None:
        replica.in_flight -= 1
        replica.open_calls.dec()
        self._serve_line()
        self.on_room()

    def _serve_line(self) -> None:
        while self._line:
            _, _, seat, avoid, granted = self._line[0]
            if not granted.cancelled():
                if (replica := self._take(seat, avoid)) is None:
                    return
                granted.set_result(replica)
            heapq.heappop(self._line)

    def _trusted(self) -> list[Replica]:
        return [replica for replica in self.replicas if replica.healthy] or self.replicas

    def _take(self, seat: Seat, avoid: Collection[Replica]) -> Replica | None:
        replica = seat.home
        if replica is None or not replica.healthy or replica.in_flight >= self._limit or replica in avoid:
            if (replica := self._choose(avoid)) is None:
                return None
            replica.last_chosen = next(self._counter)
            if seat.home is None or not seat.home.healthy:
                seat.home = replica
        replica.in_flight += 1
        replica.open_calls.inc()
        return replica

    def _choose(self, avoid: Collection[Replica]) -> Replica | None:
        trusted = self._trusted()
        candidates = [replica for replica in trusted if replica.in_flight < self._limit]
        if not avoid:  # a call that has just failed is not made to probe as well
            candidates += [replica for replica in self.replicas if replica not in trusted and replica.may_be_probed()]
        return min(candidates, key=lambda r: (r in avoid, r.in_flight, r.last_chosen), default=None)
