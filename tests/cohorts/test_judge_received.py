"""`on_collection_timeout: judge_received`. The tests bring the deadline forward, so that none depends on a clock."""

import asyncio

import pytest

from tests.rig.http import Api, cohort_path, rewards
from tests.rig.judge import ring_rewards
from tests.rig.processes import gateway
from tests.rig.rows import cohort, expected, new_id, plain
from tests.rig.store import BareStore

SETTINGS = {"namespace": "received", "on_collection_timeout": "judge_received", "num_rollouts_per_prompt": 4}
EAGER = {"judge_start": "eager", "comparison_strategy": "all_pairs"}


@pytest.fixture(scope="module")
def process(judge_process, shared_redis):
    with gateway(judge_process, shared_redis, profiles={"eager": EAGER}, **SETTINGS) as process:
        yield process


@pytest.fixture
def api(http, process, judge):
    return Api(http, process)


@pytest.fixture
async def time_out(shared_redis):
    async with BareStore(shared_redis.url, namespace="received") as store:
        yield lambda group: store.make_due("deadlines", group)


async def test_the_rows_that_came_are_judged_as_a_whole_group_and_a_late_one_is_masked(api, judge, time_out):
    a, b, lost, d = cohort(group := new_id())
    waiting = await api.park(a, b, d)
    await time_out(group)
    first, second, third = rewards(await asyncio.gather(*waiting))
    assert [first, second, third] == expected([a, b, d])
    before = await api.cohort(group)
    assert (before["rewards"], before["missing"], before["fingerprints"][2]) == (
        [first, second, None, third],
        [2],
        None,
    )

    late = (await api.verify(lost)).body
    assert (late["mask_sample"], late["reward"]) == (True, pytest.approx((first + second + third) / 3))
    after = await api.cohort(group)
    assert (after["rewards"], after["missing"], after["late"]) == (before["rewards"], [], [2])
    assert after["fingerprints"][2]
    again = await api.submit([lost, lost | {"response": cohort()[0]["response"]}])
    assert ([result["code"] or result["status"] for result in again], await judge.calls()) == (
        ["duplicate", "slot_conflict"],
        3,
    )


async def test_a_row_that_comes_while_its_siblings_are_judged_waits_with_them_and_changes_nothing(api, judge, time_out):
    await judge.set(hold=True)
    *rows, late = cohort(group := new_id())
    await api.submit(rows)
    await time_out(group)
    await judge.until(calls=3)
    [waiting] = await api.park(late)
    await judge.release()
    assert (await waiting).body["mask_sample"]
    assert (await api.cohort(group))["rewards"] == [*expected(rows), None]


@pytest.mark.parametrize("answered", [0, 6])
async def test_early_calls_outside_the_smaller_plan_are_cut_off_or_dropped(api, judge, time_out, answered):
    """Without slot 1 the plan shows three pairs in the other order, so those early calls are of no use."""
    await judge.set(hold=True, answer_before_hold=answered)
    a, _, *others = plain(group := new_id(), "abcde", judge_profile="eager")
    await api.submit([a, *others])
    await judge.until(calls=6, in_flight=6 - answered)
    await time_out(group)
    await judge.until(calls=9, in_flight=3 if answered else 6)
    await judge.release()
    view, whole = await api.cohort(group, wait=30), await api.scored("acde", judge_profile="eager")
    assert view["rewards"] == [whole["rewards"][0], None, *whole["rewards"][1:]]
    assert len(view["judgments"]) == 6


async def test_a_retry_judges_the_same_rows(api, judge, time_out):
    await judge.set(always=404)
    await api.submit(plain(group := new_id(), "abc")[:2])
    await time_out(group)
    assert (await api.cohort(group, wait=30))["failure"]["kind"] == "judge_failed"
    await judge.set()
    await api.post(f"{cohort_path(group)}/retry")
    assert (await api.cohort(group, wait=30))["rewards"] == [*ring_rewards("ab"), None]


@pytest.mark.parametrize(("texts", "came", "group"), [("abcd", 2, "half"), ("ab", 1, "alone"), ("abcd", 3, None)])
async def test_half_the_rows_or_rows_without_a_group_id_still_time_out(api, time_out, texts, came, group):
    group = (await api.submit(plain(group, texts)[:came]))[0]["group_id"]
    await time_out(group)
    assert (await api.cohort(group, wait=30))["failure"]["kind"] == "collection_timeout"
