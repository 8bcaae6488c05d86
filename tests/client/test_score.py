import asyncio
import random
from datetime import datetime

import numpy as np
import pydantic
import pytest
from aiohttp import web

from genrm_gateway import AsyncClient, GatewayError, Score
from tests.rig.http import cohort_path, until
from tests.rig.judge import ring_rewards
from tests.rig.rows import cohort, expected, new_id, plain


def rewards(scores):
    return [score.reward for score in scores]


def pairs(count):
    return [plain(new_id(), [f"left {number}", f"right {number}"]) for number in range(count)]


async def refusal(call):
    with pytest.raises(GatewayError) as raised:
        await call
    return raised.value


async def polled(api):
    await until(lambda: api.metric("genrm_waiters"))


async def test_shuffled_rows_of_many_groups_get_their_own_rewards(client):
    wanted = [pair for rows in [cohort(), *pairs(40)] for pair in zip(rows, expected(rows), strict=True)]
    random.Random(0).shuffle(wanted)
    wanted.append(wanted[0])
    assert rewards(await client.score(row for row, _ in wanted)) == [reward for _, reward in wanted]


async def test_no_rows_need_no_gateway(relay, relayed):
    assert (await relayed.score([]), relay.requests) == ([], [])


async def test_token_arrays_and_other_fields_stay_with_the_trainer(relay, relayed):
    rows = cohort(tokens=2000, extra={"tensor": np.zeros(9), "note": "private"})
    assert rewards(await relayed.score(rows)) == expected(rows)
    [body] = relay.bodies()
    assert len(body) < 2000 and b"private" not in body


async def test_reasoning_counts_for_shaping_in_both_kinds_of_row(api_with):
    api = api_with(group_reasoning_length_penalty_coeff=1)
    rows = [cohort(group, reasoning="x" * (n + 1), text=f"a{n}")[n] for group in "gv" for n in range(4)]
    texts = [row | {"reasoning": "x" * (n + 1)} for n, row in enumerate(plain("p", ["a0", "a1", "a2", "a3"]))]
    by_verify = [reply.body["reward"] for reply in await api.verify_all(rows[4:])]
    async with AsyncClient(api.url) as client:
        assert rewards(await client.score(rows[:4] + texts)) == by_verify * 2 != expected(texts) * 2


async def test_siblings_may_come_through_verify(api, client):
    rows = cohort(extra={"principle": "Be brief."})
    waiting = await api.park(*rows[:2])
    assert rewards(await client.score(rows[2:])) == expected(rows)[2:]
    assert [(await reply).body["reward"] for reply in waiting] == expected(rows)[:2]


async def test_any_text_is_a_group_id(client):
    ids = [".", "..", "a/../b", "a/0", "/", "a\nb", "a%2Fb", "?#&", " ", "组😀", "a/0/cancel", "x" * 256]
    groups = [plain(name, [f"left {at}", f"right {at}"]) for at, name in enumerate(ids)]
    scores = await client.score(row for rows in groups for row in rows)
    assert rewards(scores) == [reward for rows in groups for reward in expected(rows)]
    assert [(await client.cohort(name)).group_id for name in ids] == ids


async def test_nan_lone_surrogates_and_numpy_values_are_sent(client):
    prompt = [{"role": "user", "content": "half \ud83d", "weight": float("nan"), "turn": np.int64(1), "big": 2**70}]
    texts = ["a\\\udc00", np.str_("b"), "\ud83d\ude00"]
    rows = plain(np.int64(5), texts, prompt=prompt, group_attempt=np.int32(1), reasoning="\ud800")
    assert rewards(await client.score(rows)) == ring_rewards(["a\\?", "b", "😀"])


async def test_a_response_may_be_an_sdks_model(client):
    model, rows = pydantic.create_model("Response", output=list), cohort()
    assert rewards(await client.score(row | {"response": model(**row["response"])} for row in rows)) == expected(rows)


async def test_a_masked_slot_fails_alone(client, judge):
    await judge.set(when={"b": "no verdict"})
    scores = await client.score(plain(new_id(), "abcd"))
    assert scores[1] == Score(None, None, "judge_failed")
    assert all(score.failure is None and 1 <= score.score <= 5 for score in scores[:1] + scores[2:])


async def test_a_failed_cohort_is_a_value_each_time_and_spoils_no_other(client, judge):
    await judge.set(when={"left 0": "no verdict"})
    bad, good = pairs(2)
    for _ in range(2):
        scores = await client.score(bad + good)
        assert (scores[:2], rewards(scores[2:])) == ([Score(None, None, "judge_failed")] * 2, expected(good))


async def test_missing_siblings_end_in_a_collection_timeout(api_with):
    async with AsyncClient(api_with(cohort_collection_timeout_s=0.3).url) as client:
        assert await client.score(cohort()[:1]) == [Score(None, None, "collection_timeout")]


async def test_a_newer_attempt_supersedes_and_lends_no_reward(api, client):
    old, new = plain("g", "ab"), plain("g", "cd", group_attempt=1)
    waiting = asyncio.create_task(client.score(old[:1]))
    await polled(api)
    assert rewards(await client.score(new)) == expected(new)
    assert await waiting == [Score(None, None, "superseded")]
    assert (await refusal(client.score(old))).code == "stale_attempt"


