import asyncio
import multiprocessing
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import genrm_gateway
from genrm_gateway import AsyncClient, Client, GatewayError
from tests.rig.http import until
from tests.rig.rows import cohort, expected


def assert_scores(client):
    rows = cohort()
    assert [score.reward for score in client.score(rows)] == expected(rows)


async def test_it_works_inside_a_running_loop(api):
    with Client(api.url) as client:
        client.score(rows := cohort("g"))
        assert client.cohort("g").rewards == expected(rows)
        with pytest.raises(GatewayError) as raised:
            client.cohort("g", 1)
    assert pickle.loads(pickle.dumps(raised.value)).code == "not_found"


async def test_threads_can_share_one(api):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(assert_scores, [Client(api.url)] * 8))


async def test_a_used_one_works_after_a_fork_and_after_pickling(api):
    assert_scores(client := Client(api.url))
    child = multiprocessing.get_context("fork").Process(target=assert_scores, args=[client])
    child.start()
    assert_scores(pickle.loads(pickle.dumps(client)))
    child.join()
    assert child.exitcode == 0


async def test_a_used_async_client_works_in_another_loop_and_after_pickling(client):
    async def score(some_client):
        async with some_client:
            return [score.reward for score in await some_client.score(rows)]

    await client.score(rows := cohort())
    assert await asyncio.to_thread(asyncio.run, score(client)) == expected(rows)
    assert await score(pickle.loads(pickle.dumps(client))) == expected(rows)


async def test_ctrl_c_ends_a_call_that_waits(api):
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"from genrm_gateway import Client; Client({api.url!r}).score({cohort()[:1]!r})"
    )
    trainer = await asyncio.create_subprocess_exec(sys.executable, "-c", script, stderr=subprocess.PIPE)
    await until(lambda: api.metric("genrm_waiters"))
    trainer.send_signal(signal.SIGINT)
    assert (await trainer.communicate())[1].endswith(b"KeyboardInterrupt\n")


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import genrm_gateway", {"httpx", "numpy"}),
        ("from genrm_gateway import *", {"fastapi", "redis", "uvicorn", "torch", "trl"}),
    ],
)
def test_importing_the_package_loads_only_what_is_used(statement, unwanted):
    script = f"{statement}; import sys; print(*sys.modules)"
    assert not unwanted & set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_every_public_name_is_in_the_reference(pytestconfig):
    reference = (pytestconfig.rootpath / "docs/python.md").read_text()
    assert [name for name in genrm_gateway.__all__ if f"`{name}" not in reference] == []
    assert AsyncClient.__name__ in dir(genrm_gateway)
