"""The reward function, called as TRL calls it. `make test-trl` runs it under the real trainer."""

import pickle
from statistics import fmean

import pytest

from genrm_gateway import InvalidBatch, TrlReward
from genrm_gateway.client.completions import split_completion
from tests.rig.judge import ring_rewards


def assistant(content, **fields):
    return {"role": "assistant", "content": content} | fields


@pytest.mark.parametrize(
    ("completion", "answer", "reasoning"),
    [
        ("  7\n", "  7\n", ""),
        ("<think>hm</think>\n\n7", "7", "hm"),
        ("hm</think>7", "7", "hm"),
        ("<think>hm, cut off", "", "hm, cut off"),
        ("<think>a</think>7, <think>b</think>or 11<think>c", "7, or 11", "abc"),
        ([assistant("7", reasoning_content="hm")], "7", "hm"),
        ([assistant(None, thinking="hm")], "", "hm"),
        ([assistant([{"type": "thinking", "text": "hm"}, {"type": "text", "text": "7"}])], "7", ""),
        ([assistant("Look.", tool_calls=[]), {"role": "tool", "content": "x"}, assistant("7")], "Look.\n\n7", ""),
    ],
)
def test_reasoning_is_taken_out_of_the_answer(completion, answer, reasoning):
    assert split_completion(completion, starts_in_reasoning=False) == (answer, reasoning)


@pytest.mark.parametrize(
    ("fields", "split"),
    [
        ({"reasoning_content": "r"}, ("Paris", "r")),
        ({"thinking": ""}, ("Paris", "")),
        ({"reasoning": None}, ("", "Paris")),
    ],
)
def test_a_reasoning_field_ends_the_reasoning_that_the_prompt_opened(fields, split):
    assert split_completion([assistant("Paris", **fields)], starts_in_reasoning=True) == split


async def test_each_run_of_completions_is_a_group_and_each_call_is_new(api):
    reward = pickle.loads(pickle.dumps(TrlReward(api.url, num_generations=2)))
    for texts in ("abcd", "efgh"):
        assert reward(prompts=["p"] * 4, completions=list(texts)) == ring_rewards(texts[:2]) + ring_rewards(texts[2:])


async def test_the_judge_sees_the_conversations_text_and_the_answers(api_with, judge):
    reward = TrlReward(api_with(use_principle=True).url, num_generations=2)
    prompt = [{"role": "user", "content": [{"type": "image", "image": object()}, {"type": "text", "text": "What?"}]}]
    completions = [[assistant("<think>private</think>a")], [assistant("b", reasoning_content="private")]]
    assert reward(prompts=[prompt] * 2, completions=completions, principle=["Be brief."] * 2) == ring_rewards("ab")
    for request in (await judge.seen())["requests"]:
        assert [message["content"] for message in request["messages"]][:2] == ["What?", "Be brief."]
        assert "private" not in str(request)


async def test_a_completion_cut_off_in_reasoning_that_the_prompt_opened_has_no_answer(api):
    reward = TrlReward(api.url, num_generations=2)
    assert reward(prompts=["Q <think>\n"] * 2, completions=["hm</think>a", "hm, and"]) == ring_rewards(["a", "None"])


async def test_a_masked_sample_gets_its_siblings_mean_and_only_a_failed_group_gets_none(api, judge):
    await judge.set(when=dict.fromkeys("bwxyz", "no verdict"))
    logged = {}
    reward = TrlReward(api.url, num_generations=4)
    a, b, c, d, *failed = reward(["p"] * 8, list("abcdwxyz"), log_metric=lambda name, x: logged.update({name: x}))
    assert (b, failed, logged) == (fmean([a, c, d]), [None] * 4, {"genrm/unscored": 5 / 8})


async def test_a_group_size_is_never_guessed(api):
    with pytest.raises(ValueError, match="num_generations"):
        TrlReward(api.url)(["p", "p"], ["a", "b"])
    with pytest.raises(InvalidBatch, match="another prompt"):
        TrlReward(api.url, num_generations=4)(list("ppqq"), list("abcd"))
