import asyncio
import math

import pytest

from tests.rig.http import rewards
from tests.rig.judge import ring_rewards
from tests.rig.rows import cohort, expected, response


def comparison(texts):
    return {"conversation_history": [{"role": "user", "content": "Hi"}], "response_objs": list(map(response, texts))}


@pytest.mark.parametrize("prefix", ["", "/ng-rollout/3-1", "/ng-rollout/3-1/training-token-capture"])
async def test_gyms_routes_answer_with_and_without_its_prefix(api, prefix):
    rows, session = cohort(), {"resources_session_id": "s"}
    assert rewards(await asyncio.gather(*(api.post(f"{prefix}/verify", row) for row in rows))) == expected(rows)
    assert await api.post(f"{prefix}/seed_session", rows[0]) == (200, {})
    assert await api.post(f"{prefix}/close_session", session | {"episode_id": {}}) == (200, session)
    assert await api.get(f"{prefix}/reverify_mode") == (200, "unsupported")
    assert (await api.get(f"{prefix}/")).status == 200


async def test_unknown_routes_and_methods_get_the_usual_error_shape(api):
    replies = [await api.get(path) for path in ("/nothing", "/verify")]
    assert [(status, body["code"]) for status, body in replies] == [(404, "not_found"), (405, "method_not_allowed")]


async def test_compare_scores_a_list_and_stores_nothing(api):
    body = (await api.post("/compare", comparison("abc"))).body
    assert body["rewards"] == ring_rewards("abc")
    assert [(pair["response_i"], pair["response_j"]) for pair in body["comparison_results"]] == [(0, 1), (1, 2), (2, 0)]
    assert "tiebreak_usage_rate" in body["metrics"]
    assert [(await api.post("/compare", comparison(texts))).body["rewards"] for texts in ("", "a")] == [[], [3]]
    assert sum((await api.stats())["cohorts"].values()) == 0


@pytest.mark.parametrize("script", [{"when": {"b": 400}}, {"always": 500}, {"always": "no idea"}])
async def test_compare_is_503_if_any_answer_has_no_score(api, judge, script):
    await judge.set(**script)
    status, body = await api.post("/compare", comparison("abcd"))
    assert (status, body["code"]) == (503, "judge_failed")


async def test_compare_frees_the_judge_when_its_caller_goes(api, judge):
    await judge.set(hold=True)
    caller = asyncio.create_task(api.post("/compare", comparison("abc")))
    await judge.until(in_flight=3)
    caller.cancel()
    await judge.until(in_flight=0)


async def test_compare_names_what_is_wrong(api):
    for name, value in [("response_objs", None), ("response_objs", [response("a")] * 257), ("conversation_history", 1)]:
        status, body = await api.post("/compare", comparison("ab") | {name: value})
        assert (status, name in body["detail"]) == (422, True)


async def test_aggregate_metrics_cover_numeric_fields_of_unmasked_rows(api):
    extras = {"flag": True, "_hidden": 7, "text": "x", "loss": math.nan, "response": {"usage": {"output_tokens": 9}}}
    rows = [
        {"_ng_task_index": task, "reward": reward, "mask_sample": reward == 100} | extras
        for task, reward in [(1, 6), (0, 1), (0, 2), (1, 100)]
    ]
    body = (await api.post("/aggregate_metrics", {"verify_responses": rows})).body
    assert body["key_metrics"] == {"mean/reward": 3, "mean/flag": 1, "mean/output_tokens": 9}
    overall = [body["agent_metrics"][f"{kind}/reward"] for kind in ("max", "min", "median", "std")]
    assert overall == [6, 1, 2, pytest.approx(math.sqrt(7))]
    by_task = [
        (task["_ng_task_index"], task["mean/reward"], task["std/reward"]) for task in body["group_level_metrics"]
    ]
    assert by_task == [(0, 1.5, pytest.approx(math.sqrt(0.5))), (1, 6, 0)]
