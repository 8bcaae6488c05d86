"""The examples and the README's snippet, run as a user runs them. `make test-trl` runs the TRL one."""

import asyncio
import re
import subprocess
import sys

import pytest

from tests.rig.judge import ring_rewards, verdict_text
from tests.rig.processes import ROOT, clean_environment


async def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    output = await asyncio.to_thread(subprocess.check_output, command, text=True, env=clean_environment(), timeout=60)
    return output.splitlines()


@pytest.fixture
def never_give_up(api, tmp_path):
    async def run(*options):
        checkpoint = ["--checkpoint", tmp_path / "checkpoint.json"]
        return await python(ROOT / "examples/never_give_up.py", "--url", api.url, *checkpoint, *options)

    return run


def hard_chain(lines):
    return [line.replace(" chain 0_1,", "") for line in lines if "chain 0_1" in line]


def judging_no_idea_poor():
    return {"when": {"No idea.|No idea.": verdict_text(1, 1, 3)}}


async def test_the_readmes_snippet_prints_each_answers_reward(api):
    [snippet] = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.DOTALL | re.MULTILINE)
    assert "http://127.0.0.1:8400" in snippet
    lines = await python("-c", snippet.replace("http://127.0.0.1:8400", api.url))
    [cohort] = (await api.get("/v1/cohorts")).body["cohorts"]
    assert cohort["state"] == "completed"
    assert all(str(reward) in line for reward, line in zip(cohort["rewards"], lines, strict=True))


async def test_the_async_loop_rolls_back_and_retries_its_failing_generator(api):
    rolled_back, primes, capitals = await python(ROOT / "examples/async_loop.py", "--url", api.url, "--steps", 1)
    assert rolled_back.startswith("rolled back dispatch")
    assert f"attempt 1: rewards {ring_rewards(['11', '13 is prime.', '15', 'I do not know.'])}" in primes
    assert primes.endswith(", 4 samples")
    assert "attempt 0: rewards" in capitals


async def test_a_chain_goes_through_a_retry_round_an_infrastructure_retry_and_an_accept(never_give_up, judge):
    await judge.set(**judging_no_idea_poor())
    lines = await never_give_up()
    assert hard_chain(lines) == [
        "step 0, round 0, attempt 0: retry",
        "step 1, round 1, attempt 1: retry",
        "step 2, round 2, attempt 0: accept",
    ]
    merged = [re.match(r"  train on round (\d), advantage (\S+):", line).groups() for line in lines[-13:-1]]
    assert "".join(round for round, _ in merged) == "000011112222"
    assert sum(float(advantage) for _, advantage in merged) == pytest.approx(0, abs=0.01)


async def test_a_resume_requeues_the_chains_and_an_unscored_group_is_no_round(never_give_up, judge):
    await judge.set(always="no verdict", **judging_no_idea_poor())
    lines = await never_give_up("--steps", 1)
    assert hard_chain(lines) == ["step 0, round 0, attempt 0: retry"]

    await judge.set(always="no verdict")
    lines = await never_give_up("--steps", 2)
    assert lines[0] == "resumed at step 1, with [('0_1', 1)] pending"
    assert hard_chain(lines)[0].startswith("step 1, round 1, attempt 1: not scored (judge_failed)")

    await judge.set()
    lines = await never_give_up()
    assert hard_chain(lines) == ["step 2, round 1, attempt 0: accept"]
    assert "step 2, chain 0_0, round 0, attempt 0: accept" in lines