@pytest.mark.parametrize(
    ("method", "path", "left"),
    [("DELETE", "/v1/groups/g", 404), ("POST", "/v1/reset", 404), ("POST", cohort_path("g") + "/cancel", 200)],
)
async def test_an_operators_cancellation_is_a_failure_and_is_not_undone(api, client, method, path, left):
    waiting = asyncio.create_task(client.score(cohort("g")[:1]))
    await polled(api)
    await api.call(method, path)
    assert await waiting == [Score(None, None, "cancelled")]
    assert (await api.get(cohort_path("g"))).status == left


@pytest.mark.parametrize(
    ("change", "code"),
    [({"response": "z"}, "slot_conflict"), ({"prompt": "z"}, "prompt_mismatch"), ({"group_size": 3}, "size_mismatch")],
)
async def test_a_refused_row_raises_with_its_code(client, change, code):
    await client.score(rows := plain(new_id(), "ab"))
    assert (await refusal(client.score([rows[0] | change]))).code == code


@pytest.mark.parametrize("change", [{"group_id": None}, {"response": None}, {"rollout_index": 2}, {"prompt": 3}])
async def test_an_invalid_row_is_named_before_any_is_sent(relay, relayed, change):
    first, second = plain(new_id(), "ab")
    error = await refusal(relayed.score([first, second | change]))
    assert (error.code, str(error)[:7], relay.requests) == ("invalid_row", "Row 1: ", [])


async def test_submissions_stay_under_the_gateways_body_limit(api_with, relay, relayed):
    relay.target = api_with(max_body_mb=0.01).url
    rows = plain(new_id(), [f"{number} " + "é" * 1500 for number in range(12)])
    assert rewards(await relayed.score(rows)) == expected(rows)
    assert len(relay.bodies()) == 4 and max(map(len, relay.bodies())) <= 0.01 * 2**20
    assert (await refusal(relayed.score(plain(new_id(), ["x" * 20_000])))).code == "body_too_large"


async def test_two_trainers_with_halves_of_more_groups_than_connections_both_finish(api, relay, relayed, client):
    groups = pairs(150)
    lefts, rights = zip(*groups, strict=True)
    first = asyncio.create_task(relayed.score(lefts))
    await polled(api)
    assert rewards(await client.score(reversed(rights))) == [expected(rows)[1] for rows in reversed(groups)]
    assert rewards(await first) == [expected(rows)[0] for rows in groups]
    assert len(relay.connections) <= 40


async def test_cohorts_that_never_finish_do_not_hide_one_that_has(api, client, monkeypatch):
    monkeypatch.setattr("genrm_gateway.client.routes._POLL_ROUND_S", 0.5)
    lefts = [left for left, _ in pairs(64)]
    stuck = asyncio.create_task(client.score(lefts))
    await polled(api)
    assert rewards(await client.score(rows := cohort())) == expected(rows)
    assert not stuck.done()
    stuck.cancel()


async def test_the_status_of_a_cohort_is_typed(api, client):
    left, right = plain("7", "ab")
    await api.submit([left])
    status = await client.cohort(7, wait=0.05)
    assert (status.state, status.received, status.missing, status.rewards) == ("collecting", [0], [1], None)
    assert isinstance(status.deadline_at, datetime) and not status.finished
    await api.submit([right])
    status = await client.cohort("7", 0, wait=1000)
    assert (status.finished, status.rewards, status.failure) == (True, ring_rewards("ab"), None)
    assert [(pair.response_i, pair.response_j) for pair in status.comparisons] == [(0, 1), (1, 0)]
    assert (await refusal(client.cohort("7", 1, wait=1000))).code == "not_found"


async def test_the_api_key_is_sent_and_a_wrong_one_is_not_retried(api_with):
    url, rows = api_with(api_key="secret").url, cohort()
    async with AsyncClient(url, api_key="secret\n") as right, AsyncClient(url, api_key="guess") as wrong:
        assert rewards(await right.score(rows)) == expected(rows)
        assert (await refusal(wrong.score(rows))).code == "unauthorized"


async def test_the_status_lists_judgments_and_why_a_slot_is_masked(client, judge):
    await judge.set(when={"b": "no verdict"})
    await client.score(plain("g", "abcd"))
    status = await client.cohort("g")
    troubles = {tuple(judgment.slots): (judgment.pass_index, judgment.trouble) for judgment in status.judgments}
    assert troubles == {(0, 1): (0, "unusable"), (1, 2): (0, "unusable"), (2, 3): (0, None), (3, 0): (0, None)}
    assert (list(status.mask_reasons), status.judge_profile) == ([1], None)


async def test_a_gateway_of_the_first_release_is_still_read(api, relay, relayed):
    newer = {"judgments", "judge_profile", "late", "base_scores", "mask_reasons", "can_retry", "max_batch_rows"}

    async def leave_out_newer_fields(request):
        if request.method != "GET":
            return None
        body = (await api.get(request.raw_path)).body
        return web.json_response({name: value for name, value in body.items() if name not in newer})

    relay.before = leave_out_newer_fields
    assert rewards(await relayed.score(rows := plain("g", "ab"))) == expected(rows)
    assert (await relayed.cohort("g")).judgments == []


async def test_a_row_that_comes_after_its_siblings_were_judged_is_masked_and_sent_once(api_with, relay, relayed):
    relay.target = api_with(cohort_collection_timeout_s=0.3, on_collection_timeout="judge_received").url
    rows = plain("g", "abcd")
    assert rewards(await relayed.score(rows[:3])) == ring_rewards("abc")
    assert await relayed.score(rows[3:]) == [Score(None, None, "judge_failed")]
    assert (len(relay.bodies()), (await relayed.cohort("g")).late) == (2, [3])
