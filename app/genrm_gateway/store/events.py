"""The scripts' news, on one subscription. News is only a hint to read the state again, so losing it costs only time."""

import asyncio
import contextlib
from collections.abc import Callable

from redis.exceptions import RedisError

from genrm_gateway.store.link import RETRY_PAUSE_S, Link

_PING_AFTER_S = 5


async def listen(link: Link, on_event: Callable[[str, str], None], on_gap: Callable[[], None]) -> None:
    """Call `on_event(event, group_id)` for ever, and `on_gap()` whenever news may have been missed."""
    while True:
        with contextlib.suppress(RedisError, OSError):
            await _follow(link, on_event, on_gap)
        on_gap()
        await asyncio.sleep(RETRY_PAUSE_S)


async def _follow(link: Link, on_event: Callable[[str, str], None], on_gap: Callable[[], None]) -> None:
    """Returns when a ping goes unanswered: a server that vanished never closes its connections."""
    async with link.connection.redis.pubsub() as subscription:
        await subscription.subscribe(f"{link.prefix}events")
        pinged = False
        while (message := await subscription.get_message(timeout=_PING_AFTER_S)) or not pinged:
            pinged = message is None
            if message is None:
                await subscription.ping()
            elif message["type"] == "subscribe":
                on_gap()
            elif message["type"] == "message":
                event, _, group_id = message["data"].partition(" ")
                on_event(event, group_id)
