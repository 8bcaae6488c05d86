import pytest

from genrm_gateway.scoring.comparison import Comparison
from genrm_gateway.scoring.pairings import Pair
from tests.rig.http import until
from tests.rig.rows import plain
from tests.rig.store import GOOD, result_of

FIRST, SECOND = Pair(0, 1, 0), Pair(1, 0, 0)


async def record(store, lease, pair, slots, comparison=GOOD):
    """Whether the comparison was taken."""
    lost = []
    lease.record(pair, comparison, slots, on_lost=lambda: lost.append(pair))
    await store.groups.totals()
    return not lost


async def test_the_oldest_cohorts_are_claimed_first_and_only_as_many_as_there_is_room_for(store):
    for row in (plain("old", "ab")[0], *plain("middle", "ab"), *plain("new", "ab"), plain("old", "ab")[1]):
        await store.submit(row)
    claims, still_queued = await store.leases.claim(3)
    assert ([lease.group_id for lease, _ in claims], still_queued) == (["old", "middle"], 1)


async def test_a_stale_lease_holder_cannot_publish(store_with):
    store = await store_with(lease_s=0.01)
    await store.fill("g")
    [(stale, dossier)] = await store.claim()
    assert await record(store, stale, FIRST, dossier.cohort.slots)
    await until(lambda: store.leases.sweep(judge_answered=False, reclaim=True))
    [(_, inherited)] = await store.claim()
    assert inherited.comparisons == {FIRST: GOOD}
    assert not await record(store, stale, SECOND, dossier.cohort.slots)
    assert await stale.conclude(dossier.cohort, 1, result_of([1.0, 1.0]), {}) == "lost"
    assert await stale.renew(2, {0, 1}) is None


async def test_a_slow_holder_goes_on_if_nobody_has_taken_over(store_with):
    store = await store_with(lease_s=0.01)
    await store.fill("g")
    [(lease, _)] = await store.claim()
    await until(lambda: store.leases.sweep(judge_answered=False, reclaim=True))
    assert await lease.renew(2, {0, 1})
    assert await store.claim() == []


async def test_a_verdict_and_a_result_count_only_for_the_answers_that_they_were_made_on(store):
    await store.fill("g")
    [(lease, dossier)] = await store.claim()
    await store.redis.hset(f"{store.link.prefix}cohort:g", "slot:1", "as after a lost write and another row")
    assert not await record(store, lease, FIRST, dossier.cohort.slots)
    assert await lease.conclude(dossier.cohort, 0, result_of([1.0, 1.0]), {}) == "lost"


async def test_a_conclusion_notices_comparisons_that_redis_has_lost(store):
    await store.fill("g")
    [(lease, dossier)] = await store.claim()
    assert await lease.conclude(dossier.cohort, 2, result_of([1.0, 1.0]), {}) == "gaps"


async def test_a_retry_keeps_the_good_verdicts_only(store):
    await store.fill("g")
    [(lease, dossier)] = await store.claim()
    await record(store, lease, FIRST, dossier.cohort.slots)
    await record(store, lease, SECOND, dossier.cohort.slots, Comparison(None, "unusable", "No verdict.", 4))
    await lease.conclude(dossier.cohort, 2, "The judge babbles.", {})
    await store.groups.change("retry", "g", 0)
    [(_, again)] = await store.claim()
    assert (again.comparisons, again.texts) == ({FIRST: GOOD}, dossier.texts)


async def test_the_first_model_named_is_the_cohorts_for_good(store):
    await store.fill("g")
    [(lease, _)] = await store.claim()
    assert [await lease.fix_model(name) for name in ("first", "second")] == ["first", "first"]


async def test_a_claim_or_a_conclusion_whose_reply_was_lost_counts_once(store):
    await store.fill("g")
    first, again = [await store.link.call("claim", "process", "token", 10**7, 9, patience_s=0) for _ in range(2)]
    assert first == again
    assert [claim[0] for claim in again[1]] == ["g"]

    await store.fill("h")
    [(lease, dossier)] = await store.claim()
    for _ in range(2):
        assert await lease.conclude(dossier.cohort, 0, result_of([1.0, 2.0]), {"slots": 2}) == "concluded"
    assert ((await store.groups.totals()).health, len(store.finished)) == ({"slots": 2}, 1)


async def test_a_cancel_whose_reply_was_lost_is_still_done(store):
    await store.fill("g")
    calls = [await store.link.call("cancel", "g", 0, request, patience_s=0) for request in ("one", "one", "two")]
    assert [reply[0] for reply in calls] == ["done", "done", "wrong_state"]


@pytest.mark.parametrize("step", [("delete", "g", "request", 10**7), ("reset", "request", 10**7, "")])
async def test_a_repeated_delete_spares_the_group_that_was_sent_since(store, step):
    await store.fill("g")
    await store.link.call(*step, patience_s=0)
    assert await store.fill("g", "cd") == ["accepted"] * 2
    await store.link.call(*step, patience_s=0)
    assert (await store.dossier("g")).cohort.state == "evaluating"
