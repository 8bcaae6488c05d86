import math
import subprocess
import sys
import weakref

import numpy as np
import pytest

from genrm_gateway import NeverGiveUp, NguOutcome, NguSample, compute_grouped_advantages


def always(**settings):
    return NeverGiveUp(1, **{"max_possible_score": 1} | settings)


def advantages(outcome):
    return [sample.advantage for sample in outcome.samples]


def test_probability_zero_is_the_ordinary_zero_variance_filter():
    ngu = NeverGiveUp(0, max_possible_score=1)
    assert ngu.observe("a", 0, [0, 0]) == NguOutcome("drop", 1, reason="gave_up")
    assert ngu.observe("b", 0, [1, 1]) == NguOutcome("drop", 1, reason="solved")
    assert advantages(ngu.observe("c", 0, [1, 0, 0, 0])) == [0.75, -0.25, -0.25, -0.25]
    assert ngu.pending() == []


def test_rounds_merge_oldest_first_with_their_payloads():
    ngu = always()
    assert ngu.observe("3_17", 0, [0, 0], payloads=["a", "b"]) == NguOutcome("retry", 1, next_prompt_id="3_17_1")
    assert ngu.observe("3_17", 1, [0]).next_prompt_id == "3_17_2"
    samples = (
        NguSample(0, 0, 0, -0.25, "a"),
        NguSample(0, 1, 0, -0.25, "b"),
        NguSample(1, 0, 0, -0.25, None),
        NguSample(2, 0, 1, 0.75, "c"),
    )
    want = NguOutcome("accept", 3, samples=samples, baseline_sample_count=4, baseline_reward_sum=1)
    assert ngu.observe("3_17", 2, [1], payloads=["c"]) == want


def test_a_later_round_must_beat_the_best_of_all_earlier_ones():
    ngu = always(max_possible_score=5)
    rounds = [[3, 3], [1, 2], [1, 3], [3.5, 3.5]]
    assert [ngu.observe("c", *round).decision for round in enumerate(rounds)] == ["retry"] * 3 + ["accept"]


def test_a_difference_must_exceed_the_tolerance():
    ngu = always(max_possible_score=5, signal_tolerance=0.5)
    rounds = [[1, 1.5], [2, 1], [2.5, 1], [3.25, 1]]
    assert [ngu.observe("c", *round).decision for round in enumerate(rounds)] == ["retry"] * 3 + ["accept"]


def test_equal_rewards_have_no_signal_although_their_float_std_is_not_zero():
    assert np.std([0.1] * 3) > 0
    assert always().observe("c", 0, [0.1] * 3).decision == "retry"


def test_solved_comes_before_max_rounds_and_that_before_gave_up():
    ngu = NeverGiveUp(0, max_possible_score=1, max_rounds=1)
    assert ngu.observe("c", 0, [1, 1]).reason == "solved"
    assert ngu.observe("c", 0, [0, 0]).reason == "max_rounds"


@pytest.mark.parametrize(("last", "decision"), [([0, 0], "drop"), ([0, 1], "accept")])
def test_a_chain_ends_and_is_forgotten_at_its_last_allowed_round(last, decision):
    ngu = always(max_rounds=2)
    assert ngu.observe("c", 0, [0, 0]).decision == "retry"
    assert ngu.observe("c", 1, last).decision == decision
    assert ngu.state_dict() == always().state_dict()


def test_scores_decide_and_rewards_give_the_advantages():
    ngu = always(max_possible_score=5)
    assert ngu.observe("solved", 0, [4.5, 4], scores=[5, 5]).reason == "solved"
    assert ngu.observe("c", 0, [6, 2], scores=[4, 4]).decision == "retry"
    assert advantages(ngu.observe("c", 1, [5, 3], scores=[5, 3])) == [2, -2, 1, -1]


def test_a_masked_sample_keeps_its_place_and_counts_in_no_statistic():
    ngu = always(max_possible_score=5)
    assert ngu.observe("c", 0, [None, 2, 2], scores=[5, 2, 2]).decision == "retry"
    outcome = ngu.observe("c", 1, [5, None], scores=[3, None])
    assert advantages(outcome) == [0, -1, -1, 2, 0]
    assert (outcome.sample_count, outcome.baseline_sample_count, outcome.baseline_reward_sum) == (5, 3, 9)


def test_a_sample_with_a_reward_but_no_score_is_trained_on_but_decides_nothing():
    ngu = always()
    assert ngu.observe("c", 0, [1, 0], scores=[None, 0]).decision == "retry"
    assert advantages(ngu.observe("c", 1, [1, 0], scores=[1, 0])) == [0.5, -0.5, 0.5, -0.5]


@pytest.mark.parametrize(
    ("settings", "steps", "kept"),
    [
        ({}, [0, 1, 5], [1, 2]),
        ({"maintain_pending_ngu_age": 0}, [4, 5, 5], [1, 2]),
        ({"maintain_pending_ngu_age": -1}, [0, 1, 500], [0, 1, 2]),
        ({}, [None, 0, 500], [0, 2]),
        ({}, [0, 1, None], [0, 1, 2]),
        ({"maintain_pending_ngu_completions": False}, [0, 0, 0], [2]),
    ],
)
def test_rounds_that_are_let_go_still_count_in_the_baseline(settings, steps, kept):
    ngu = always(**settings)
    for number, rewards in enumerate([[0, 0], [0, 0], [1, 0]]):
        outcome = ngu.observe("c", number, rewards, model_step=steps[number])
    assert [sample.round for sample in outcome.samples[::2]] == kept
    assert max(advantages(outcome)) == pytest.approx(5 / 6)
    assert sum(advantages(outcome)) == pytest.approx(0)


