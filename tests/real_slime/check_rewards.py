"""What `run` checks. The file's name keeps it out of `make test`, which has no slime."""

import os
from pathlib import Path
from statistics import fmean

from tests.rig import policy
from tests.rig.trainers import run_on_scripted_policy


async def test_every_sample_of_training_and_evaluation_gets_its_own_reward(api_with, judge, tmp_path):
    api = api_with(api_key="secret", **policy.GATEWAY_SETTINGS)
    await judge.set(**policy.JUDGE_SCRIPT)
    script, checkout = Path(__file__).with_name("drive.py"), os.environ["SLIME_CHECKOUT"]
    result, _ = await run_on_scripted_policy(script, tmp_path, api.url, paths=[checkout], GENRM_API_KEY="secret")

    assert [group["question"] for group in result["training"]] == list(policy.ANSWERS)
    for group in result["training"] + result["evaluation"]:
        policy.check_group(group)
    policy.check_what_the_judge_saw((await judge.seen())["requests"])
    rewards, lengths = result["own_rewards"]
    assert rewards == lengths and len(rewards) == policy.GROUP_SIZE
    assert result["logged"] == {
        "rollout/genrm_unscored": 5 / 20,
        "eval/judged-genrm_unscored": 2 / 4,
        "eval/judged": fmean(reward for group in result["evaluation"] for reward in group["rewards"]),
    }
