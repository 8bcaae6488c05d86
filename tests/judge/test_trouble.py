"""Judge trouble as callers of a real gateway see it."""

import asyncio
import base64
import re

import pytest

from tests.rig import processes
from tests.rig.http import Api, JudgeControl, rewards, until
from tests.rig.judge import ring_rewards, verdict_text
from tests.rig.rows import cohort, expected, plain, response

FIVES = verdict_text(5, 5, 3.5)


async def test_passing_trouble_is_ridden_out(api_with, judge):
    await judge.set(script=[503, 429, 408, "no scores", {"status": 200, "body": "<html>"}])
    assert (await api_with(judge_outage_timeout_s=60).scored("abcd"))["rewards"] == ring_rewards("abcd")
    assert await judge.calls() == 9


@pytest.mark.parametrize(
    ("policy", "wanted"), [("skip", [5, 5, 5, 5]), ("default_score", [4, 4, 5, 5]), ("fail", None)]
)
async def test_a_reply_that_stays_unusable_follows_the_policy(api_with, judge, policy, wanted):
    await judge.set(always=FIVES, when={"a|b": "no idea"})
    finished = await api_with(on_unusable_verdict=policy).scored("abcd")
    assert (finished["rewards"], await judge.calls()) == (wanted, 7)
    assert [(pair["response_i"], pair["trouble"]) for pair in finished["troubles"]] == [(0, "unusable")]


@pytest.mark.parametrize(("policy", "wanted"), [("default_score", [5, None, 5, 5]), ("fail", None)])
async def test_an_overflow_is_never_asked_again_or_filled_in(api_with, judge, policy, wanted):
    await judge.set(always=FIVES, when={"b": 400})
    assert (await api_with(on_unusable_verdict=policy).scored("abcd"))["rewards"] == wanted
    assert (await judge.seen())["repeated"] == 0


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ({"always": 500}, "HTTP 500"),
        ({"always": 422}, "HTTP 422"),
        ({"always": {"status": 307, "headers": {"location": "/health"}}}, "HTTP 307"),
        ({"always": 400}, "overflow"),
        ({"always": "Both are fine."}, "no verdict"),
        ({"cut_off": True}, "cut off"),
    ],
)
async def test_a_judge_that_gives_no_verdict_fails_the_cohort_naming_url_and_cause(api, judge, script, cause):
    await judge.set(**script)
    failure = (await api.scored("ab"))["failure"]
    assert (failure["kind"], judge.url in failure["reason"], cause in failure["reason"]) == ("judge_failed", True, True)


async def test_a_silent_judge_fails_the_judged_and_the_queued_at_their_deadlines(own_gateway, judge):
    api = own_gateway(judge_max_concurrency=1, cohort_evaluation_timeout_s=0.5)
    await judge.set(hold=True)
    await api.submit([row for group in "abc" for row in plain(group, "xy")])
    reasons = [(await api.cohort(group, wait=30))["failure"]["reason"] for group in "ac"]
    assert ["of its first call" in reasons[0], "answered no call" in reasons[1]] == [True, True]
    await judge.until(in_flight=0)


async def test_time_in_the_queue_fails_no_cohort_and_the_oldest_go_first(own_gateway, judge):
    api, groups = own_gateway(judge_max_concurrency=2, cohort_evaluation_timeout_s=2), [f"{n:02}" for n in range(25)]
    await judge.set(delay_s=0.12)
    await api.submit([row for group in groups for row in plain(group, [f"{group} x", f"{group} y"])])
    assert {(await api.cohort(group, wait=30))["state"] for group in groups} == {"completed"}
    seen = await judge.seen()
    asked = [int(request["pair"][0][:2]) for request in seen["requests"]]
    assert seen["peak"] == 2
    assert all(abs(group - place // 2) <= 1 for place, group in enumerate(asked))


async def test_cohorts_move_off_a_dead_replica_and_come_back_with_it(http, judge, own_gateway):
    with processes.judge() as second:
        api = own_gateway(judge_urls=[f"{judge.url}/v1", f"{second.url}/v1"], judge_outage_timeout_s=0)
        second.kill()
        for _ in range(4):
            assert rewards(await api.verify_all(rows := cohort())) == expected(rows)
        assert [replica["healthy"] for replica in (await api.stats())["judges"]] == [True, False]
        await asyncio.to_thread(second.start)

        async def it_is_used_again():
            await api.scored("ab")
            return await JudgeControl(http, second).calls()

        await until(it_is_used_again)
        assert [api.process.log().count(line) for line in ("could not be reached", "answers again")] == [1, 1]


async def test_serve_starts_while_the_judge_is_down_and_learns_its_model_later(http):
    late = processes.judge()
    with processes.gateway(late, num_rollouts_per_prompt=4) as gateway:
        api, rows = Api(http, gateway), cohort()
        waiting = await api.park(*rows)
        assert (await api.stats())["judge_model"] is None
        with late:
            assert rewards(await asyncio.gather(*waiting)) == expected(rows)
            assert {request["model"] for request in (await JudgeControl(http, late).seen())["requests"]} == {"judge"}


async def test_the_judges_secrets_reach_no_reply_metric_or_log(own_gateway, judge):
    urls = [f"{judge.url}/v1?key=hunter2", judge.url.replace("//", "//user:hunter2@")]
    api, login = own_gateway(judge_urls=urls, judge_api_key="hunter2"), base64.b64encode(b"user:hunter2").decode()
    await judge.set(always={"status": 401, "body": f"Bad key hunter2 or {login}, for: Name a prime."})
    shown = str([await api.scored("ab"), await api.stats(), await api.get("/metrics")]) + api.process.log()
    sent = {request["authorization"] for request in (await judge.seen())["requests"]}
    assert sent == {"Bearer hunter2", f"Basic {login}"}
    assert ["judge_api_key" in shown, "hunter2" in shown, login in shown] == [True, False, False]
    assert "Name a prime." not in api.process.log()


async def test_a_filtered_call_is_left_out_and_counted(api, judge):
    await judge.set(always=FIVES, when={"b": {"status": 400, "body": '{"error": {"code": "content_filter"}}'}})
    assert (await api.scored("abcd"))["rewards"] == [5, None, 5, 5]
    assert re.search(r'genrm_judge_errors_total\{[^}]*kind="filtered"\} [1-9]', str(await api.get("/metrics")))


@pytest.mark.parametrize("script", [{"always": 503}, {"hold": True}])
async def test_the_evaluation_deadline_ends_an_outage_that_could_go_on(api_with, judge, script):
    await judge.set(**script)
    api = api_with(cohort_evaluation_timeout_s=0.5, judge_request_timeout_s=0.2, judge_outage_timeout_s=600)
    assert "cohort_evaluation_timeout_s" in (await api.scored("ab"))["failure"]["reason"]


async def test_steady_calls_to_compare_do_not_keep_a_cohort_from_the_judge(own_gateway, judge):
    api = own_gateway(judge_max_concurrency=2)
    await judge.set(delay_s=0.02)

    async def compare_for_ever():
        while True:
            await api.post("/compare", {"conversation_history": [], "response_objs": [response("x"), response("y")]})

    callers = [asyncio.create_task(compare_for_ever()) for _ in range(3)]
    await judge.until(peak=2)
    scored = await api.scored("ab")
    for caller in callers:
        caller.cancel()
    assert scored["rewards"] == ring_rewards("ab")