def test_a_negative_age_centres_on_the_kept_samples():
    ngu = always(maintain_pending_ngu_age=-1, maintain_pending_ngu_completions=False)
    ngu.observe("c", 0, [0, 0])
    assert advantages(ngu.observe("c", 1, [1, 0])) == [0.5, -0.5]


def test_an_outcomes_counts_give_its_advantages_again():
    ngu = always(advantage_normalization_type="standard")
    ngu.observe("c", 0, [0, 0], model_step=0)
    outcome = ngu.observe("c", 1, [1, None, 0, 0.5], model_step=9)
    again = compute_grouped_advantages(
        [sample.reward for sample in outcome.samples],
        [outcome.sample_count],
        [outcome.baseline_sample_count],
        [outcome.baseline_reward_sum],
        advantage_normalization_type="standard",
    )
    assert again.tolist() == advantages(outcome)


@pytest.mark.parametrize("keep", [True, False])
def test_a_replayed_round_gives_the_same_outcome_and_changes_nothing(keep):
    ngu = always(maintain_pending_ngu_completions=keep)
    first = ngu.observe("c", 0, [0, None], model_step=0, payloads=["a", "b"])
    before = ngu.state_dict(), ngu.counts()
    assert ngu.observe("c", 0, [np.float32(0), None], model_step=9, payloads=["x", "y"]) == first
    assert (ngu.state_dict(), ngu.counts()) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"round": 1}, "other rewards"),
        ({"round": 0}, "expects round 2"),
        ({"round": 3}, "expects round 2"),
        ({"round": -1}, "round must be at least 0"),
        ({"round": True}, "round must be an integer"),
        ({"chain_id": "c_2"}, "not pending"),
        ({"chain_id": ""}, "chain_id"),
        ({"chain_id": None}, "chain_id"),
        ({"rewards": []}, "rewards is empty"),
        ({"rewards": [None, None]}, "all None"),
        ({"rewards": [1, math.nan]}, r"rewards\[1\]"),
        ({"rewards": [-math.inf, 1]}, r"rewards\[0\]"),
        ({"rewards": {0: 1, 1: 0}}, "rewards must be a list"),
        ({"scores": [1]}, "scores has length 1"),
        ({"scores": [1, math.nan]}, r"scores\[1\]"),
        ({"scores": [None, None]}, "scores is None"),
        ({"payloads": ["a"]}, "payloads has length 1"),
        ({"model_step": "7"}, "model_step"),
    ],
)
def test_a_refused_round_changes_nothing(change, message):
    ngu = always()
    ngu.observe("c", 0, [0, 0], model_step=0)
    ngu.observe("c", 1, [0, 0], model_step=0)
    before = ngu.state_dict(), ngu.counts()
    with pytest.raises(ValueError, match=message):
        ngu.observe(**{"chain_id": "c", "round": 2, "rewards": [0, 1], "model_step": 99} | change)
    assert (ngu.state_dict(), ngu.counts()) == before


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("never_give_up", -0.1),
        ("never_give_up", 1.1),
        ("never_give_up", math.nan),
        ("max_possible_score", None),
        ("maintain_pending_ngu_age", 1.5),
        ("maintain_pending_ngu_completions", "false"),
        ("advantage_normalization_type", "max_rl"),
        ("signal_tolerance", -1),
        ("max_rounds", 0),
        ("seed", None),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        NeverGiveUp(**{"never_give_up": 0.5, "max_possible_score": 1, name: value})


def test_the_caller_may_fill_its_buffers_again():
    ngu, rewards, tokens = always(), np.zeros(2), np.array([[1, 2], [3, 4]])
    ngu.observe("c", 0, rewards, payloads=tokens)
    rewards[:], tokens[:] = [1, 0], 9
    outcome = ngu.observe("c", 1, rewards, payloads=tokens)
    assert [sample.reward for sample in outcome.samples] == [0, 0, 1, 0]
    assert [sample.payload.tolist() for sample in outcome.samples] == [[1, 2], [3, 4], [9, 9], [9, 9]]


def test_a_stale_payload_is_released_while_its_chain_goes_on():
    ngu, payload = always(), np.zeros(8)
    held = weakref.ref(payload)
    ngu.observe("c", 0, [0], model_step=0, payloads=[payload])
    del payload
    assert held() is not None
    ngu.observe("c", 1, [0], model_step=5)
    assert held() is None


def test_a_discarded_chain_can_start_again():
    ngu = always()
    ngu.observe("a", 0, [0, 0])
    ngu.observe("b", 0, [0, 0])
    ngu.discard("a")
    ngu.discard("unknown")
    assert ngu.pending() == [("b", 1)]
    assert ngu.observe("a", 0, [0, 1]).sample_count == 2


def test_counts_cover_decisions_and_what_is_held():
    ngu = always(max_rounds=2)
    for chain_id, rounds in {"a": [[0, 1]], "b": [[1, 1]], "c": [[0], [0]], "d": [[0, 0, None]]}.items():
        for round in enumerate(rounds):
            ngu.observe(chain_id, *round)
    decisions = {"accepted": 1, "retried": 2, "dropped_solved": 1, "dropped_max_rounds": 1, "dropped_gave_up": 0}
    assert ngu.counts() == decisions | {"pending_chains": 1, "buffered_samples": 3}


def test_importing_the_package_does_not_load_numpy():
    code = "import sys, genrm_gateway; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
