import asyncio
import json
import math

import pytest

from tests.rig.http import rewards, until
from tests.rig.judge import verdict_text
from tests.rig.rows import cohort, expected, new_id, row


async def test_a_reply_is_the_echo_the_coordinates_and_the_reward(api):
    rows = cohort(group := new_id(), attempt=3, tokens=16, extra={"agent_ref": {}, "_ng_failure_class": "stale"})
    reply = (await api.verify_all(rows[::-1]))[2]
    assert reply.body == {
        "responses_create_params": rows[1]["responses_create_params"],
        "response": rows[1]["response"],
        "reward": expected(rows)[1],
        "reward_score_raw": expected(rows)[1],
        "genrm_parse_failure_rate_per_group": 0,
        "mask_sample": False,
        "failure_kind": None,
        "failure_reason": None,
        "_ng_group_id": group,
        "_ng_group_attempt": 3,
        "_ng_rollout_index": 1,
    }


@pytest.mark.parametrize("settings", [{}, {"waiting_memory_mb": 0}])
async def test_what_strict_json_refuses_comes_back_unchanged(api_with, settings):
    rows = cohort(tokens=20_000)
    rows[0]["response"]["output"][0]["generation_log_probs"][1:3] = [-math.inf, math.nan]
    rows[1]["response"]["output"][0]["content"][0]["text"] = "cut \ud83d"
    rows[2]["response"]["seed"] = 2**70 + 1
    rows[3]["responses_create_params"]["temperature"] = math.inf
    replies = await api_with(**settings).verify_all(rows)
    assert rewards(replies) == expected(rows)
    for name in ("response", "responses_create_params"):
        assert [json.dumps(reply.body[name]) for reply in replies] == [json.dumps(one[name]) for one in rows]


async def test_duplicates_wait_or_replay_with_no_new_judge_call(api, judge):
    rows = cohort(tokens=8)
    waiting = await api.park(rows[0], rows[0], *rows[1:3])
    assert await judge.calls() == 0
    assert rewards(await asyncio.gather(*waiting, api.verify(rows[3]))) == expected(rows)[:1] + expected(rows)
    assert rewards([await api.verify(json.dumps(rows[2], sort_keys=True, indent=2))]) == [expected(rows)[2]]
    assert await judge.calls() == 4


async def test_each_refusal_has_its_code_and_changes_nothing(api):
    rows = cohort(group := new_id(), attempt=1)
    waiting = await api.park(rows[0])
    refused = {
        (422, "invalid_row"): row(group, 4, attempt=2, prompt="Other."),
        (409, "prompt_mismatch"): row(group, 1, attempt=2, extra={"principle": "Other."}),
        (409, "stale_attempt"): row(group, 1, extra={"_ng_group_size": 2}),
        (409, "size_mismatch"): row(group, 0, "other", attempt=1, extra={"_ng_group_size": 2}),
        (409, "slot_conflict"): row(group, 0, attempt=1, tokens=4),
    }
    assert [(status, body["code"]) for status, body in await api.verify_all(refused.values())] == list(refused)
    assert rewards(await asyncio.gather(*waiting, *map(api.verify, rows[1:]))) == expected(rows)


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"null", b"\xff\xfe", b'{"a":"\xff"}', b'{"prompt":"a","response":"b"}']
)
async def test_a_body_that_is_no_gym_row_is_422(api, body):
    status, reply = await api.verify(body)
    assert (status, reply["code"]) == (422, "invalid_row")


async def test_a_newer_attempt_releases_the_waiters_and_frees_the_judge(api, judge):
    await judge.set(hold=True)
    waiting = await api.park(*cohort(group := new_id()))
    await judge.until(in_flight=4)
    await api.submit([row(group, 0, attempt=1)])
    assert [(reply.status, reply.body["code"]) for reply in await asyncio.gather(*waiting)] == [(503, "superseded")] * 4
    await judge.until(in_flight=0)


async def test_a_disconnect_frees_the_waiter_and_keeps_the_slot(api):
    rows = cohort()
    (await api.park(rows[0]))[0].cancel()

    async def nothing_is_held():
        return await api.metric("genrm_waiters") == await api.metric("genrm_waiting_bytes") == 0

    await until(nothing_is_held)
    assert rewards(await api.verify_all(rows[1:])) == expected(rows)[1:]


