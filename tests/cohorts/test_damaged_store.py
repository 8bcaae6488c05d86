"""A Redis with an eviction policy loses single keys, and a newer release may store what this one cannot read."""

import asyncio

import pytest

from tests.rig.http import rewards, until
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


async def test_a_cohort_with_an_unknown_key_or_value_is_never_judged_and_fails_saying_why(own_gateway, redis, judge):
    api, store = own_gateway(redis, cohort_evaluation_timeout_s=3), client(redis)
    changes = {
        "new_rule": ("texts", "rules", '{"new_rule": 1}'),
        "judge_api": ("texts", "rules", '{"judge_api": "not yet invented"}'),
        "audio": ("texts", "0", '{"text": "a", "audio": "x"}'),
        "video": ("texts", "prompt", '{"conversation": [], "video": "x"}'),
        "confidence": ("verdicts", "0:1:0", '{"scores": [1, 2], "confidence": 1}'),
    }
    for name, (key, field, value) in changes.items():
        await api.submit(plain(name, "ab")[:1])
        store.hset(f"genrm:{{default}}:{key}:{name}", field, value)
        await api.submit(plain(name, "ab")[1:])

    async def all_have_failed():  # the judge keeps answering, which would extend a deadline in the queue for ever
        assert (await api.scored("xy"))["rewards"] == ring_rewards("xy")
        return (await api.stats())["cohorts"]["failed"] == len(changes)

    await until(all_have_failed)
    for name in changes:
        assert name in (await api.cohort(name))["failure"]["reason"]
    assert {"".join(request["pair"]) for request in (await judge.seen())["requests"]} == {"xy", "yx"}
    assert api.process.log().count("cannot be read") == len(changes)

    await api.submit(plain("reading", "ab")[:1])
    store.hset("genrm:{default}:cohort:reading", "reading", '{"view": "hologram"}')
    status, refusal = await api.post("/v1/rollouts", {"rows": plain("reading", "ab")})
    assert (status, "hologram" in refusal["detail"]) == (503, True)


async def test_a_long_poll_does_not_outwait_its_time_for_a_store_that_is_away(own_gateway, redis):
    api = own_gateway(redis, store_outage_timeout_s=600)
    redis.kill()
    assert (await api.cohort("g", wait=0.1))["code"] == "store_unavailable"
