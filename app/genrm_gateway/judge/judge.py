"""One comparison from question to verdict, through whatever trouble comes. Trouble never becomes a quiet score."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from genrm_gateway.judge.apis import APIS, Question, Reply
from genrm_gateway.judge.clock import EvaluationClock
from genrm_gateway.judge.models import ModelName
from genrm_gateway.judge.outage import Outage
from genrm_gateway.judge.pool import Pool, Seat
from genrm_gateway.judge.replica import Replica
from genrm_gateway.judge.transport import (
    QUOTE_MARK,
    ContextOverflow,
    JudgeRefused,
    JudgeSilent,
    JudgeUnavailable,
    Transport,
)
from genrm_gateway.rollouts.prompt import Prompt
from genrm_gateway.scoring.comparison import Comparison
from genrm_gateway.scoring.pairings import Pair
from genrm_gateway.scoring.parsers import parse_verdict
from genrm_gateway.scoring.rules import ScoringRules
from genrm_gateway.scoring.verdict import UnusableVerdict, Verdict
from genrm_gateway.settings import Settings

_MAX_CALLS_IN_BACKOFF = 4096  # they hold no slot, so without this an outage would pull the whole queue into memory


@dataclass(slots=True)
class Case:
    """What the calls of one cohort share."""

    seat: Seat
    rules: ScoringRules
    prompt: Prompt
    model: str | None = None
    agree_on_model: Callable[[str], Awaitable[str]] | None = None  # the store has the last word on a cohort's model
    clock: EvaluationClock | None = None  # None while the cohort is collecting
    leased: bool = False
    transcript: list[dict[str, Any]] | None = None  # a list here collects every reply


class Judge:
    def __init__(self, settings: Settings) -> None:
        self.pool = Pool(settings.judge_urls, settings.judge_max_concurrency // settings.workers)
        self.answers = 0
        self._settings = settings
        self._transport = Transport(settings)
        self._model = ModelName(self._transport, settings.judge_model)
        self._open_comparisons = 0
        self._open_without_lease = 0

    @property
    def model(self) -> str | None:
        return self._model.known

    async def look_up_model(self) -> str | None:
        if self.model is None and APIS[self._settings.judge_api].needs_model:
            await self._model.glance(self.pool.replicas)
        return self.model

    def room(self) -> int:
        """How many more calls of cohorts to take on. /compare's do not count, or they could keep every cohort out."""
        free = min(self.pool.room(), self.pool.capacity + _MAX_CALLS_IN_BACKOFF - self._open_comparisons)
        return free + self._open_without_lease

    async def close(self) -> None:
        await self._transport.close()

    async def compare(self, case: Case, pair: Pair, first: str, second: str) -> Comparison:
        """Raises JudgeFailed if the judge refuses, or stays away for too long."""
        self._open_comparisons += 1
        self._open_without_lease += not case.leased
        try:
            for unusable in range(case.rules.genrm_parse_retries + 1):
                if unusable:
                    await asyncio.sleep(self._settings.genrm_parse_retry_sleep_s)
                try:
                    return Comparison(await self._ride_out(case, pair, first, second), unusable_replies=unusable)
                except ContextOverflow as overflow:
                    return Comparison(None, "overflow", str(overflow), unusable)
                except UnusableVerdict as error:
                    reason = str(error)
            rules = case.rules
            fills_in = rules.on_unusable_verdict == "default_score"
            filler = Verdict(rules.default_score, rules.default_score, rules.default_ranking) if fills_in else None
            return Comparison(filler, "unusable", reason, unusable + 1)
        finally:
            self._open_comparisons -= 1
            self._open_without_lease -= not case.leased

    async def _ride_out(self, case: Case, pair: Pair, first: str, second: str) -> Verdict:
        outage: Outage | None = None
        while True:
            replica = await self.pool.acquire(case.seat, outage.avoid if outage else ())
            if clock := case.clock:
                clock.call_sent()
                self.pool.set_urgent(case.seat, True)
            try:
                return await self._call(replica, case, pair, first, second)
            except JudgeUnavailable as error:
                if clock and not isinstance(error, JudgeSilent):
                    clock.call_turned_away()
                    self.pool.set_urgent(case.seat, clock.running)
                replica.errors["unavailable"].inc()
                replica.failed(str(error).partition(QUOTE_MARK)[0], error.retry_after_s)
                trouble = str(error), error.retry_after_s
            except JudgeRefused:
                replica.errors["refused"].inc()
                self._model.doubt()
                raise
            finally:
                self.pool.release(replica)
            outage = outage or Outage(self.pool.replicas, self._settings)
            await outage.wait_after(replica, *trouble)

    async def _call(self, replica: Replica, case: Case, pair: Pair, first: str, second: str) -> Verdict:
        api, prompt = APIS[case.rules.judge_api], case.prompt
        started, reply = time.monotonic(), None
        try:
            if case.model is None and api.needs_model:
                found = await self._model.find(replica)
                case.model = await case.agree_on_model(found) if case.agree_on_model else found
            question = Question(case.rules, case.model, prompt.conversation, prompt.principle, first, second)
            reply = api.read(await self._transport.send(replica, api.path, api.request(question)))
            verdict = _verdict_in(reply)
        except ContextOverflow as error:
            self._note_answer(replica, case, pair, started, reply, "overflow")
            raise ContextOverflow(
                f"The prompt, two answers and max_output_tokens overflow the context of the judge at {replica.url}."
                f"{error}"
            ) from None
        except UnusableVerdict as error:
            self._note_answer(replica, case, pair, started, reply, "unusable")
            raise UnusableVerdict(f"The judge at {replica.url} gave no usable verdict: {error}.") from None
        except (JudgeUnavailable, JudgeRefused):
            replica.calls.inc()
            raise
        self._note_answer(replica, case, pair, started, reply, None)
        return verdict

    def _note_answer(
        self, replica: Replica, case: Case, pair: Pair, started: float, reply: Reply | None, trouble: str | None
    ) -> None:
        self.answers += 1
        replica.answered()
        replica.calls.inc()
        replica.seconds.observe(time.monotonic() - started)
        if trouble:
            replica.errors[trouble].inc()
        if reply and (reply.input_tokens or reply.output_tokens):
            replica.input_tokens.inc(reply.input_tokens)
            replica.output_tokens.inc(reply.output_tokens)
        if case.transcript is not None:
            heard = {"judge": replica.url, "trouble": trouble, "text": reply and reply.text}
            case.transcript.append(pair.in_gyms_words() | heard)


def _verdict_in(reply: Reply) -> Verdict:
    if reply.overflow:
        raise ContextOverflow("")
    if not reply.finished:
        raise UnusableVerdict("the reply was cut off before its end, perhaps by max_output_tokens")
    return parse_verdict(reply.text)
