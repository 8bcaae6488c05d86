import json
from pathlib import Path

import pytest

from tests.rig.http import cohort_path, rewards, until
from tests.rig.judge import ring_rewards
from tests.rig.rows import cohort, expected, plain


async def test_each_finished_cohort_gets_one_whole_line_from_any_worker(own_gateway, judge, tmp_path):
    api = own_gateway(audit_log=str(path := tmp_path / "logs/audit.jsonl"), workers=2)
    await judge.set(script=["no idea \ud83d"])
    await api.scored("ab", principle="Be brief.")
    await api.submit(plain("half", "ab")[:1])
    await api.post(f"{cohort_path('half')}/cancel")
    await api.verify_all([row for _ in range(10) for row in cohort(prompt="long " * 50_000)])
    api.process.stop()
    lines = list(map(json.loads, path.read_text().splitlines()))
    [judged] = [line for line in lines if line["principle"]]
    [cancelled] = [line for line in lines if line["state"] == "failed"]
    assert (len(lines), cancelled["answers"]) == (12, ["a", None])
    assert (judged["prompt"][0]["content"], judged["answers"]) == ("Name a prime.", ["a", "b"])
    assert judged["rewards"] == ring_rewards("ab")
    replies = [(reply["trouble"], reply["text"]) for reply in judged["judge_replies"]]
    assert (len(replies), ("unusable", "no idea \ud83d") in replies) == (3, True)
    assert all(reply["slots"] == [reply["response_i"], reply["response_j"]] for reply in judged["judge_replies"])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no /dev/full")
async def test_a_full_disk_costs_lines_and_no_reward(own_gateway):
    api = own_gateway(audit_log="/dev/full")
    for _ in range(2):
        assert rewards(await api.verify_all(rows := cohort())) == expected(rows)

    async def both_are_counted():
        return await api.metric("genrm_audit_lines_lost_total") == 2

    await until(both_are_counted)
    assert api.process.log().count("No space left") == 1
