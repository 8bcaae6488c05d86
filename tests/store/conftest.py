import contextlib

import pytest

from tests.rig import processes
from tests.rig.store import Store


@pytest.fixture(scope="session")
def shared_redis():
    with processes.redis() as process:
        yield process


@pytest.fixture
async def store_with(shared_redis):
    """Each store has a namespace of its own. A test fails if it leaves a key that would never expire."""
    async with contextlib.AsyncExitStack() as stack:
        stores = []

        async def store_with(**settings):
            stores.append(await stack.enter_async_context(Store(shared_redis.url, **settings)))
            return stores[-1]

        yield store_with
        for store in stores:
            assert {key for key, left in (await store.keys()).items() if left == -1} <= {"format"}


@pytest.fixture
async def store(store_with):
    return await store_with()
