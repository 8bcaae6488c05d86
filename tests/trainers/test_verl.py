import asyncio
import subprocess
import sys
from statistics import fmean
from types import SimpleNamespace

import numpy as np
import pytest

from genrm_gateway import AsyncClient
from genrm_gateway.trainers.verl import _check_worker
from genrm_gateway.trainers.verl_rows import (
    STAMP,
    example_fields,
    rollout_fields,
    stamps_of_prompts,
    stamps_of_rollouts,
)
from genrm_gateway.trainers.verl_scorer import RolloutScorer
from tests.rig.judge import ring_rewards
from tests.rig.policy import END, encode

ROLLOUT = SimpleNamespace(n=4, val_kwargs=SimpleNamespace(n=2), agent=SimpleNamespace(default_agent_loop="tool_agent"))
PROMPT = [{"role": "user", "content": "Name a prime."}]


def output(text, prompt="Q", **fields):
    ids = {"prompt_ids": encode(prompt), "response_ids": encode(text), "response_mask": [1] * len(encode(text))}
    unset = {"reward_score": None, "multi_modal_data": None, "extra_fields": {}, "metrics": SimpleNamespace()}
    return SimpleNamespace(**ids | unset | fields)


@pytest.fixture
async def score(api, tokenizer):
    """Scores outputs of one group of four, as a worker does. Gives their rewards and `genrm_unscored`."""
    [stamp] = stamps_of_prompts(1, {}, ROLLOUT)

    async def score(outputs, **columns):
        shared = {STAMP: stamp, "raw_prompt": PROMPT} | columns
        await asyncio.gather(*(scorer.set_reward([one], shared | {"session_id": at}) for at, one in enumerate(outputs)))
        unscored = [one.extra_fields["reward_extra_info"]["genrm_unscored"] for one in outputs]
        return [one.reward_score for one in outputs], unscored

    async with AsyncClient(api.url) as client:
        scorer = RolloutScorer(client, tokenizer, 100, [])
        yield score


@pytest.mark.parametrize(
    ("columns", "sizes"),
    [({}, [4, 4]), ({"validate": True}, [2, 2]), ({"validate": True, "__rollout_n__": np.array([3, 5])}, [3, 5])],
)
def test_a_prompts_group_has_the_size_that_verl_will_sample(columns, sizes):
    assert [stamp["group_size"] for stamp in stamps_of_prompts(2, columns, ROLLOUT)] == sizes


def test_rollouts_are_grouped_by_uid_under_ids_that_no_other_dispatch_has():
    first, second = (stamps_of_rollouts({"uid": np.array(list("aaba"))}, ROLLOUT) for _ in range(2))
    assert [(stamp["rollout_index"], stamp["group_size"]) for stamp in first] == [(0, 3), (1, 3), (0, 1), (2, 3)]
    assert len({stamp["group_id"] for stamp in first + second}) == 4


def test_the_example_gives_the_reference_the_profile_and_the_selected_tools():
    tools = [{"function": {"name": name}} for name in "ab"]
    extra_info = {"judge_profile": "strict", "tool_selection": ["b"], "index": 3}
    columns = {"reward_model": {"ground_truth": "7"}, "extra_info": extra_info, "data_source": "math"}
    wanted = {"reference_answer": "7", "judge_profile": "strict", "tools": tools[1:], "agent_ref": {"name": "math"}}
    assert example_fields(columns, tools) == wanted


@pytest.mark.parametrize(("text", "truncated"), [("abc", True), (f"ab{END}", False), ("ab", False)])
def test_truncated_means_the_full_length_with_no_end_token(tokens, text, truncated):
    assert rollout_fields(PROMPT, [output(text)], tokens, 3)["truncated"] is truncated


def test_all_outputs_of_a_rollout_are_shown_with_what_came_between(tokens):
    outputs = [output("a"), output("b", prompt="Qa4"), output("c", prompt="A summary.")]
    outputs[-1].multi_modal_data = {"images": [object()]}
    turns = [(turn["role"], turn["content"]) for turn in rollout_fields(PROMPT, outputs, tokens, 9)["response"]]
    results = [("tool", [{"type": "image"}]), ("tool", "4")]
    assert turns == [("assistant", "a"), *results, ("assistant", "b"), ("assistant", "c")]


async def test_each_rollout_gets_its_reward(score):
    assert await score([output(text + END) for text in "abcd"]) == (ring_rewards("abcd"), [0] * 4)


async def test_a_masked_rollout_gets_its_siblings_mean(score, judge, caplog):
    await judge.set(when={"b": "no verdict"})
    (a, b, c, d), unscored = await score(list(map(output, "abcd")))
    assert (b, unscored) == (fmean([a, c, d]), [0, 1, 0, 0])
    assert "judge_failed" in caplog.text


async def test_a_failed_group_is_neutral_and_logged_once(score, judge, caplog):
    await judge.set(always="no verdict")
    assert await score(list(map(output, "abcd"))) == ([3.0] * 4, [1] * 4)
    assert len(caplog.messages) == 1


async def test_after_a_refusal_no_sibling_gets_a_reward_that_the_refused_one_would_be_ranked_against(score, caplog):
    assert await score([output("a")], extra_info={"principle": 5}) == ([3.0], [1])
    assert await score(list(map(output, "abcd"))) == ([3.0] * 4, [1] * 4)
    assert "principle must be text" in caplog.text


async def test_a_reward_that_the_agent_loop_gave_stands(score, judge):
    assert await score([output("a", reward_score=0.25)]) == ([0.25], [0])
    assert await judge.calls() == 0


def test_a_verl_without_the_private_method_is_refused():
    with pytest.raises(RuntimeError, match=r"verl 0\.9\.1"):
        _check_worker(SimpleNamespace(_compute_score=lambda self, output, prompts, kwargs: None))


def test_importing_the_adapters_loads_no_trainer_and_no_server():
    script = "from genrm_gateway.trainers import slime, trl, verl; import sys; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"verl", "slime", "trl", "ray", "torch", "transformers", "PIL", "fastapi", "redis"}
