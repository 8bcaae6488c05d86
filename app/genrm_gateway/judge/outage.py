"""Waiting out failures that may pass: a growing pause, until time is up."""

import asyncio
import random
import time
from collections.abc import Sequence

from genrm_gateway.errors import JudgeFailed
from genrm_gateway.judge.outcomes import Failure
from genrm_gateway.judge.replica import Replica, preferred
from genrm_gateway.judge_settings import JudgeSettings

_MIN_PAUSE_S = 0.01
_MAX_PAUSE_S = 10.0
_MIN_OWN_FAULT_WAIT_S = 10.0


class Backoff:
    def __init__(self, first_pause_s: float, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self._ends_at = time.monotonic() + timeout_s
        self._pause_s = min(max(first_pause_s, _MIN_PAUSE_S), _MAX_PAUSE_S)

    @property
    def over(self) -> bool:
        return time.monotonic() >= self._ends_at

    def extend(self, seconds: float) -> None:
        self._ends_at += seconds

    async def pause(self, not_before: float = 0) -> None:
        now = time.monotonic()
        await asyncio.sleep(min(max(now, not_before) + self._pause_s * random.uniform(0.5, 1), self._ends_at) - now)
        self._pause_s = min(2 * self._pause_s, _MAX_PAUSE_S)


class Outage:
    """One call's run of failures. It tries the other healthy replicas at once, and only then pauses."""

    def __init__(self, settings: JudgeSettings) -> None:
        self.backoff = Backoff(settings.genrm_parse_retry_sleep_s, settings.judge_outage_timeout_s)
        self._tried: list[Replica] = []  # since the last pause
        self._not_before: dict[Replica, float] = {}  # from each one's Retry-After

    async def wait_after(self, replica: Replica, failure: Failure, replicas: Sequence[Replica]) -> bool:
        """Wait until one of `replicas` should be tried. False if time is up."""
        self._not_before[replica] = time.monotonic() + failure.retry_after_s
        self._tried.append(replica)
        if any(other.healthy and other not in self._tried for other in self._ready(replicas)):
            return True
        if self.backoff.over:
            return False
        self._tried = [replica]
        replica.in_backoff += 1
        try:
            await self.backoff.pause(min(self._not_before.get(other, 0) for other in preferred(replicas)))
            while not (self.backoff.over or any(other.healthy for other in replicas) or replica.admit_retry()):
                await self.backoff.pause()
        finally:
            replica.in_backoff -= 1
        return True

    def narrow(self, replicas: Sequence[Replica]) -> Sequence[Replica]:
        """Those of `replicas` that the next try should go to."""
        ready = preferred(self._ready(replicas) or replicas)
        return [replica for replica in ready if replica not in self._tried] or ready

    def _ready(self, replicas: Sequence[Replica]) -> list[Replica]:
        now = time.monotonic()
        return [replica for replica in replicas if self._not_before.get(replica, 0) <= now]


class OwnFault:
    """One call's wait for the gateway to have file descriptors or memory again."""

    def __init__(self, settings: JudgeSettings) -> None:
        self._backoff = Backoff(0.1, max(settings.judge_outage_timeout_s, _MIN_OWN_FAULT_WAIT_S))

    async def wait_after(self, failure: Failure) -> None:
        if self._backoff.over:
            raise JudgeFailed(
                f"{failure.reason} That has lasted {self._backoff.timeout_s:g} s. Raise the gateway's limit on open "
                "files (ulimit -n) or lower judge_max_concurrency, then retry the cohort."
            )
        await self._backoff.pause()


def outlasted(failure: Failure, settings: JudgeSettings) -> JudgeFailed:
    return JudgeFailed(
        f"{failure.reason} The call has been failing for judge_outage_timeout_s "
        f"({settings.judge_outage_timeout_s:g} s). Mend the judge, then retry the cohort.",
        failure.quote,
    )
