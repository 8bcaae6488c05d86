from statistics import fmean
from types import SimpleNamespace

import pytest

from genrm_gateway.trainers import slime
from genrm_gateway.trainers.slime_rows import row_of
from tests.rig.judge import ring_rewards
from tests.rig.policy import END, encode

RENDERED = f"<|im_start|>user\nName a prime.{END}\n<|im_start|>assistant\n"


def sample(response, status="COMPLETED", **fields):
    unset = {"label": None, "loss_mask": None, "multimodal_inputs": None, "metadata": {}, "remove_sample": False}
    given = {"prompt": RENDERED, "response": response + END, "status": SimpleNamespace(name=status)}
    return SimpleNamespace(**unset | given | fields)


@pytest.fixture
def args(api, tokens, monkeypatch):
    monkeypatch.setattr(slime, "_token_reader", lambda _: tokens)
    return SimpleNamespace(group_rm=True, rm_url=api.url, reward_key=None)


def test_a_samples_fields_become_a_row(tokens):
    messages = [{"role": "user", "content": "Name a prime."}]
    given = sample("7", "TRUNCATED", label="2", metadata={"messages": messages, "principle": "Be brief.", "other": 1})
    wanted = {"prompt": messages, "response": "7", "truncated": True, "principle": "Be brief.", "reference_answer": "2"}
    assert row_of(given, tokens) == wanted


def test_the_images_of_a_rendered_prompt_are_kept(tokens):
    row = row_of(sample("7", multimodal_inputs={"images": ["data:,x"], "videos": None}), tokens)
    assert row["prompt"][-1]["content"] == [{"type": "image_url", "image_url": {"url": "data:,x"}}]


@pytest.mark.parametrize(
    ("mask", "response"),
    [
        ([0, 0, 0], "abc"),
        ([0, 1, 1], "abc"),
        ([0, 1, 0], [{"role": "assistant", "content": "ab"}, {"role": "tool", "content": "c"}]),
    ],
)
def test_tokens_that_a_partial_rollout_masked_are_still_the_policys(tokens, mask, response):
    assert row_of(sample("abc", tokens=encode(RENDERED + "abc"), loss_mask=mask), tokens)["response"] == response


async def test_an_aborted_sample_gets_the_mean_until_it_is_finished(args):
    samples = [sample("a"), sample("b", "ABORTED"), sample("c", remove_sample=True)]
    a, c = ring_rewards("ac")
    assert await slime.reward(args, samples) == [a, fmean([a, c]), c]
    assert [each.remove_sample for each in samples] == [False, True, True]
    samples[1].status.name = "COMPLETED"
    assert await slime.reward(args, samples) == ring_rewards("abc")
    assert [each.remove_sample for each in samples] == [False, False, True]


@pytest.mark.parametrize("second", ["COMPLETED", "ABORTED"])
async def test_a_group_with_no_verdict_is_neutral_removed_and_counted(args, judge, second):
    await judge.set(always="no verdict")
    samples, metrics = [sample("a"), sample("b", second)], {}
    assert await slime.reward(args, samples) == [3.0, 3.0]
    assert all(each.remove_sample for each in samples)
    assert args.custom_rollout_log_function_path == "genrm_gateway.trainers.slime.log_unscored"
    assert slime.log_unscored(0, args, [*samples, sample("c"), sample("d")], metrics, 1.0) is False
    assert metrics == {"rollout/genrm_unscored": 0.5}


@pytest.mark.parametrize(
    ("options", "samples", "advice"),
    [
        ({"group_rm": False}, sample("a"), "--group-rm"),
        ({"group_rm": False}, [sample("a")], "--group-rm"),
        ({}, [[sample("a")], [sample("b")]], "Return one sample"),
        ({"reward_key": "score"}, [sample("a")], "--reward-key"),
    ],
)
async def test_what_cannot_be_scored_is_refused_with_advice(options, samples, advice):
    with pytest.raises(ValueError, match=advice):
        await slime.reward(SimpleNamespace(**{"group_rm": True} | options), samples)
