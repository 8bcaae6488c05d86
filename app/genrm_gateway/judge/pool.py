"""Which call goes to which replica, and when."""

import asyncio
import heapq
import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from genrm_gateway.judge.replica import Replica

_Call = tuple[Collection[Replica], asyncio.Future[Replica]]  # the replicas to avoid, and the one that it gets


@dataclass(slots=True)
class Seat:
    """A cohort's place in the pool: older cohorts go first, and each keeps to one replica for its prefix cache."""

    created: int
    home: Replica | None = None
    urgent: bool = False
    lined_up: list[_Call] = field(default_factory=list)  # while it was not urgent


class Pool:
    def __init__(self, urls: Sequence[str], limit: int) -> None:
        self.replicas = [Replica(url) for url in urls]
        self.capacity = limit * len(urls)
        self.on_room: Callable[[], None] = lambda: None
        self._limit = limit
        self._line: list[tuple[bool, int, int, Seat, _Call]] = []  # a heap, which may hold a call twice
        self._waiting = 0
        self._counter = itertools.count(1)

    def room(self) -> int:
        """How many more calls could start now. Below 0, that many stand in line."""
        return sum(self._limit - replica.in_flight for replica in self._trusted()) - self._waiting

    async def acquire(self, seat: Seat, avoid: Collection[Replica] = ()) -> Replica:
        if not self._line and (replica := self._take(seat, avoid)):
            return replica
        granted: asyncio.Future[Replica] = asyncio.get_running_loop().create_future()
        self._waiting += 1
        self._line_up(seat, (avoid, granted))
        self._serve_line()
        try:
            return await granted
        except asyncio.CancelledError:
            if granted.cancelled():
                self._waiting -= 1
                self.on_room()
            else:
                self.release(granted.result())
            raise

    def set_urgent(self, seat: Seat, urgent: bool) -> None:
        """A cohort whose deadline runs goes before older ones. After an outage they may be a whole backlog."""
        seat.urgent = urgent
        if urgent:
            for call in seat.lined_up:
                self._line_up(seat, call)
            seat.lined_up.clear()

    def release(self, replica: Replica) -> None:
        replica.in_flight -= 1
        replica.open_calls.dec()
        self._serve_line()
        self.on_room()

    def _line_up(self, seat: Seat, call: _Call) -> None:
        heapq.heappush(self._line, (not seat.urgent, seat.created, next(self._counter), seat, call))
        if not seat.urgent:
            seat.lined_up.append(call)

    def _serve_line(self) -> None:
        while self._line:
            *_, seat, (avoid, granted) = self._line[0]
            if not granted.done():
                if (replica := self._take(seat, avoid)) is None:
                    return
                self._waiting -= 1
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