async def test_a_timeout_names_the_missing_slots_and_stays(api_with):
    api, rows = api_with(cohort_collection_timeout_s=0.3), cohort(extra={"_ng_group_size": 64})
    await api.submit(rows[:1] + rows[3:])
    for late in (rows[0], rows[1]):
        status, body = await api.verify(late)
        assert (status, body["code"]) == (503, "collection_timeout")
        assert "Missing slots: 1, 2, 4-63." in body["detail"]


class TestRowsWithoutAGroupId:
    @staticmethod
    def run(number):
        return [row(None, index, f"run {number} answer {index}", extra={"_ng_task_index": 7}) for index in range(4)]

    async def test_a_rerun_opens_the_next_attempt(self, api):
        for number in range(3):
            replies = await api.verify_all(rows := self.run(number))
            assert rewards(replies) == expected(rows)
            assert {reply.body["_ng_group_attempt"] for reply in replies} == {number}

    async def test_a_late_repeat_of_the_last_run_takes_no_slot_in_this_one(self, api):
        first, second = self.run(0), self.run(1)
        await api.verify_all(first)
        waiting = await api.park(second[0])
        assert rewards([await api.verify(first[1])]) == [expected(first)[1]]
        assert rewards(await asyncio.gather(*waiting, *map(api.verify, second[1:]))) == expected(second)

    async def test_a_rerun_follows_a_judge_failure(self, api, judge):
        await judge.set(always=404)
        assert all(reply.body["mask_sample"] for reply in await api.verify_all(self.run(0)))
        await judge.set()
        assert rewards(await api.verify_all(self.run(1))) == expected(self.run(1))

    async def test_after_a_timeout_stragglers_open_nothing_and_are_told_how_to_delete(self, api_with):
        api = api_with(cohort_collection_timeout_s=0.3)
        await api.verify(self.run(0)[0])
        status, body = await api.verify(self.run(1)[1])
        assert (status, body["code"]) == (503, "collection_timeout")
        assert (await api.call("DELETE", body["detail"].rpartition("DELETE ")[2])).status == 204
        assert [result["status"] for result in await api.submit(self.run(1))] == ["accepted"] * 4


async def test_a_failed_cohort_gives_back_the_whole_row_masked(api, judge):
    await judge.set(always={"status": 418, "body": "x" * 5000})
    rows = cohort(extra={"instance_config": {"kept": 1}, "principle": "Be brief.", "reward": 5})
    status, body = (await api.verify_all(rows))[0]
    reason = body["failure_reason"]
    assert (status, "418" in reason, len(reason) <= 2000) == (200, True, True)
    assert body == rows[0] | {
        "reward": 0.0,
        "reward_score_raw": None,
        "genrm_parse_failure_rate_per_group": None,
        "mask_sample": True,
        "instance_config": {"kept": 1, "mask_sample": True},
        **dict.fromkeys(["failure_kind", "_ng_failure_class"], "judge_failed"),
        **dict.fromkeys(["failure_reason", "_ng_failure_judge_error", "_ng_failure_message"], reason),
    }


async def test_a_masked_slot_gets_the_mean_of_its_siblings(api, judge):
    await judge.set(when={"huge": 400, "a|b": verdict_text(5, 1, 1), "d|a": verdict_text(2, 4, 5)})
    group = new_id()
    a, b, huge, d = (
        r.body for r in await api.verify_all([row(group, *one) for one in enumerate(["a", "b", "huge", "d"])])
    )
    assert [(one["reward"], one["mask_sample"]) for one in (a, b, d)] == [(4.5, False), (1, False), (2, False)]
    assert (huge["reward"], huge["mask_sample"], huge["instance_config"]) == (2.5, True, {"mask_sample": True})
    assert "overflow" in huge["failure_reason"]
    assert "_ng_failure_class" not in huge


async def test_the_raw_score_leaves_shaping_out_and_unusable_pairs_are_counted(api_with, judge):
    await judge.set(always=verdict_text(3, 3, 3.5), when={"aa|aaa": "no idea"})
    group, api = new_id(), api_with(group_answer_length_penalty_coeff=0.6)
    shortest = (await api.verify_all([row(group, index, "a" * (index + 1)) for index in range(4)]))[0].body
    assert (shortest["reward_score_raw"], shortest["genrm_parse_failure_rate_per_group"]) == (3, 0.25)
    assert shortest["reward"] == pytest.approx(3.3)


async def test_a_cohort_of_one_needs_no_judge(api, judge):
    assert rewards([await api.verify(row(new_id(), 0, extra={"_ng_group_size": 1}))]) == [3]
    assert await judge.calls() == 0
