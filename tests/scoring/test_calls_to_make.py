import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genrm_gateway.rollouts.answer import Answer
from genrm_gateway.scoring.calls import Call, Judgment
from genrm_gateway.scoring.plan import calls_to_make, counted, plan
from genrm_gateway.scoring.rewards import rewards
from genrm_gateway.scoring.rules import ScoringRules
from tests.scoring.cohort import FILTERED, OVERFLOW, PLANS, UNUSABLE, by_slot, judge_all, score, scripted

WHOLE_LIST = {"judge_api": "chat", "answers_per_call": 8, "views_per_answer": 2}


def made(answers, script=None, **rules):
    return [call.slots for call in judge_all(by_slot(answers), ScoringRules(**rules), scripted(script or {}))]


def test_a_call_that_shows_only_twins_is_not_made():
    assert made("aaab") == [(2, 3), (3, 0)]
    assert len(made("aaab", merge_identical_answers=False)) == 4


def test_twins_are_answers_that_look_the_same_to_the_judge():
    assert len(made(["", " \n", "None", Answer("", reasoning_length=9, truncated=True)])) == 1
    assert len(made(["a", "a "])) == 2
    assert len(made([Answer("[image]", images=("data:1",)), Answer("[image]", images=("data:2",))])) == 2


@pytest.mark.parametrize("name", ["ring", "all_pairs", "four_views", "listwise"])
def test_a_cohort_of_twins_costs_one_call(name):
    assert len(made("a" * 16, **PLANS[name], num_judges_per_comparison=2)) == 1


def test_twins_are_each_compared_with_a_baseline():
    assert len(made("aaa", **PLANS["baseline"])) == 6


def test_pointwise_makes_one_call_for_each_distinct_answer_in_each_pass():
    assert made("abab", **PLANS["pointwise"], num_judges_per_comparison=2) == [(0,), (1,), (0,), (1,)]


def test_twins_are_not_shown_alone_until_all_rows_are_known_to_be_twins():
    assert calls_to_make(range(4), by_slot("aaa"), {}, (), ScoringRules()) == []


def test_a_twin_that_came_first_stands_for_a_lower_slot():
    open_calls = {Call((2,), 0)}
    assert calls_to_make(range(3), by_slot("aba"), {}, open_calls, ScoringRules(**PLANS["pointwise"])) == [((1,), 0)]


def test_a_list_that_overflows_is_asked_again_as_a_ring_of_pairs():
    rings = [(0, 1), (1, 2), (2, 3), (3, 0), (3, 2), (2, 1), (1, 0), (0, 3)]
    assert made("abcd", {"c": OVERFLOW}, **WHOLE_LIST) == [(0, 1, 2, 3), (3, 2, 1, 0), *rings]
    assert made("aaac", {"c": OVERFLOW}, **WHOLE_LIST)[2:] == [(2, 3), (3, 0), (3, 2), (0, 3)]
    assert made("aaa", {"a": OVERFLOW}, **WHOLE_LIST) == [(0, 1, 2), (0, 1)]


def test_a_filtered_answer_does_not_cost_its_list_mates_their_rewards():
    result = score("abcd", scripted({"a": 1, "c": FILTERED}), **WHOLE_LIST)
    assert result.rewards == {0: 1, 1: 3, 3: 3} and "filter" in result.mask_reasons[2]


def test_a_filtered_list_is_not_asked_again_if_its_other_answers_have_scores_from_other_lists():
    shown = made("abcdefghijklmnop", {"c": FILTERED}, **PLANS["listwise"])
    assert [len(slots) for slots in shown] == [4] * 16


def test_a_filtered_list_is_not_asked_again_while_another_may_still_score_its_answers():
    rules = ScoringRules(**WHOLE_LIST)
    first, second = plan(range(4), rules)
    assert calls_to_make(range(4), by_slot("abcd"), {first: FILTERED}, {second}, rules) == []


@pytest.mark.parametrize(("answers", "trouble"), [("ac", FILTERED), ("abc", UNUSABLE), ("ac", OVERFLOW)])
def test_nothing_else_draws_a_second_round(answers, trouble):
    assert len(made(answers, {"c": trouble}, **WHOLE_LIST)) == 2


def test_a_retry_keeps_the_pairs_of_a_list_that_overflows_again():
    answers, rules, judge = by_slot("abcd"), ScoringRules(**WHOLE_LIST), scripted({"c": OVERFLOW})
    kept = {call: each for call, each in judge_all(answers, rules, judge).items() if not each.trouble}
    asked = []
    judge_all(answers, rules, lambda texts: asked.append(texts) or judge(texts), kept)
    assert len(kept) == 4 and len(asked) == 6 and all("c" in texts for texts in asked)


def test_judgments_outside_the_plan_of_the_rows_that_came_do_not_count():
    answers = {0: Answer("a"), 1: Answer("b"), 3: Answer("c")}
    early = {Call(slots, 0): Judgment((3, 3)) for slots in [(0, 3), (3, 0), (0, 1)]}
    assert [call.slots for call in counted(answers, early, ScoringRules())] == [(0, 1), (3, 0)]


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(st.text("abcL", min_size=2, max_size=8), st.sampled_from(list(PLANS)), st.randoms(use_true_random=True))
def test_rows_in_any_order_and_takeovers_cost_no_extra_call_and_change_no_reward(texts, name, random):
    answers, rules = by_slot(texts), ScoringRules(**PLANS[name])
    by_text = scripted({"a": 1, "b": 2.5, "c": 5})

    def judge(shown):
        return OVERFLOW if "L" in shown and len(shown) > 2 else by_text(shown)

    come, judgments, open_calls = {}, {}, []
    for slot in random.sample(list(answers), len(answers)):
        come[slot] = answers[slot]
        open_calls += calls_to_make(range(len(answers)), come, judgments, open_calls, rules)
        for call in random.sample(open_calls, len(open_calls) // 2):
            open_calls.remove(call)
            judgments[call] = judge([come[shown].text if shown >= 0 else "baseline" for shown in call.slots])
        if random.random() < 0.3:  # a takeover loses the open calls
            open_calls.clear()
    judgments, at_once = judge_all(answers, rules, judge, judgments), judge_all(answers, rules, judge)

    assert len(judgments) == len(at_once) == len(counted(answers, judgments, rules))
    assert rewards(answers, judgments, rules) == rewards(answers, at_once, rules)
    assert name == "listwise" or set(judgments) <= set(plan(range(len(answers)), rules))
