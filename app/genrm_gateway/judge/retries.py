"""Where a call goes after a try that gave no verdict, and when it gives up.

A refusal or an unusable reply may be the doing of the prompt or of the replica, and one reply cannot tell which. So the
call moves on to replicas that it has not heard from. If one of them gives a verdict, the earlier ones are to blame.
"""

import asyncio
import time
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from genrm_gateway.errors import JudgeFailed
from genrm_gateway.judge.outage import Outage, OwnFault, outlasted
from genrm_gateway.judge.outcomes import Failure
from genrm_gateway.judge.replica import Replica, preferred
from genrm_gateway.judge_settings import JudgeSettings
from genrm_gateway.scoring.calls import Judgment


class _BadReply(NamedTuple):
    replica: Replica
    failure: Failure
    at: float

    @property
    def replica_has_worked_since(self) -> bool:
        """A verdict that was merely on its way does not count: the replica may have broken after it took that call."""
        return self.replica.worked_at > self.at


class Retries:
    """One call's failures so far. Each method takes `replicas`: those that serve the cohort's model at that moment."""

    def __init__(self, settings: JudgeSettings, parse_retries: int, asked_at: float) -> None:
        self.unusable: list[_BadReply] = []
        self._refusals: list[_BadReply] = []
        self._found_down: set[Replica] = set()
        self._settings = settings
        self._asked_at = asked_at
        self._allowed_unusable = parse_retries + 1
        self._outage: Outage | None = None
        self._own_fault: OwnFault | None = None

    async def wait_after(self, replica: Replica, failure: Failure, replicas: Sequence[Replica]) -> bool:
        """Note a failure, and wait until the next try is due. False if the call ends with no further try."""
        if failure.kind == "own_fault":
            self._own_fault = self._own_fault or OwnFault(self._settings)
            await self._own_fault.wait_after(failure)
            return True
        if failure.kind == "unavailable":
            return await self._wait_out(replica, failure, replicas)
        if failure.kind == "unusable" and not self.unusable:
            self._found_down.clear()  # they may be back by now, and get another try before this call gives up
        bad_replies = self.unusable if failure.kind == "unusable" else self._refusals
        bad_replies.append(_BadReply(replica, failure, time.monotonic()))
        remaining = self._remaining(replicas)
        if any(reply.replica in remaining for reply in self.unusable):
            await asyncio.sleep(self._settings.genrm_parse_retry_sleep_s)
        if failure.kind == "unusable":
            self._outage = None  # the judge has answered, so a later outage is a new one
        return bool(remaining)

    def next_replicas(self, replicas: Sequence[Replica]) -> Sequence[Replica]:
        """Empty if the call should give up."""
        remaining = self._remaining(replicas)
        return self._outage.narrow(remaining) if self._outage else remaining

    def extend_outage(self, seconds: float) -> None:
        if self._outage:
            self._outage.backoff.extend(seconds)

    def last_failure(self) -> Failure:
        """For a call that gives up: a replica that replied at all outweighs those that refused."""
        return (self.unusable or self._refusals)[-1].failure

    def succeeded(self, successful: Replica, judgment: Judgment) -> Judgment:
        """Blame the replicas that failed where this one did not, and count the unusable replies in the judgment."""
        for reply in {reply.replica: reply for reply in self._refusals + self.unusable}.values():
            if reply.replica is not successful:
                reply.replica.blame(reply.failure.reason, reply.at)
        return msgspec.structs.replace(judgment, unusable_replies=len(self.unusable))

    async def _wait_out(self, replica: Replica, failure: Failure, replicas: Sequence[Replica]) -> bool:
        self._found_down.add(replica)
        if not (remaining := self._remaining(replicas)):
            return False
        self._outage = self._outage or Outage(self._settings)
        if await self._outage.wait_after(replica, failure, remaining):
            return True
        if any(reply.replica.proven and not reply.failure.wrong_shape for reply in self.unusable):
            return False
        error = outlasted(failure, self._settings)
        if others := [reply.failure for reply in self.unusable + self._refusals if reply.replica is not replica]:
            raise JudgeFailed(f"{error.reason} {others[-1].reason}", others[-1].quote)
        raise error

    def _remaining(self, replicas: Sequence[Replica]) -> Sequence[Replica]:
        willing = [replica for replica in replicas if self._may_ask(replica)]
        if not self.unusable:
            return willing
        if self._prompt_is_to_blame():
            return []
        heard = {reply.replica for reply in self.unusable}
        unheard = [replica for replica in willing if replica not in heard]
        proven = [replica for replica in willing if replica.proven]
        if unheard and (not proven or any(replica.healthy for replica in unheard)):
            return unheard
        # Replies of a doubtful replica use up no retries while a proven one is there to ask.
        used = sum(reply.replica in proven for reply in self.unusable) if proven else len(self.unusable)
        if used < self._allowed_unusable and len(self.unusable) < self._allowed_unusable + len(replicas):
            return proven or preferred(willing)
        return unheard if self._failing_replicas_are_worth_a_try(unheard) else []

    def _may_ask(self, replica: Replica) -> bool:
        """A replica that refused is asked once more if it has worked since, and the others have trouble too."""
        refusals = [reply for reply in self._refusals if reply.replica is replica]
        has_other_trouble = bool(self.unusable or self._found_down)
        return not refusals or (len(refusals) == 1 and has_other_trouble and refusals[0].replica_has_worked_since)

    def _failing_replicas_are_worth_a_try(self, unheard: Sequence[Replica]) -> bool:
        """The retries are used up. The replicas that were heard may have just broken, and others been mended."""
        if any(reply.replica_has_worked_since for reply in self.unusable):
            return False
        if not self._found_down.issuperset(unheard):
            return True
        from_models = [reply for reply in self.unusable if not reply.failure.wrong_shape]
        return not any(reply.replica.last_verdict_at > self._asked_at for reply in from_models)

    def _prompt_is_to_blame(self) -> bool:
        """Enough replicas failed at this call and have judged others since, so the rest need not be asked."""
        working = [reply for reply in self.unusable if reply.replica_has_worked_since]
        return len(working) >= self._allowed_unusable and len({reply.replica for reply in working}) > 1
