"""What to know about a store before trusting a run to it."""

import contextlib
from dataclasses import dataclass

from redis import exceptions

from genrm_gateway.errors import CannotStart, StoreUnavailable
from genrm_gateway.store.connection import Connection, connect
from genrm_gateway.store.scripts import format_check
from genrm_gateway.store.trouble import describe_trouble, will_pass


@dataclass(frozen=True, slots=True)
class StoreReport:
    address: str
    warnings: list[str]


async def inspect_store(url: str, namespace: str) -> StoreReport:
    """Raises StoreUnavailable for what may pass, and CannotStart for what will not: a wrong URL, password or format."""
    connection = connect(url)
    try:
        return await _inspect(connection, namespace)
    except (exceptions.RedisError, OSError) as error:
        lasting = isinstance(error, exceptions.AuthenticationError) or not will_pass(error)
        raise (CannotStart if lasting else StoreUnavailable)(describe_trouble(connection, error)) from None
    finally:
        await connection.close()


async def _inspect(connection: Connection, namespace: str) -> StoreReport:
    redis = connection.redis
    await redis.execute_command(*format_check(namespace))  # type: ignore[no-untyped-call]
    warnings = []
    with contextlib.suppress(exceptions.ResponseError):  # hosted servers may forbid INFO
        policy = (await redis.info("memory")).get("maxmemory_policy", "noeviction")
        if policy != "noeviction":
            warnings.append(
                f"The store's maxmemory-policy is {policy}, so it may throw away waiting rows and paid verdicts. "
                "Set it to noeviction."
            )
    return StoreReport(connection.address, warnings)
