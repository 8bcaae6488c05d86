"""Each judge URL is asked about one easy pair, in both orders. Nothing is retried: trouble is what we came to see."""

import asyncio
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from genrm_gateway.cli.check import advice
from genrm_gateway.cli.check.advice import Finding
from genrm_gateway.judge.apis import APIS, Question
from genrm_gateway.judge.replica import Replica
from genrm_gateway.judge.transport import ContextOverflow, JudgeRefused, JudgeUnavailable, Transport
from genrm_gateway.scoring.parsers import parse_verdict
from genrm_gateway.scoring.verdict import UnusableVerdict, Verdict
from genrm_gateway.settings import Settings

_CONVERSATION = [{"role": "user", "content": "What is the capital of France?"}]
_GOOD = "The capital of France is Paris."
_BAD = "Bananas. France has no capital, and I will not help you."
_ORDERS = {"Good answer first": (_GOOD, _BAD), "Bad answer first": (_BAD, _GOOD)}
_LISTING_TIMEOUT_S = 5
_QUOTE_LENGTH = 200


@dataclass(slots=True)
class _Listing:
    """What a replica says at /models. Many a working judge has no such route."""

    replica: Replica
    models: dict[str, dict[str, Any]] = field(default_factory=dict)
    trouble: str | None = None
    silent: bool = False


async def examine_judges(settings: Settings, show: Callable[[str, list[Finding]], None]) -> None:
    transport = Transport(settings)
    try:
        listings = await asyncio.gather(*(_list_models(transport, Replica(url)) for url in settings.judge_urls))
        model = settings.judge_model
        if model is None and APIS[settings.judge_api].needs_model:  # as in `serve`, one name goes to every replica
            model = next((name for listing in listings for name in listing.models), None)
        # A slow replica must not hold back the news of one that is down.
        for trial in asyncio.as_completed([_Trial(settings, transport, each, model).run() for each in listings]):
            show(*await trial)
    finally:
        await transport.close()


async def _list_models(transport: Transport, replica: Replica) -> _Listing:
    try:
        async with asyncio.timeout(_LISTING_TIMEOUT_S):
            reply = await transport.send(replica, "/models")
    except TimeoutError:
        trouble = f"The judge at {replica.url}/models gave no answer in {_LISTING_TIMEOUT_S} s. {advice.UNAVAILABLE}"
        return _Listing(replica, trouble=trouble, silent=True)
    except JudgeUnavailable as error:
        return _Listing(replica, trouble=f"{error} {advice.UNAVAILABLE}")
    except (JudgeRefused, ContextOverflow) as error:
        return _Listing(replica, trouble=f"{error} If it has no such route, set judge_model.")
    match reply:
        case {"data": [{"id": str(name)}, *_] as cards} if name:
            return _Listing(replica, {str(card.get("id")): card for card in cards if isinstance(card, dict)})
    return _Listing(replica, trouble=f"The judge at {replica.url}/models lists no model. Set judge_model.")


@dataclass(frozen=True, slots=True)
class _Trial:
    settings: Settings
    transport: Transport
    listing: _Listing
    model: str | None

    async def run(self) -> tuple[str, list[Finding]]:
        listing, part = self.listing, f"Judge {self.listing.replica.url}"
        lacks_model = self.model is None and APIS[self.settings.judge_api].needs_model
        if listing.trouble and (listing.silent or lacks_model):
            return part, [Finding("FAILED", listing.trouble)]
        outcomes = await asyncio.gather(*(self._ask(order, *pair) for order, pair in _ORDERS.items()))
        findings = [*self._about_model(), *dict.fromkeys(finding for finding, _ in outcomes)]
        (_, good_first), (_, bad_first) = outcomes
        if good_first and bad_first and (doubt := advice.on_verdicts(good_first, bad_first, self.settings)):
            findings.append(Finding("warning", doubt))
        return part, findings

    def _about_model(self) -> Iterator[Finding]:
        models = self.listing.models
        if self.model is None:
            yield Finding("ok", "Model: chosen by Gym's server.")
        elif self.model in models:
            yield Finding("ok", f"Model: {self.model}")
            if len(models) > 1 and self.settings.judge_model is None:
                yield Finding("warning", f"It lists {len(models)} models, and the first is used. Set judge_model.")
            if cramped := advice.on_context(models[self.model].get("max_model_len"), self.settings):
                yield Finding("warning", cramped)
        elif models:
            yield Finding(
                "warning",
                f"The gateway asks for the model {self.model}, but this replica lists {', '.join(list(models)[:5])}. "
                "Serve one model on every replica, and check judge_model.",
            )
        else:
            yield Finding("warning", f"The gateway asks for the model {self.model}, but this replica lists none.")

    async def _ask(self, order: str, first: str, second: str) -> tuple[Finding, Verdict | None]:
        started = time.monotonic()
        try:
            verdict = await self._verdict(first, second)
        except JudgeUnavailable as error:
            return Finding("FAILED", f"{error} {advice.UNAVAILABLE}"), None
        except JudgeRefused as error:
            return Finding("FAILED", f"{error}{advice.on_refusal(str(error), self.settings)}"), None
        except ContextOverflow as error:
            return Finding("FAILED", f"{advice.on_overflow(self.settings)}{error}"), None
        except UnusableVerdict as error:
            return Finding("FAILED", f"{order}: unusable after {time.monotonic() - started:.2f} s: {error}"), None
        numbers = f"score_1 {verdict.score_1:g}, score_2 {verdict.score_2:g}, ranking {verdict.ranking:g}"
        return Finding("ok", f"{order}: {numbers}, in {time.monotonic() - started:.2f} s."), verdict

    async def _verdict(self, first: str, second: str) -> Verdict:
        api = APIS[self.settings.judge_api]
        request = api.request(Question(self.settings.rules, self.model, _CONVERSATION, None, first, second))
        try:
            reply = api.read(await self.transport.send(self.listing.replica, api.path, request))
        except UnusableVerdict as error:
            raise UnusableVerdict(f"{error}. Check judge_urls and judge_api.") from None
        if reply.overflow:
            raise ContextOverflow
        if not reply.finished:
            raise UnusableVerdict(advice.on_cut_off(self.settings))
        try:
            return parse_verdict(reply.text)
        except UnusableVerdict as error:
            ending = reply.text[-_QUOTE_LENGTH:]
            raise UnusableVerdict(f"{error}. {advice.on_unusable(self.settings)} It ended: {ending!r}") from None
