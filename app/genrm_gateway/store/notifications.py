"""The scripts' notifications. Each is only a hint to read the state again, so losing one costs only time."""

import asyncio
import contextlib
from collections.abc import Callable

from redis.exceptions import RedisError

from genrm_gateway.store.pipeline import RETRY_PAUSE_S
from genrm_gateway.store.store import Store

_PING_AFTER_S = 5


async def listen(store: Store, on_event: Callable[[str, str], None], on_gap: Callable[[], None]) -> None:
    """Call `on_event(event, subject)` for ever, and `on_gap()` whenever notifications may have been missed.

    The subject of `work` is a profile's name. That of `row` and `finished` is a group's id.
    """
    while True:
        with contextlib.suppress(RedisError, OSError):
            await _follow(store, on_event, on_gap)
        on_gap()
        await asyncio.sleep(RETRY_PAUSE_S)


async def _follow(store: Store, on_event: Callable[[str, str], None], on_gap: Callable[[], None]) -> None:
    """Returns when a ping goes unanswered: a server that vanished never closes its connections."""
    async with store.connection.redis.pubsub() as subscription:
        await subscription.subscribe(f"{store.prefix}events")
        pinged = False
        while (message := await subscription.get_message(timeout=_PING_AFTER_S)) or not pinged:
            pinged = message is None
            if message is None:
                await subscription.ping()
            elif message["type"] == "subscribe":
                on_gap()
            elif message["type"] == "message":
                event, _, subject = message["data"].partition(" ")
                on_event(event, subject)
