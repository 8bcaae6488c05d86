"""The evaluation deadline, `cohort_evaluation_timeout_s`.

It is there to end a cohort whose judge is stuck, so it must not count time that the gateway itself causes. Once all its
rows have come, a cohort fails when either of two clocks reaches the timeout:

- **Its own time** runs from its first call, and stands still while any of its calls waits for room in the pool. Calls
  that the judge turned away do not start it, or a short outage would start the clocks of a whole backlog.
- **The judge's silence** runs from the judge's last answer to any cohort. It ends a wait behind stuck calls.

A cohort that nobody holds has no runner, so `store/lua/sweep.lua` applies the second clock to it.
"""

import time

from genrm_gateway.errors import JudgeFailed
from genrm_gateway.judge.cohort_calls import CohortCalls
from genrm_gateway.judge.judge import Judge
from genrm_gateway.store.leases import TimeLeft


class EvaluationDeadline:
    def __init__(
        self, judge: Judge, calls: CohortCalls, timeout_s: float, *, unused_s: float | None = None, begun: bool = False
    ) -> None:
        """After a takeover, `begun` says that the own time already runs, and `unused_s` how much of it is left."""
        self._judge = judge
        self._calls = calls
        self._timeout_s = timeout_s
        self._unused_s = timeout_s if unused_s is None else unused_s
        self._begun = begun
        self._complete_at: float | None = None
        self._clock_at_completion = 0.0

    def cohort_is_complete(self) -> None:
        if self._complete_at is None:
            self._complete_at, self._clock_at_completion = time.monotonic(), self._calls.clock()

    def time_left(self) -> TimeLeft | None:
        """None while the cohort's own time does not run."""
        if self._complete_at is None:  # an heir that is still reading the texts has used none of its time
            return TimeLeft(self._unused_s, self._unused_s) if self._begun else None
        if not self._begun and self._calls.started_at is None:
            return None
        own_time_from = self._clock_at_completion
        if not self._begun:
            own_time_from = max(own_time_from, self._calls.clock_at_start)
        unused_s = self._unused_s - (self._calls.clock() - own_time_from)
        return TimeLeft(min(unused_s, self._silence_left_s(self._complete_at)), unused_s)

    def check(self) -> float | None:
        """The seconds after which to check again; None while rows are missing. Raises JudgeFailed at the deadline."""
        if self._complete_at is None:
            return None
        left = self.time_left()
        if (left_s := left.until_deadline_s if left else self._silence_left_s(self._complete_at)) > 0:
            return left_s
        limit = f"cohort_evaluation_timeout_s ({self._timeout_s:g} s)"
        if left:
            raise JudgeFailed(f"The judge did not finish within {limit} of its first call. Check it, then retry.")
        raise JudgeFailed(f"This cohort was queued for {limit}, in which the judge answered no call. Check the judge.")

    def _silence_left_s(self, complete_at: float) -> float:
        since = max(complete_at, self._calls.started_at or complete_at, self._judge.last_answer_at)
        return since + self._timeout_s - time.monotonic()
