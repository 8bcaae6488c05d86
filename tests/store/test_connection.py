import asyncio

import pytest

from genrm_gateway.errors import CannotStart
from genrm_gateway.store.connection import connect
from genrm_gateway.store.preflight import inspect_store
from tests.rig import processes
from tests.rig.http import rewards, until
from tests.rig.programs import needs
from tests.rig.redis_variants import client, sentinel, tls_redis
from tests.rig.rows import cohort, expected

SECRET = "hunter2"


@pytest.mark.parametrize(
    ("url", "address"),
    [
        (f"redis://user:{SECRET}@store:6379/2", "redis://store:6379/2"),
        (f"valkeys://store?password={SECRET}", "rediss://store"),
        (f"unix://:{SECRET}@/run/store.sock", "unix:///run/store.sock"),
        (f"rediss+sentinel://:{SECRET}@a:1,b/run/3?sentinel_password={SECRET}", "rediss+sentinel://a:1,b/run/3"),
    ],
)
def test_the_address_that_is_shown_holds_no_password(url, address):
    assert connect(url).address == address


@pytest.mark.parametrize(
    "url",
    [
        f"store:6379?password={SECRET}",
        f"http://:{SECRET}@store",
        f"redis://:{SECRET}/x@store",
        f"redis://:1?{SECRET}@store",
        f"redis://:{SECRET}#x@store",
        f"redis://:{SECRET}@store?nonsense=1",
        f"redis+sentinel://:{SECRET}@store",
    ],
)
def test_a_malformed_url_is_refused_without_being_quoted(url):
    with pytest.raises(CannotStart, match="redis_url must look like") as refusal:
        connect(url)
    assert SECRET not in str(refusal.value)


async def test_a_wrong_password_stops_the_start_and_an_evicting_store_draws_a_warning():
    with processes.redis("--requirepass", SECRET, "--maxmemory-policy", "allkeys-lru") as redis:
        for login in ("", ":wrong@"):
            with pytest.raises(CannotStart, match="redis_url"):
                await inspect_store(redis.url.replace("//", f"//{login}"), "default")
        report = await inspect_store(redis.url.replace("//", f"//:{SECRET}@"), "default")
    assert "allkeys-lru" in report.warnings[0]


@needs("redis-server", "openssl")
async def test_a_store_behind_tls_and_a_password_serves_and_keeps_its_secret(own_gateway):
    with tls_redis(SECRET) as redis:
        api, rows = own_gateway(redis), cohort()
        assert rewards(await api.verify_all(rows)) == expected(rows)
        shown = [await api.stats()]
    shown += [await api.get(path) for path in ("/ready", "/v1/stats", "/v1/cohorts", "/metrics")]
    assert [reply.status for reply in shown[1:]] == [503, 503, 503, 200]
    assert SECRET not in str(shown) + api.process.log()


async def test_waiting_rows_come_through_a_sentinel_failover(own_gateway, judge):
    login = ("--requirepass", SECRET, "--masterauth", SECRET, "--repl-diskless-sync-delay", "0")
    with (
        processes.redis(*login) as primary,
        processes.redis(*login, "--replicaof", "127.0.0.1", primary.port) as replica,
    ):
        await until(lambda: client(replica, password=SECRET).info("replication")["master_link_status"] == "up")
        with sentinel(primary, SECRET, "watch3r") as watcher:
            api, collecting, being_judged = own_gateway(watcher), cohort(), cohort()
            await judge.set(hold=True)
            waiting = await api.park(*collecting[:2], *being_judged)
            await until(lambda: client(watcher, password="watch3r").sentinel_slaves("run"))
            primary.kill()
            await judge.release()
            replies = await asyncio.gather(*waiting[:2], *map(api.verify, collecting[2:]), *waiting[2:])
            assert rewards(replies) == expected(collecting) + expected(being_judged)
            assert client(replica, password=SECRET).info("replication")["role"] == "master"
    assert SECRET not in api.process.log()
    assert "watch3r" not in api.process.log()
