"""A real model as the judge, run by `make test-model`. It shows that the wire works, and nothing about taste."""

import json
import os

import pytest

from tests.rig import processes
from tests.rig.http import Api, rewards
from tests.rig.rows import new_id, row

pytestmark = pytest.mark.timeout(600)

SETTINGS = {"judge_api": "chat", "genrm_responses_create_params": {"max_output_tokens": 128}}
ANSWERS = ["7 is a prime.", "9 is a prime.", "I would say 13.", "Primes are tasty."]
CONTEXT = 2048


@pytest.fixture(scope="module")
def llama():
    model = ["--model", os.environ["TEST_MODEL"], "--alias", "smollm2", "--ctx-size", CONTEXT]
    one_core = ["--parallel", 1, "--threads", 1]
    with processes.Process(lambda p: ["llama-server", "--host", "127.0.0.1", "--port", p.port, *model, *one_core]) as p:
        yield p


@pytest.fixture
def api(llama, http):
    with processes.gateway(llama, num_rollouts_per_prompt=4, **SETTINGS) as process:
        yield Api(http, process)


def check(llama, folder, **settings):
    (folder / "settings.yaml").write_text(json.dumps(SETTINGS | {"data_dir": str(folder)} | settings))
    done = processes.run_cli(
        "check", "--config", folder / "settings.yaml", "--judge-url", f"{llama.url}/v1", timeout=300
    )
    print(f"\n{done.stdout}")
    return done


async def test_the_converted_model_speaks(llama, http):
    question = {"messages": [{"role": "user", "content": "What is the capital of France?"}]}
    reply = await Api(http, llama).post("/v1/chat/completions", question | {"temperature": 0, "max_tokens": 12})
    assert "Paris" in reply.body["choices"][0]["message"]["content"]


def test_check_passes(llama, tmp_path):
    done = check(llama, tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Model: smollm2" in done.stdout


def test_check_names_the_roles_when_an_ordinary_model_is_taken_for_a_genrm(llama, tmp_path):
    done = check(llama, tmp_path, judge_api="genrm", genrm_responses_create_params={"max_output_tokens": 32})
    assert done.returncode == 1
    assert "judge_api: chat" in done.stdout


async def test_cohorts_get_rewards_from_real_verdicts(api):
    for answers in (ANSWERS, ANSWERS[::-1]):
        group = new_id()
        rows = [row(group, index, text) for index, text in enumerate(answers)]
        await api.submit(rows)
        cohort = await api.cohort(group, wait=55)
        assert (cohort["state"], len(cohort["comparisons"]), cohort["troubles"]) == ("completed", 4, [])
        assert all(1 <= score <= 5 for score in cohort["scores"])
        assert rewards(await api.verify_all(rows)) == cohort["rewards"]
        print(f"\nRewards: {cohort['rewards']}")
    assert (await api.stats())["judges"][0]["calls"] == 8


async def test_an_overflow_masks_one_slot_and_is_not_retried(api):
    group, answers = new_id(), [*ANSWERS[:3], "Eleven is a prime. " * CONTEXT]
    replies = await api.verify_all([row(group, index, text) for index, text in enumerate(answers)])
    masked = replies[3].body
    assert (masked["mask_sample"], masked["failure_kind"]) == (True, "judge_failed")
    assert masked["reward"] == pytest.approx(sum(rewards(replies[:3])) / 3)
    assert "overflow the context" in masked["failure_reason"]
    assert (await api.stats())["judges"][0]["calls"] == 4
    print(f"\nMasked: {masked['failure_reason']}")
