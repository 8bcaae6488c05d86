"""One call's run of failures: first the other healthy replicas, then a growing pause, until time is up."""

import asyncio
import random
import time
from collections.abc import Sequence

from genrm_gateway.errors import JudgeFailed
from genrm_gateway.judge.replica import Replica
from genrm_gateway.judge.transport import QUOTE_MARK
from genrm_gateway.settings import Settings

_MIN_BACKOFF_S = 0.01
_MAX_BACKOFF_S = 10.0


class Outage:
    def __init__(self, replicas: Sequence[Replica], settings: Settings) -> None:
        self.avoid: list[Replica] = []
        self._replicas = replicas
        self._not_before = dict.fromkeys(replicas, 0.0)  # from each one's Retry-After
        self._timeout_s = settings.judge_outage_timeout_s
        self._ends_at = time.monotonic() + self._timeout_s
        self._pause_s = min(max(settings.genrm_parse_retry_sleep_s, _MIN_BACKOFF_S), _MAX_BACKOFF_S)

    async def wait_after(self, replica: Replica, reason: str, retry_after_s: float) -> None:
        now = time.monotonic()
        self._not_before[replica] = now + retry_after_s
        self.avoid.append(replica)
        untried = any(other.healthy and other not in self.avoid for other in self._replicas)
        if untried and len(self.avoid) < len(self._replicas):
            return
        if now >= self._ends_at:
            headline, mark, quote = reason.partition(QUOTE_MARK)
            raise JudgeFailed(
                f"{headline} The call has been failing for judge_outage_timeout_s ({self._timeout_s:g} s). "
                f"Mend the judge, then retry the cohort.{mark}{quote}"
            )
        # The pool turns to a failing replica only while none is healthy.
        offered = [other for other in self._replicas if other.healthy] or self._replicas
        ready_at = max(now, min(self._not_before[other] for other in offered))
        self.avoid = [other for other in self._replicas if self._not_before[other] > ready_at] or [replica]
        await asyncio.sleep(min(ready_at + self._pause_s * random.uniform(0.5, 1), self._ends_at) - now)
        self._pause_s = min(2 * self._pause_s, _MAX_BACKOFF_S)
