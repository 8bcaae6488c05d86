import re
from collections import Counter

import pytest

from genrm_gateway.errors import CannotStart, StoreUnavailable
from genrm_gateway.scoring.calls import Call
from genrm_gateway.store.leases import Queue
from genrm_gateway.store.preflight import inspect_store
from genrm_gateway.store.scripts import SCRIPTS
from tests.rig.http import until
from tests.rig.rows import cohort, plain
from tests.rig.store import conclude, record


async def judge_all(store):
    for claim in await store.claim():
        assert await record(claim, Call((0, 1), 0))
        await conclude(claim, [1.0] * claim.cohort.size, 1, {"slots": 2})


async def test_token_arrays_and_reasoning_never_reach_redis_and_texts_go_at_completion(store):
    for row in cohort("g", tokens=4096, reasoning="private " * 1000):
        await store.submit(row)
    texts = await store.redis.hgetall(f"{store.prefix}texts:g")
    assert sum(map(len, texts.values())) < 2000
    assert "private" not in str(texts)
    await judge_all(store)
    assert "texts:g" not in await store.keys()


async def test_a_groups_keys_expire_together_and_after_its_deadline(store_with):
    timeouts = {"cohort_result_ttl_s": 60, "cohort_collection_timeout_s": 500, "cohort_evaluation_timeout_s": 900}
    store = await store_with(keep_texts_mb=1, **timeouts)
    await store.fill("g")
    await store.fill("g", group_attempt=1)
    [claim] = await store.claim()
    await record(claim, Call((0, 1), 0))
    keys = await store.keys()
    left = [keys[f"{part}:g"] for part in ("cohort", "texts", "verdicts", "history", "old_texts:0")]
    assert max(left) - min(left) < 30_000
    assert min(*left, *(keys[name] for name in ("deadlines", "leases", "cohorts", "kept", "kept_bytes"))) > 900_000


async def test_nothing_but_the_format_is_left_even_with_no_gateway_to_sweep(store_with):
    timeouts = {"cohort_result_ttl_s": 0.2, "cohort_collection_timeout_s": 2, "cohort_evaluation_timeout_s": 2}
    store = await store_with(keep_texts_mb=1, profiles={"other": {}}, **timeouts)
    await store.fill("judged")
    await judge_all(store)
    await store.fill("failed")
    await conclude((await store.claim())[0], "The judge is down.")
    await store.fill("queued", judge_profile="other")
    await store.fill("deleted")
    await store.groups.delete("deleted")
    for attempt in (0, 1):
        await store.submit(plain("replaced", "ab", group_attempt=attempt)[0])

    async def only_the_format():
        return await store.keys() == {"format": -1}

    assert await until(only_the_format)


async def test_sweeping_takes_expired_groups_out_of_the_counts(store_with):
    store = await store_with(cohort_result_ttl_s=0.05)
    await store.fill("short")
    await store.fill("short", group_attempt=1)
    await judge_all(store)
    await store.submit(plain("long", "ab")[0])

    async def only_the_live_group():
        await store.sweep()
        return sum((await store.totals()).cohorts.values()) == 1

    await until(only_the_live_group)
    assert await store.listed() == ["long"]


async def test_a_replaced_attempt_stays_listed_for_as_long_as_its_group(store):
    await store.fill("g")
    await store.fill("g", group_attempt=1)
    await store.make_due("expiry", "0:g")
    await store.sweep()
    assert await store.listed() == ["g", "g"]


async def test_what_an_evicted_cohort_left_behind_does_not_pass_for_its_successors(store):
    await store.fill("g")
    await record((await store.claim())[0], Call((0, 1), 0))
    await store.redis.delete(f"{store.prefix}cohort:g")
    await store.submit(plain("g", "cd")[0])
    assert (await store.read("g")).judgments() == {}
    assert +Counter((await store.totals()).cohorts) == {"collecting": 1}
    assert "leases" not in await store.keys()


async def test_a_queue_entry_whose_cohort_was_evicted_is_not_claimed_for_its_successor(store_with):
    store = await store_with(profiles={"other": {}})
    await store.fill("replaced", judge_profile="other")
    await store.fill("gone")
    await store.redis.delete(f"{store.prefix}cohort:replaced", f"{store.prefix}cohort:gone")
    assert await store.queue.claim(100) == ([], 0)
    await store.fill("replaced")
    assert await Queue(store.store, "other", 15).claim(100) == ([], 0)


async def test_a_sweep_forgets_the_lease_and_the_deadline_of_an_evicted_cohort(store):
    for group, index in (("g", "leases"), ("h", "deadlines")):
        await store.fill(group)
        await store.claim()
        await store.make_due(index, group)
        await store.redis.delete(f"{store.prefix}cohort:{group}")
    assert await store.sweep() == []
    assert not {"leases", "deadlines"} & (await store.keys()).keys()


async def test_a_row_that_comes_after_the_deadline_and_before_the_sweep_is_too_late(store):
    first, second = plain("g", "ab")
    await store.submit(first)
    await store.make_due("deadlines", "g")
    assert (await store.submit(second)).cohort.failure_kind == "collection_timeout"


async def test_a_group_keeps_its_last_64_attempts(store):
    for attempt in range(70):
        await store.submit(plain("g", "ab", group_attempt=attempt)[0])
    assert [found.group_attempt for found in await store.attempts("g")] == list(range(6, 70))
    assert len(await store.listed()) == 64
    assert (await store.submit(plain("g", "ab", group_attempt=5)[0])).outcome == "stale_attempt"


async def test_a_reset_takes_any_number_of_groups_and_spares_other_namespaces(store_with):
    ours, theirs = await store_with(keep_texts_mb=1), await store_with()
    await theirs.fill("0")
    await ours.fill("judged")
    await judge_all(ours)
    for group in range(450):
        await ours.submit(plain(str(group), "ab")[0])
    await ours.groups.reset()
    await ours.sweep()
    assert (await ours.keys()).keys() == {"format", "reset"}
    assert (await theirs.cohort("0")).state == "evaluating"


async def test_a_newer_stored_format_is_refused_by_name(store, shared_redis):
    await store.redis.set(f"{store.prefix}format", "3")
    with pytest.raises(CannotStart, match="stored format 3"):
        await inspect_store(shared_redis.url, store.settings.namespace)
    with pytest.raises(StoreUnavailable, match="stored format 3"):
        await store.fill("g")


def test_a_script_takes_exactly_the_arguments_that_it_declares_and_uses():
    for name, script in SCRIPTS.items():
        assert set(re.findall(r"\bargs\.(\w+)", script.source)) == set(script.argument_names), name
    with pytest.raises(TypeError, match="token"):
        SCRIPTS["release"].values({"audited": 0, "keep_bytes": 0, "id": "g"})
