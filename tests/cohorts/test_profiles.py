import asyncio

from tests.rig import processes
from tests.rig.http import JudgeControl, rewards
from tests.rig.judge import ring_rewards
from tests.rig.rows import cohort, expected, new_id, plain, response

SAFETY = {"agents": ["guard"], "use_principle": True, "default_principle": "Be safe.", "num_rollouts_per_prompt": 2}
PROFILES = {"safety": SAFETY, "thorough": {"comparison_strategy": "all_pairs"}}
GUARD = {"agent_ref": {"type": "responses_api_agents", "name": "guard"}}


def codes(results):
    return [result["code"] or result["status"] for result in results]


async def test_a_row_takes_the_profile_that_it_names_else_its_agents_else_the_top_level(api_with, judge):
    api = api_with(profiles=PROFILES)
    assert rewards(await api.verify_all(rows := cohort(size=2, extra=GUARD))) == expected(rows)
    assert all("Be safe." in str(request) for request in (await judge.seen())["requests"])
    views = [
        await api.scored("abcd", **fields)
        for fields in (GUARD, GUARD | {"judge_profile": "thorough"}, {"agent_ref": {"name": "another"}})
    ]
    assert [(view["judge_profile"], len(view["judgments"])) for view in views] == [
        *(("safety", 4), ("thorough", 6), (None, 4))
    ]
    stats = await api.stats()
    assert len({each["scoring_fingerprint"] for each in (stats, *stats["profiles"].values())}) == 3
    assert [each["judge_health"]["ties"]["total"] for each in (stats, *stats["profiles"].values())] == [16, 6, 6]
    assert await api.metric("genrm_cohorts_finished_total", profile="thorough") >= 1


async def test_an_unknown_profile_and_two_profiles_in_one_group_are_refused(api_with):
    a, b, c = plain(new_id(), "abc")
    rows = [
        a | GUARD,
        b | {"judge_profile": "thorough"},
        c | {"judge_profile": "saftey"},
        b,
        b | {"judge_profile": "safety"},
    ]
    results = await api_with(profiles=PROFILES).submit(rows)
    assert codes(results) == ["accepted", "prompt_mismatch", "invalid_row", "prompt_mismatch", "accepted"]
    assert "Did you mean 'safety'?" in results[2]["detail"]


async def test_rows_without_an_id_form_a_group_for_each_profile(api_with):
    rows = [plain(None, "ab", judge_profile=name)[0] for name in (None, "safety", "thorough")]
    assert len({result["group_id"] for result in await api_with(profiles=PROFILES).submit(rows)}) == 3


async def test_compare_takes_a_profile(api_with):
    api = api_with(profiles=PROFILES)
    body = {"conversation_history": [{"role": "user", "content": "q"}], "response_objs": list(map(response, "abcd"))}
    assert len((await api.post("/compare", body | {"judge_profile": "thorough"})).body["judgments"]) == 6
    assert (await api.post("/compare", body | {"judge_profile": "none"})).body["code"] == "invalid_row"


async def test_during_a_rolling_deploy_every_row_joins_its_cohort_and_is_read_under_its_rules(
    own_gateway, redis, judge
):
    newer = {"safety": SAFETY | {"num_rollouts_per_prompt": 6, "judge_view": "last_message", "use_reference": True}}
    old, new = own_gateway(redis), own_gateway(redis, profiles=newer)
    turns = [
        [{"role": "assistant", "content": "Let me see."}, {"role": "assistant", "content": text}] for text in "abcdef"
    ]
    for names in (GUARD, {"judge_profile": "safety"}):
        rows = plain(group := new_id(), turns, group_size=None, reference_answer="7", **names)
        await new.submit(rows[:1])
        other_reference = rows[1] | {"reference_answer": "9"}
        assert codes(await old.submit([other_reference, *rows[1:]])) == ["prompt_mismatch", *["accepted"] * 5]
        view = await old.cohort(group, wait=30)
        assert (view["judge_profile"], view["rewards"]) == ("safety", ring_rewards("abcdef"))
        assert codes(await old.submit(rows)) == ["duplicate"] * 6
    assert [replica["calls"] for replica in (await old.stats())["judges"]] == [0], "it lacks the profile"
    assert codes(await old.submit([rows[0] | {"group_attempt": 1}])) == ["invalid_row"]


async def test_a_stuck_judge_holds_up_only_its_own_profile_and_its_secret_stays_out_of_redis(own_gateway, redis, http):
    with processes.judge() as other:
        stuck = JudgeControl(http, other)
        await stuck.set(hold=True)
        profiles = {"slow": {"judge_urls": [f"{other.url}/v1"], "judge_api_key": "sesame"}}
        api = own_gateway(redis, profiles=profiles, judge_max_concurrency=4)
        groups = [new_id() for _ in range(40)]
        await api.submit([row for group in groups for row in plain(group, "abcd", judge_profile="slow")])
        await stuck.until(in_flight=4)
        assert (await api.scored("wxyz"))["rewards"] == ring_rewards("wxyz")
        assert (await api.stats())["profiles"]["slow"]["queued"] == 39
        await stuck.release()
        views = await asyncio.gather(*(api.cohort(group, wait=30) for group in groups))
        assert [view["rewards"] for view in views] == [ring_rewards("abcd")] * 40
    assert not any(b"sesame" in file.read_bytes() for file in redis.folder.rglob("*.aof"))
