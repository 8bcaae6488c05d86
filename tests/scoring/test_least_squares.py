import random
import statistics
import subprocess
import sys

import pytest

from genrm_gateway.scoring.calls import Judgment
from tests.scoring.cohort import FIT, OVERFLOW, PLANS, UNUSABLE, listed, score, scripted

QUALITY = {"a": 4.5, "b": 4.5, "c": 1.0, "d": 2.25, "e": 3.0, "f": 1.5, "g": 3.75, "h": 2.0, "baseline": 3.0}


def relative(quality, noise=lambda: 0):
    """A judge that centres each call's scores on 3."""

    def judge(shown):
        seen = [quality[text] + noise() for text in shown]
        return Judgment(tuple(3 + value - statistics.fmean(seen) for value in seen))

    return judge


@pytest.mark.parametrize("fit", [{}, FIT])
@pytest.mark.parametrize("name", ["ring", "all_pairs", "four_views", "listwise", "baseline"])
@pytest.mark.parametrize("size", [5, 9, 33])
def test_a_judge_that_goes_by_position_favours_no_slot_when_positions_are_even(name, size, fit):
    def judge(shown):
        return Judgment((4, 4), 2) if len(shown) == 2 else Judgment((5, 3, 4, 1))

    assert len(set(score(map(str, range(size)), judge, **PLANS[name], **fit).rewards.values())) == 1


@pytest.mark.parametrize("rules", [PLANS["three_views"], {"comparison_mode": "fixed_baseline"}])
def test_the_fit_takes_position_out_where_positions_are_uneven(rules):
    assert set(score("abcdefgh", lambda _: Judgment((4, 3), 3), **rules, **FIT).rewards.values()) == {3.5}


@pytest.mark.parametrize("answers", ["ab", "aaaab"])
def test_an_answer_that_is_always_first_can_still_win(answers):
    judge = scripted({"a": 5, "b": 1})
    result = score(answers, judge, comparison_strategy="all_pairs", balance_positions=False, **FIT)
    assert (result.rewards[0], result.rewards[len(answers) - 1]) == pytest.approx((5, 1))


@pytest.mark.parametrize("name", PLANS)
@pytest.mark.parametrize("answers", ["abcdefgh", "aaaabcde", "acadaebaf", "aaaaaaabc"])
def test_a_consistent_judges_scores_come_back_whatever_the_twins(name, answers):
    def judge(shown):
        scores = tuple(QUALITY[text] for text in shown)
        return Judgment(scores, 3.5 - (scores[0] - scores[1]) / 2 if len(shown) == 2 else None)

    rewards = score(answers, judge, **PLANS[name], **FIT).rewards
    assert list(rewards.values()) == pytest.approx([QUALITY[text] for text in answers], abs=1e-8)
    assert rewards[0] == rewards[answers.index("b")]


@pytest.mark.parametrize("name", ["all_pairs", "baseline"])
def test_twins_and_an_equally_good_single_answer_tie_under_a_relative_judge(name):
    rewards = score("aaaabcde", relative(QUALITY), **PLANS[name], **FIT).rewards
    assert rewards[0] == pytest.approx(rewards[4], abs=0.005)


@pytest.mark.parametrize("name", ["ring", "four_views", "listwise"])
def test_being_common_neither_pays_nor_costs_under_a_noisy_relative_judge(name):
    rng, gains = random.Random(0), []
    for _ in range(300):
        answers = rng.sample("aaaabcdefh", 10)
        rewards = score(answers, relative(QUALITY, lambda: rng.gauss(0, 0.3)), **PLANS[name], **FIT).rewards
        gains.append(rewards[answers.index("a")] - rewards[answers.index("b")])
    assert statistics.fmean(gains) == pytest.approx(0, abs=0.06)


def test_the_fit_allows_for_whom_an_answer_met():
    quality = {"a": 5, "b": 4, "c": 5, "d": 1, "e": 2, "f": 1}  # b met only the best, and e only the worst
    result = score("abcdef", relative(quality), **FIT)
    assert result.scores[1] < result.scores[4] and result.base_scores[1] > result.base_scores[4]
    assert statistics.fmean(result.base_scores.values()) == pytest.approx(statistics.fmean(result.scores.values()))


def test_two_twins_scores_are_too_few_to_prove_a_huge_position_bias():
    replies = iter([Judgment((4, 5, 2, 4, 1)), UNUSABLE])
    result = score("abbcc", lambda _: next(replies), judge_api="chat", answers_per_call=8, views_per_answer=2, **FIT)
    assert result.rewards == pytest.approx(result.scores, abs=0.25)


def test_the_ranking_decides_between_equal_scores():
    rewards = score("abc", lambda shown: Judgment((4, 4), 2 if shown[0] < shown[1] else 5), **FIT).rewards
    assert rewards[0] > rewards[1] > rewards[2]


def test_parts_of_a_ring_that_masks_cut_apart_are_each_fitted():
    script = {"a": 5, "b": 4, "x": OVERFLOW, "c": 1, "d": 2, "y": OVERFLOW}
    assert listed(score("abxcdy", scripted(script), **FIT).rewards, 6) == [5, 4, None, 1, 2, None]


def test_the_largest_cohort_is_fitted():
    rng = random.Random(0)
    quality = {str(slot): rng.uniform(1, 5) for slot in range(4096)}
    rewards = score(quality, relative(quality), **PLANS["four_views"], **FIT).rewards
    assert statistics.correlation(list(rewards.values()), list(quality.values())) > 0.97


def test_scoring_loads_no_numpy():
    program = "import sys, genrm_gateway.scoring.health; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
