import asyncio

import aiohttp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conftest import QUICK
from tests.rig import processes
from tests.rig.http import Api, rewards, until
from tests.rig.judge import verdict_text
from tests.rig.rows import cohort, expected, new_id, plain, row

SHAPED = {"comparison_strategy": "all_pairs", "num_judges_per_comparison": 2, "group_answer_length_penalty_coeff": 0.3}


async def test_pairs_are_judged_while_stragglers_generate(api_with, judge):
    api, rows = api_with(judge_start="eager"), cohort()
    waiting = await api.park(*rows[:3])
    await judge.until(calls=2, in_flight=0)
    assert not any(task.done() for task in waiting)
    assert rewards(await asyncio.gather(*waiting, api.verify(rows[3]))) == expected(rows)
    assert await judge.calls() == 4


@pytest.mark.parametrize(("reply", "calls"), [(404, 1), ("no idea", 4)])
async def test_trouble_while_collecting_is_asked_again_once_complete(api_with, judge, reply, calls):
    api, rows = api_with(judge_start="eager"), cohort()
    before = await api.metric("genrm_judge_errors_total")
    await judge.set(always=reply)
    waiting = await api.park(*rows[:2])

    async def it_has_given_up():
        return await api.metric("genrm_judge_errors_total") == before + calls

    await until(it_has_given_up)
    await judge.set()
    assert rewards(await asyncio.gather(*waiting, *map(api.verify, rows[2:]))) == expected(rows)
    assert await judge.calls() == 4


async def test_a_late_verdict_on_a_deleted_group_counts_for_nothing(api_with, judge):
    api, rows = api_with(judge_start="eager"), cohort(group := new_id())
    await judge.set(hold=True, when={"first try": verdict_text(1, 1, 6)})
    await api.submit([row(group, 0, "first try"), rows[1]])
    await judge.until(calls=1)
    await api.call("DELETE", f"/v1/groups/{group}")
    waiting = await api.park(*rows)
    await judge.release()
    assert rewards(await asyncio.gather(*waiting)) == expected(rows)


async def test_a_baseline_is_judged_from_the_first_row_and_gets_no_reward(api_with, judge):
    api = api_with(judge_start="eager", comparison_mode="fixed_baseline")
    await judge.set(when={"a|base": verdict_text(5, 2, 1), "base|b": verdict_text(2, 2, 3)})
    rows = plain(group := new_id(), "ab", baseline_response="base")
    await api.submit(rows[:1])
    await judge.until(calls=1)
    await api.submit(rows[1:])
    assert (await api.cohort(group, wait=30))["rewards"] == [5, 1.5]
    assert (await api.scored("a", baseline_response="base"))["rewards"] == [5]


def test_rewards_depend_on_neither_arrival_order_nor_eagerness_nor_the_replica():
    with processes.judge() as one, processes.judge() as two:
        spread = {"judge_urls": [f"{one.url}/v1", f"{two.url}/v1"], "judge_max_concurrency": 2, "judge_start": "eager"}
        with (
            processes.gateway(one, **QUICK | SHAPED) as simple,
            processes.gateway(None, **QUICK | SHAPED | spread) as eager,
        ):

            async def score(process, texts, order):
                async with aiohttp.ClientSession() as http:
                    api, rows = Api(http, process), plain(group := new_id(), texts)
                    for index in order:
                        await api.submit([rows[index]])
                    return (await api.cohort(group, wait=30))["rewards"]

            @settings(max_examples=25)
            @given(st.lists(st.text(max_size=8), min_size=2, max_size=5), st.randoms())
            def check(texts, rng):
                order = list(range(len(texts)))
                shuffled = rng.sample(order * 2, 2 * len(order))
                wanted = asyncio.run(score(simple, texts, order))
                assert None not in wanted
                assert [asyncio.run(score(process, texts, shuffled)) for process in (simple, eager)] == [wanted] * 2

            check()
