"""Each plan, through a real gateway. One gateway serves them all, with a profile for each."""

import json

import pytest

from genrm_gateway.scoring.plan import plan
from genrm_gateway.scoring.rules import ScoringRules
from tests.conftest import QUICK
from tests.rig import processes
from tests.rig.http import Api, cohort_path, until
from tests.rig.rows import new_id, plain, response

FIT = {"aggregator_method": "least_squares"}
PROFILES = {
    "balanced": FIT | {"comparison_strategy": "balanced"},
    "pointwise": FIT | {"judge_api": "chat", "answers_per_call": 1},
    "listwise": FIT | {"judge_api": "chat", "answers_per_call": 3, "views_per_answer": 2},
    "baseline": FIT | {"comparison_mode": "fixed_baseline"},
}
CALLS_FOR_SIX = {"balanced": 12, "pointwise": 6, "listwise": 4, "baseline": 6}
SHAPED = {"answer_bonus": 0.5, "top_percentile": 1, "truncated_score": 0, "overlong_score": 0.5}
SETTINGS = {
    "judge_start": "eager",
    "profiles": PROFILES | {f"{name}, shaped": rules | SHAPED for name, rules in PROFILES.items()},
}
QUALITY = {"a": 4.5, "bb": 1, "cc": 2.25, "dd": 5, "ee": 3, "ff": 1.5}
SCORES = QUALITY | {"base": 3}
LOOP = "again " * 100

each_plan = pytest.mark.parametrize("name", PROFILES)


@pytest.fixture(scope="module")
def gateway(judge_process):
    with processes.gateway(judge_process, **QUICK | SETTINGS, audit_log="audit.jsonl") as process:
        yield process


@pytest.fixture
async def api(http, gateway, judge):
    await judge.set(scores=SCORES)
    api = Api(http, gateway)
    yield api
    await api.post("/v1/reset")


def rows_of(name, texts=QUALITY):
    return plain(new_id(), list(texts), judge_profile=name, baseline_response="base")


async def scored(api, rows):
    await api.submit(rows)
    return await api.cohort(rows[0]["group_id"], wait=30)


async def until_judged(api, rows, count):
    async def stored():
        return len((await api.cohort(rows[0]["group_id"]))["judgments"]) >= count

    await until(stored)


@each_plan
async def test_judging_starts_early_and_no_call_is_made_twice(api, judge, name):
    rows = rows_of(name)
    await api.submit(rows[:0:-1])
    await until_judged(api, rows, 1)
    view = await scored(api, rows[:1])
    assert view["rewards"] == pytest.approx(list(QUALITY.values()))
    assert len(view["judgments"]) == await judge.calls() == CALLS_FOR_SIX[name]
    assert len(view["comparisons"]) == (0 if name.endswith("wise") else CALLS_FOR_SIX[name])


@each_plan
async def test_twins_that_come_in_any_order_share_a_reward(api, judge, name):
    rows = rows_of(name, ["a", "a", "bb", "a", "cc", "bb"])
    await api.submit(rows[1:])
    await until_judged(api, rows, 1)
    view = await scored(api, rows[:1])
    assert view["rewards"] == pytest.approx([4.5, 4.5, 1, 4.5, 2.25, 1])
    shown = (await judge.seen())["shown"]
    assert len(shown) == 3 if name == "pointwise" else all(len(set(texts)) > 1 for texts in shown)


@each_plan
async def test_an_overlong_answer_masks_only_its_own_slot(api, judge, name):
    await judge.set(scores=SCORES, when={"cc": 400})
    view = await scored(api, rows_of(name))
    assert view["rewards"] == pytest.approx([4.5, 1, None, 5, 3, 1.5])


async def test_a_filtered_answer_in_every_list_masks_only_its_own_slot(api, judge):
    await judge.set(scores=SCORES, when={"cc": {"status": 400, "body": '{"error": {"code": "content_filter"}}'}})
    view = await scored(api, rows_of("listwise", ["a", "bb", "cc"]))
    assert view["rewards"] == pytest.approx([4.5, 1, None])


@each_plan
async def test_fixed_scores_and_shaping_apply(api, judge, name):
    await judge.set(scores=SCORES, when={LOOP: 400})
    rows = rows_of(f"{name}, shaped", ["a", "bb", LOOP, "dd", "ee", "a"])
    rows[3]["truncated"] = True
    view = await scored(api, rows)
    assert view["rewards"] == pytest.approx([5, 1, 0, 0, 3, 5])
    assert view["scores"] == [4.5, 1, 0, 5, 3, 4.5]


@each_plan
async def test_a_retry_asks_only_for_the_missing_calls(api, judge, name):
    rows = rows_of(name)
    group = rows[0]["group_id"]
    await judge.set(scores=SCORES, hold=True, answer_before_hold=2, script=[None, None], always=404)
    await api.submit(rows)
    await until_judged(api, rows, 2)
    await judge.release()
    assert (await api.cohort(group, wait=30))["state"] == "failed"
    await judge.until(in_flight=0)
    await judge.set(scores=SCORES)
    await api.post(f"{cohort_path(group)}/retry")
    assert (await api.cohort(group, wait=30))["rewards"] == pytest.approx(list(QUALITY.values()))
    assert await judge.calls() == CALLS_FOR_SIX[name] - 2


async def test_a_takeover_asks_only_for_the_missing_calls(own_gateway, redis, judge):
    doomed, cohorts = own_gateway(redis, lease_s=1, **SETTINGS), {name: rows_of(name) for name in PROFILES}
    await judge.set(scores=SCORES)
    missing = 0
    for name, rows in cohorts.items():
        calls = plan(range(6), ScoringRules(**PROFILES[name]))
        with_last_slot = sum(5 in call.slots for call in calls)
        missing += with_last_slot
        await doomed.submit(rows[:5])
        await until_judged(doomed, rows, len(calls) - with_last_slot)
    await judge.set(hold=True)
    await doomed.submit([rows[5] for rows in cohorts.values()])
    await judge.until(calls=missing)
    doomed.process.kill()
    await judge.set(scores=SCORES)
    heir = own_gateway(redis, **SETTINGS)
    for rows in cohorts.values():
        assert (await heir.cohort(rows[0]["group_id"], wait=30))["rewards"] == pytest.approx(list(QUALITY.values()))
    assert await judge.calls() == missing


@each_plan
async def test_compare_follows_the_profile(api, judge, name):
    responses = [response(text) for text in QUALITY]
    body = {"conversation_history": [{"role": "user", "content": "Why?"}], "response_objs": responses}
    status, reply = await api.post("/compare", body | {"judge_profile": name})
    assert (status, reply["rewards"]) == (200, pytest.approx(list(QUALITY.values())))
    assert await judge.calls() == CALLS_FOR_SIX[name]


@each_plan
async def test_health_and_the_audit_log_count_every_call(api, name):
    view = await scored(api, rows := rows_of(name))
    health = (await api.stats())["profiles"][name]["judge_health"]
    assert (health["unusable_verdicts"]["total"], health["masked_slots"]["total"]) == (CALLS_FOR_SIX[name], 6)

    def audited():
        lines = (api.process.folder / "audit.jsonl").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines if rows[0]["group_id"] in line]

    [line] = await until(audited)
    assert sorted(each["slots"] for each in line["judge_replies"]) == sorted(
        each["slots"] for each in view["judgments"]
    )
