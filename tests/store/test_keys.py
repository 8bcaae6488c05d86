import pytest

from genrm_gateway.errors import CannotStart, StoreUnavailable
from genrm_gateway.scoring.pairings import Pair
from genrm_gateway.store.preflight import inspect_store
from tests.rig.http import until
from tests.rig.rows import cohort, plain
from tests.rig.store import GOOD, result_of


async def judge_all(store):
    for lease, dossier in await store.claim():
        lease.record(Pair(0, 1, 0), GOOD, dossier.cohort.slots, on_lost=pytest.fail)
        await lease.conclude(dossier.cohort, 1, result_of([1.0] * dossier.cohort.size), {"slots": 2})


async def test_token_arrays_and_reasoning_never_reach_redis_and_texts_go_at_completion(store):
    for row in cohort("g", tokens=4096, reasoning="private " * 1000):
        await store.submit(row)
    texts = await store.redis.hgetall(f"{store.link.prefix}texts:g")
    assert sum(map(len, texts.values())) < 2000
    assert "private" not in str(texts)
    await judge_all(store)
    assert "texts:g" not in await store.keys()


async def test_a_groups_keys_expire_together_and_after_its_deadline(store_with):
    store = await store_with(cohort_result_ttl_s=1, cohort_collection_timeout_s=500, cohort_evaluation_timeout_s=900)
    await store.fill("g")
    await store.fill("g", group_attempt=1)
    [(lease, dossier)] = await store.claim()
    lease.record(Pair(0, 1, 0), GOOD, dossier.cohort.slots, on_lost=pytest.fail)
    await store.groups.totals()
    keys = await store.keys()
    left = [keys[f"{part}:g"] for part in ("cohort", "texts", "verdicts", "history")]
    assert max(left) - min(left) < 5_000
    assert min(*left, keys["deadlines"], keys["leases"], keys["cohorts"]) > 890_000


async def test_nothing_but_the_format_is_left_even_with_no_gateway_to_sweep(store_with):
    store = await store_with(cohort_result_ttl_s=0.2, cohort_collection_timeout_s=1, cohort_evaluation_timeout_s=1)
    await store.fill("judged")
    await judge_all(store)
    await store.fill("queued")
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
        await store.leases.sweep(judge_answered=False, reclaim=True)
        return sum((await store.groups.totals()).cohorts.values()) == 1

    await until(only_the_live_group)
    assert [found.group_id for found in (await store.groups.page("", "newest", "", 10))[0]] == ["long"]


async def test_a_reset_takes_any_number_of_groups_and_spares_other_namespaces(store_with):
    ours, theirs = await store_with(), await store_with()
    await theirs.fill("0")
    for group in range(450):
        await ours.submit(plain(str(group), "ab")[0])
    await ours.groups.reset()
    assert (await ours.keys()).keys() == {"format", "reset"}
    assert (await theirs.dossier("0")).cohort.state == "evaluating"


async def test_another_stored_format_is_refused_by_name(store, shared_redis):
    await store.redis.set(f"{store.link.prefix}format", "2")
    with pytest.raises(CannotStart, match="stored format 2"):
        await inspect_store(shared_redis.url, store.settings.namespace)
    with pytest.raises(StoreUnavailable, match="stored format 2"):
        await store.fill("g")
