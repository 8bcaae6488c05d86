"""What `run` checks. The file's name keeps it out of `make test`, which has no verl."""

from pathlib import Path

from tests.rig import policy
from tests.rig.trainers import run_on_scripted_policy


async def test_every_rollout_of_both_managers_gets_its_own_reward(api_with, judge, tmp_path):
    api = api_with(api_key="secret", **policy.GATEWAY_SETTINGS)
    await judge.set(**policy.JUDGE_SCRIPT)
    script = Path(__file__).with_name("drive.py")
    variables = {"GENRM_API_KEY": "secret", "HOME": str(tmp_path)}  # Ray writes to the home folder
    result, log = await run_on_scripted_policy(script, tmp_path, api.url, **variables)

    assert result.pop("wrong_url") == "not_found"
    sizes = {name: [len(group["rewards"]) for group in groups] for name, groups in result.items()}
    assert sizes == {
        "training": [4] * 5,
        "same_uid_again": [4],
        "validation": [2],
        "own_size": [3],
        "batch": [4] * 5,
        "padded": [4],
    }
    for groups in result.values():
        for group in groups:
            policy.check_group(group)
    policy.check_what_the_judge_saw((await judge.seen())["requests"])
    assert "Unscored so far" in log and "secret" not in log
