import json
from pathlib import Path
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genrm_gateway.scoring.pairings import BASELINE, Pair, plan_pairs
from genrm_gateway.scoring.rewards import Rewards, compute_rewards
from genrm_gateway.scoring.rules import ScoringRules
from genrm_gateway.scoring.verdict import Verdict

# Answers, verdicts and the rewards that NeMo Gym 0.7.0 computes for them.
GYM_CASES = [json.loads(line) for line in Path(__file__).with_name("rewards.jsonl").read_bytes().splitlines()]
SHAPED = {
    "reasoning_bonus": 0.5,
    "answer_bonus": 0.25,
    "group_reasoning_length_penalty_coeff": 0.1,
    "group_answer_length_penalty_coeff": 0.2,
    "group_style_penalty_coeff": 0.3,
}


def rewards_for(base_scores: list[float], answers: list[str], reasoning: list[int], **rules: Any) -> list[float | None]:
    verdicts = {Pair(slot, BASELINE, 0): Verdict(score, 1, 3.5) for slot, score in enumerate(base_scores)}
    return compute_rewards(
        answers, reasoning, verdicts, ScoringRules(comparison_mode="fixed_baseline", **rules)
    ).rewards


@pytest.mark.parametrize("case", GYM_CASES)
def test_pairs_rewards_and_metrics_equal_gyms(case: dict[str, Any]) -> None:
    rules = ScoringRules(**case["settings"], balance_positions=False)
    verdicts = {Pair(*row[:3]): Verdict(*row[3:]) for row in case["comparisons"]}
    assert plan_pairs(len(case["answers"]), rules) == tuple(verdicts)
    result = compute_rewards(case["answers"], [len(text.strip()) for text in case["reasonings"]], verdicts, rules)
    assert result.rewards == pytest.approx(case["rewards"], abs=1e-12)
    assert result.base_scores == pytest.approx(case["base_scores"], abs=1e-12)
    assert result.metrics == pytest.approx(case["metrics"], abs=1e-12)


def test_the_ranking_breaks_a_tie_in_rewards_but_not_in_scores() -> None:
    result = compute_rewards(["a", "b"], [0, 0], {Pair(1, 0, 0): Verdict(2, 2, 1)}, ScoringRules())
    assert (result.rewards, result.base_scores, result.scores) == ([-0.5, 4.5], [-0.5, 4.5], [2, 2])


def test_a_masked_slot_takes_no_part_in_shaping() -> None:
    rules, verdict = ScoringRules(**SHAPED), Verdict(4, 2, 2)
    alone = compute_rewards(["- ab", "cdefg"], [5, 9], {Pair(0, 1, 0): verdict}, rules)
    masked = compute_rewards(["- ab", "\u2600", "cdefg"], [5, 1, 9], {Pair(0, 2, 0): verdict}, rules)
    assert masked.rewards == [alone.rewards[0], None, alone.rewards[1]]
    assert masked.scores == masked.base_scores == [4, None, 2]


def test_with_no_verdict_every_slot_is_masked() -> None:
    assert compute_rewards(["a", "b"], [1, 2], {}, ScoringRules(**SHAPED)) == Rewards(*[[None, None]] * 3, {})


def test_a_cohort_of_one_gets_the_default_score() -> None:
    assert compute_rewards(["a"], [1], {}, ScoringRules(default_score=2, **SHAPED)) == Rewards([2], [2], [2], {})


def test_no_answers_give_no_rewards() -> None:
    assert compute_rewards([], [], {}, ScoringRules(**SHAPED)) == Rewards([], [], [], {})


def test_the_baseline_gets_no_reward() -> None:
    verdicts = {Pair(0, BASELINE, 0): Verdict(5, 2, 1), Pair(BASELINE, 1, 0): Verdict(2, 2, 3)}
    assert compute_rewards(["a", "b"], [0, 0], verdicts, ScoringRules(comparison_mode="fixed_baseline")).rewards == [
        5,
        1.5,
    ]


def test_a_lone_answer_is_scored_against_its_baseline() -> None:
    assert rewards_for([4], ["a"], [1], **SHAPED) == [4.75]  # both bonuses, as it is the shortest and the best
    assert rewards_for([], ["a"], [1]) == [None]


def test_a_bonus_goes_to_the_first_shortest_text_that_is_not_empty() -> None:
    assert rewards_for([3] * 4, [" ", "abc", " a  ", "b"], [0] * 4, answer_bonus=1) == [3, 3, 4, 3]


def test_nobody_gets_the_bonus_if_the_shortest_is_below_the_bar() -> None:
    assert rewards_for([2, 5, 4], ["a", "bb", "ccc"], [0] * 3, answer_bonus=1) == [2, 5, 4]


def test_the_reasoning_bonus_does_not_raise_the_bar_for_the_answer_bonus() -> None:
    assert rewards_for([4, 4], ["aa", "b"], [1, 2], reasoning_bonus=1, answer_bonus=0.5) == [5, 4.5]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.text("ab*-# \n", max_size=12), min_size=2, max_size=6), st.data())
def test_rewards_do_not_depend_on_the_order_of_the_verdicts(answers: list[str], data: st.DataObject) -> None:
    rules = ScoringRules(comparison_strategy="all_pairs", **SHAPED)
    any_verdict = st.builds(Verdict, st.floats(1, 5), st.floats(1, 5), st.floats(1, 6))
    verdicts = {pair: data.draw(any_verdict) for pair in plan_pairs(len(answers), rules)}
    shuffled = dict(data.draw(st.permutations(list(verdicts.items()))))
    lengths = list(range(len(answers)))
    assert compute_rewards(answers, lengths, shuffled, rules) == compute_rewards(answers, lengths, verdicts, rules)
