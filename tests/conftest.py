"""`api` and `api_with(...)` are real gateways, shared between tests and reset after each. `judge` scripts theirs."""

import contextlib

import aiohttp
import pytest
from hypothesis import HealthCheck, settings

from tests.rig import processes
from tests.rig.http import Api, JudgeControl
from tests.rig.store import BareStore

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")

QUICK = {"num_rollouts_per_prompt": 4, "genrm_parse_retry_sleep_s": 0.01, "judge_outage_timeout_s": 0.5}


@pytest.fixture(scope="session")
def judge_process():
    with processes.judge() as process:
        yield process


@pytest.fixture(scope="session")
def shared_gateway(judge_process):
    running = {}
    with contextlib.ExitStack() as stack:

        def gateway(**settings):
            if (key := repr(sorted(settings.items()))) not in running:
                running[key] = stack.enter_context(processes.gateway(judge_process, **QUICK | settings))
            return running[key]

        yield gateway


@pytest.fixture
async def http():
    timeout = aiohttp.ClientTimeout(total=60)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=timeout) as session:
        yield session


@pytest.fixture
async def judge(http, judge_process):
    control = JudgeControl(http, judge_process)
    await control.set()
    return control


@pytest.fixture
async def api_with(http, shared_gateway, judge):
    used = []

    def api_with(**settings):
        used.append((Api(http, shared_gateway(**settings)), settings.get("api_key")))
        return used[-1][0]

    yield api_with
    for api, key in used:
        await api.post("/v1/reset", headers={"authorization": f"Bearer {key}"})
    await judge.release()
    await judge.until(in_flight=0)


@pytest.fixture
def api(api_with):
    return api_with()


@pytest.fixture
def redis():
    """A server of this test's own, to kill or fill."""
    with processes.redis() as process:
        yield process


@pytest.fixture
def own_gateway(http, judge_process, judge):
    """Start a gateway of this test's own, to kill or stop. Its `process` is on the Api that is returned."""
    with contextlib.ExitStack() as stack:

        def start(redis=None, **settings):
            return Api(http, stack.enter_context(processes.gateway(judge_process, redis, **QUICK | settings)))

        yield start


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
            stores.append(await stack.enter_async_context(BareStore(shared_redis.url, **settings)))
            return stores[-1]

        yield store_with
        for store in stores:
            assert {key for key, left in (await store.keys()).items() if left == -1} <= {"format"}


@pytest.fixture
async def store(store_with):
    return await store_with()
