"""A Redis with an eviction policy loses single keys, and a newer release may store what this one cannot read."""

import asyncio

import pytest

from tests.rig.http import rewards
from tests.rig.judge import ring_rewards
from tests.rig.redis_variants import client
from tests.rig.rows import cohort, expected, plain


async def test_a_group_that_was_evicted_leaves_no_verdict_to_its_successor(own_gateway, redis):
    api = own_gateway(redis)
    assert ring_rewards("ad") != ring_rewards("da")
    for texts in ("ad", "da"):
        await api.submit(plain("g", texts))
        assert (await api.cohort("g", wait=30))["rewards"] == ring_rewards(texts)
        assert client(redis).delete("genrm:{default}:cohort:g")


@pytest.mark.parametrize("judge_start", ["complete", "eager"])
async def test_waiters_rebuild_a_cohort_whose_texts_were_evicted(own_gateway, redis, judge_start):
    api, rows = own_gateway(redis, judge_start=judge_start), cohort("g")
    waiting = await api.park(*rows[:3])
    assert client(redis).delete("genrm:{default}:texts:g")
    assert rewards(await asyncio.gather(*waiting, api.verify(rows[3]))) == expected(rows)


async def test_a_cohort_that_cannot_be_read_holds_up_no_other(own_gateway, redis):
    api, strange, sound = own_gateway(redis), plain("strange", "ab"), plain("sound", "ab")
    await api.submit(strange[:1])
    client(redis).hset("genrm:{default}:texts:strange", "rules", '{"judge_api": "not yet invented"}')
    await api.submit([strange[1], *sound])
    assert (await api.cohort("sound", wait=10))["rewards"] == ring_rewards("ab")
    assert "cannot be read" in api.process.log()


async def test_a_long_poll_does_not_outwait_its_time_for_a_store_that_is_away(own_gateway, redis):
    api = own_gateway(redis, store_outage_timeout_s=600)
    redis.kill()
    assert (await api.cohort("g", wait=0.1))["code"] == "store_unavailable"
