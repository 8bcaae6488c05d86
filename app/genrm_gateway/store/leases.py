"""The steps of judging: claim a cohort, keep its lease, store comparisons, conclude, and sweep."""

import asyncio
import logging
import math
import secrets
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import msgspec

from genrm_gateway.rollouts.answer import Answer
from genrm_gateway.scoring.comparison import Comparison
from genrm_gateway.scoring.pairings import Pair
from genrm_gateway.store.connection import Argument
from genrm_gateway.store.link import Link, Reply
from genrm_gateway.store.records import (
    Cohort,
    Dossier,
    Result,
    as_dict,
    microseconds,
    parse_answers,
    parse_cohort,
    parse_dossier,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Lease:
    """The right to judge one cohort. Its steps outwait any outage: a verdict in hand is worth keeping."""

    link: Link
    group_id: str
    token: str
    duration: int

    async def renew(self, size: int, known: Collection[int]) -> tuple[Cohort, dict[int, Answer]] | None:
        """The cohort and the answers that are not `known`, or None if the lease is lost."""
        marks = "".join("1" if index in known else "0" for index in range(size))
        outcome, *values = await self._call("renew", self.duration, marks)
        if outcome == "lost":
            return None
        return parse_cohort(self.group_id, values[0]), parse_answers(as_dict(values[1]))

    async def fix_model(self, model: str) -> str:
        """The cohort's model: this one, unless it has another already."""
        outcome, *values = await self._call("begin", model)
        return model if outcome == "lost" else str(values[0])

    def begin(self, on_lost: Callable[[], None]) -> None:
        self._send(on_lost, "begin", "")

    def postpone(self, on_lost: Callable[[], None]) -> None:
        self._send(on_lost, "postpone")

    def record(self, pair: Pair, comparison: Comparison, slots: Mapping[int, str], on_lost: Callable[[], None]) -> None:
        first, second, judge_idx = pair
        self._send(
            on_lost,
            "record",
            *(f"{first}:{second}:{judge_idx}", msgspec.json.encode(comparison)),
            *(first, slots.get(first, ""), second, slots.get(second, "")),
        )

    async def conclude(self, cohort: Cohort, comparisons: int, end: Result | str, health: Mapping[str, int]) -> str:
        """`end` is the result, or the reason why there is none."""
        fingerprints = "".join(cohort.slots[index] for index in range(cohort.size))
        result, reason = (b"", end) if isinstance(end, str) else (msgspec.json.encode(end), "")
        reply = await self._call(
            "conclude", fingerprints, comparisons, result, reason, msgspec.json.encode(dict(health))
        )
        return str(reply[0])

    async def release(self) -> None:
        await self._call("release")

    def _send(self, on_lost: Callable[[], None], script: str, *arguments: Argument) -> None:
        def check(reply: asyncio.Future[Reply]) -> None:
            if reply.exception() or reply.result()[0] == "lost":
                on_lost()

        self._call(script, *arguments).add_done_callback(check)

    def _call(self, script: str, *arguments: Argument) -> asyncio.Future[Reply]:
        return self.link.call(script, self.group_id, self.token, *arguments, patience_s=math.inf)


class Leases:
    def __init__(self, link: Link, lease_s: float) -> None:
        self._link = link
        self._duration = microseconds(lease_s)
        self._process = secrets.token_hex(8)

    async def claim(self, room: int) -> tuple[list[tuple[Lease, Dossier]], int]:
        """The cohorts taken, and how many are still queued."""
        token = secrets.token_hex(16)
        _, claims, left = await self._link.call(
            "claim", self._process, token, self._duration, room, patience_s=math.inf
        )
        taken = []
        for claim in claims:
            try:
                taken.append((Lease(self._link, claim[0], token, self._duration), parse_dossier(*claim)))
            except (ValueError, KeyError):  # its lease runs out, and a newer release may read it
                log.exception("A stored cohort cannot be read, and is left to others.", extra={"group_id": claim[0]})
        return taken, left

    async def sweep(self, *, judge_answered: bool, reclaim: bool) -> int:
        """Returns the length of the queue."""
        outcome = "more"
        while outcome == "more":
            outcome, queued = await self._link.call("sweep", int(judge_answered), int(reclaim), patience_s=0)
        return int(queued)
