"""From a `redis_url` to a client: a single server, a Unix socket or Sentinel, with or without TLS."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from redis.asyncio import ConnectionPool, Redis, Sentinel
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from genrm_gateway.errors import CannotStart

Argument = str | bytes | int

_SENTINEL_PORT = 26379
_FORMS = (
    "redis_url must look like redis://[USER:PASSWORD@]HOST:PORT/DB, rediss://… for TLS, unix:///PATH, or "
    "redis+sentinel://HOST:PORT,HOST:PORT/SERVICE. Percent-encode any of / ? # @ in a password."
)


@dataclass(frozen=True, slots=True)
class Connection:
    redis: Redis = field(repr=False)
    address: str  # safe to show: no password and no query
    sentinels: list[Redis] = field(default_factory=list, repr=False)

    async def close(self) -> None:
        await self.redis.connection_pool.disconnect()
        for sentinel in self.sentinels:
            await sentinel.aclose()


def connect(url: str) -> Connection:
    """Opens no socket yet."""
    # redis-py's own retries are off: the pipeline repeats calls itself, in order and for a stated time.
    options = {"socket_timeout": 5, "socket_connect_timeout": 2, "retry": Retry(NoBackoff(), 0)}
    try:
        parts = urlsplit(url)
        scheme = parts.scheme.replace("valkey", "redis")
        if scheme != "unix" and "@" in parts.path + parts.query + parts.fragment:
            raise ValueError("part of a password would be taken for the host, and shown")
        address = f"{scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        url = f"{scheme}://{url.partition('://')[2]}"
        connection = (_sentinel if scheme.endswith("+sentinel") else _single)(url, address, options)
        connection.redis.connection_pool.make_connection()  # type: ignore[no-untyped-call]  # refuses unknown options
    except (ValueError, TypeError):  # their text may quote the password
        raise CannotStart(_FORMS) from None
    return connection


def _single(url: str, address: str, options: dict[str, Any]) -> Connection:
    pool = ConnectionPool.from_url(url, protocol=2, decode_responses=True, **options)
    return Connection(Redis(connection_pool=pool), address)


def _sentinel(url: str, address: str, options: dict[str, Any]) -> Connection:
    parts = urlsplit(url)
    credentials, at, hosts = parts.netloc.rpartition("@")
    service, _, db = parts.path.strip("/").partition("/")
    if not service or not hosts:
        raise ValueError("no service")
    primary: dict[str, Any] = options | dict(parse_url(f"redis://{credentials}{at}primary/{db}?{parts.query}"))
    del primary["host"]
    primary["ssl"] = parts.scheme.startswith("rediss")
    watchers = options | {name: value for name, value in primary.items() if name.startswith("ssl")}
    watchers |= {name: primary.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    nodes = [urlsplit(f"//{host}") for host in hosts.split(",")]
    sentinel = Sentinel(
        [(node.hostname or "", node.port or _SENTINEL_PORT) for node in nodes],
        sentinel_kwargs=watchers | {"protocol": 2},
    )
    redis = sentinel.master_for(service, protocol=2, decode_responses=True, **primary)
    return Connection(redis, address, sentinel.sentinels)
