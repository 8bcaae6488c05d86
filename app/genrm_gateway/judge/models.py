"""The name of the judge's model: the setting, or else the first that a replica lists."""

import asyncio
import contextlib
from collections.abc import Sequence

from genrm_gateway.judge.replica import Replica
from genrm_gateway.judge.transport import JudgeRefused, JudgeUnavailable, Transport
from genrm_gateway.rollouts.codec import whole_text

_LISTING_TIMEOUT_S = 10
_GLANCE_TIMEOUT_S = 1


class ModelName:
    def __init__(self, transport: Transport, configured: str | None) -> None:
        self.known = self._configured = configured
        self._transport = transport
        self._listings: dict[Replica, asyncio.Task[str]] = {}

    def doubt(self) -> None:
        """After a refusal: the judge may have come back with another model."""
        self.known = self._configured

    async def find(self, replica: Replica) -> str:
        if self.known is not None:
            return self.known
        listing = self._listings.get(replica)
        if listing is None or listing.done():  # thousands of calls may ask at once, and share one request
            listing = self._listings[replica] = asyncio.create_task(self._ask(replica))
            listing.add_done_callback(lambda done: done.cancelled() or done.exception())  # nobody may be left to look
        return await asyncio.shield(listing)

    async def glance(self, replicas: Sequence[Replica]) -> None:
        """Learn the name, if some replica gives it at once."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_GLANCE_TIMEOUT_S):
                await asyncio.gather(*map(self.find, replicas), return_exceptions=True)

    async def _ask(self, replica: Replica) -> str:
        try:
            async with asyncio.timeout(_LISTING_TIMEOUT_S):
                listing = await self._transport.send(replica, "/models")
        except TimeoutError:
            raise JudgeUnavailable(f"The judge at {replica.url}/models timed out.") from None
        match listing:
            case {"data": [{"id": str(name)}, *_]} if name:
                self.known = self.known or whole_text(name)
                return self.known
        raise JudgeRefused(f"The judge at {replica.url}/models lists no model. Set judge_model.")
