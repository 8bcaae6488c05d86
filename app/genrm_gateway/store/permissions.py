"""Whether Redis lets this user do all that the gateway does, found out without changing anything."""

import re

from redis import exceptions
from redis.asyncio import Redis

# Every command that the gateway and its scripts use. KEY names a key that never exists, and each write is a no-op
# on such a key, or has an argument that Redis refuses after it has checked the permissions.
PROBES = (
    "PING",
    "TIME",
    "SCRIPT LOAD return",
    "EVAL return 1 KEY",
    f"EVALSHA {'0' * 40} 1 KEY",
    "PUBLISH CHANNEL check",
    "EXISTS KEY",
    "GET KEY",
    "PTTL KEY",
    "HEXISTS KEY field",
    "HGET KEY field",
    "HGETALL KEY",
    "HKEYS KEY",
    "HLEN KEY",
    "HMGET KEY field",
    "ZCARD KEY",
    "ZRANGE KEY 0 0",
    "ZRANGEBYSCORE KEY 0 0",
    "ZREVRANGE KEY 0 0",
    "ZREVRANGEBYSCORE KEY 0 0",
    "ZSCORE KEY member",
    "DEL KEY",
    "UNLINK KEY",
    "PEXPIREAT KEY 1",
    "RENAME KEY KEY",
    "SET KEY value XX",
    "HDEL KEY field",
    "HINCRBY KEY field no-number",
    "HSET KEY field value field-without-value",
    "ZADD KEY XX 0 member",
    "ZREM KEY member",
    "ZUNIONSTORE KEY 1 KEY",
)
_SUBSCRIBE_TIMEOUT_S = 5


async def try_every_command(redis: Redis, prefix: str) -> list[exceptions.ResponseError]:
    """The errors that Redis gives, those that the probes ask for included."""
    names = {"KEY": f"{prefix}nothing", "CHANNEL": f"{prefix}events"}
    pipeline = redis.pipeline(transaction=False)
    for probe in PROBES:
        pipeline.execute_command(*(names.get(word, word) for word in probe.split()))
    errors = [reply for reply in await pipeline.execute(raise_on_error=False) if isinstance(reply, Exception)]
    async with redis.pubsub() as subscription:
        try:
            await subscription.subscribe(names["CHANNEL"])
            await subscription.get_message(timeout=_SUBSCRIBE_TIMEOUT_S)
        except exceptions.ResponseError as error:
            errors.append(error)
    return errors  # type: ignore[return-value]


def missing_rule(error: exceptions.NoPermissionError, prefix: str) -> str:
    """The ACL rule that would allow what was refused."""
    if command := re.search(r"to run the '([^']+)' command", str(error)):
        return f"+{command[1]}"
    pattern = re.sub(r"[][*?\\ ]", "?", prefix)  # an ACL pattern is a glob, and cannot hold a space
    is_channel = re.search(r"to access .*\bchannels?\b", str(error).replace(prefix, ""))
    return f"&{pattern}events" if is_channel else f"~{pattern}*"
