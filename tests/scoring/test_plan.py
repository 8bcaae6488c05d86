import zlib
from collections import Counter
from itertools import combinations
from math import ceil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genrm_gateway.scoring.calls import BASELINE
from genrm_gateway.scoring.plan import plan
from genrm_gateway.scoring.rules import ScoringRules
from tests.scoring.cohort import PLANS


def calls(size, **rules):
    return [(*call.slots, call.pass_index) for call in plan(range(size), ScoringRules(**rules))]


def balanced(size, views, length=2, **more):
    rules = ScoringRules(
        judge_api="chat", comparison_strategy="balanced", views_per_answer=views, answers_per_call=length, **more
    )
    return plan(range(size), rules)


def check_balanced_and_connected(size, views, length):
    planned = balanced(size, views, length)
    shown, length = [call.slots for call in planned], min(length, size)
    assert len(set(planned)) == len(planned) == ceil(size * views / length)
    assert {len(set(slots)) for slots in shown} == {length}
    positions, met = [[0] * length for _ in range(size)], [set() for _ in range(size)]
    for slots in shown:
        for position, slot in enumerate(slots):
            positions[slot][position] += 1
            met[slot].update(slots)
    assert {sum(counts) for counts in positions} <= {views, views + 1}
    assert all(max(counts) - min(counts) <= 1 for counts in positions)
    reached = frontier = {0}
    while frontier := set().union(*(met[slot] for slot in frontier)) - reached:
        reached = reached | frontier
    assert len(reached) == size
    return shown


def check_strangers_meet_first(size, pairs):
    met = [set() for _ in range(size)]
    for first, second in pairs:
        assert second not in met[first] or len(met[first]) == len(met[second]) == size - 1
        met[first].add(second)
        met[second].add(first)


@pytest.mark.parametrize("balance", [True, False])
def test_a_one_pass_ring_is_the_same_balanced_or_not(balance):
    assert calls(3, balance_positions=balance) == [(0, 1, 0), (1, 2, 0), (2, 0, 0)]


def test_a_ring_of_two_is_judged_in_both_orders():
    assert calls(2) == [(0, 1, 0), (1, 0, 0)]


@pytest.mark.parametrize("name", ["ring", "all_pairs", "three_views", "listwise", "pointwise"])
def test_every_second_pass_reverses_the_order(name):
    planned = plan(range(9), ScoringRules(**PLANS[name], num_judges_per_comparison=3))
    first, second, third = ([call.slots for call in planned if call.pass_index == n] for n in range(3))
    assert first == third == [slots[::-1] for slots in second]
    assert len(planned) == 3 * len(calls(9, **PLANS[name]))


@pytest.mark.parametrize("size", [2, 3, 4, 5, 16, 17])
def test_all_pairs_puts_each_answer_first_in_half_of_its_pairs(size):
    pairs = calls(size, comparison_strategy="all_pairs")
    assert [tuple(sorted(pair[:2])) for pair in pairs] == list(combinations(range(size), 2))
    leads = Counter(pair[0] for pair in pairs)
    assert all(abs(leads[slot] - (size - 1) / 2) <= 0.5 for slot in range(size))


@pytest.mark.parametrize("balance", [True, False])
def test_positions_against_a_baseline_alternate_by_slot_and_by_pass(balance):
    planned = calls(2, **PLANS["baseline"], balance_positions=balance)
    assert planned == [(0, BASELINE, 0), (BASELINE, 1, 0), (BASELINE, 0, 1), (1, BASELINE, 1)]


def test_a_lone_answer_is_compared_only_with_a_baseline():
    assert all(calls(size, **rules) == [] for name, rules in PLANS.items() if name != "baseline" for size in (0, 1))
    assert calls(1, comparison_mode="fixed_baseline") == [(0, BASELINE, 0)]


@pytest.mark.parametrize("name", ["ring", "all_pairs", "four_views", "listwise", "pointwise"])
def test_score_single_answers_plans_one_call(name):
    assert calls(1, **PLANS[name], score_single_answers=True) == [(0, 0) if name == "pointwise" else (0, 0, 0)]
    assert calls(0, **PLANS[name], score_single_answers=True) == []


@pytest.mark.parametrize("views", [2, 3, 4])
def test_pairs_are_balanced_and_connected_for_every_size(views):
    for size in [*range(2, 257), 4096]:
        check_strangers_meet_first(size, check_balanced_and_connected(size, views, 2))


def test_slots_meet_again_only_after_they_have_met_everyone():
    for size in range(2, 14):
        for views in range(2, 28):
            check_strangers_meet_first(size, check_balanced_and_connected(size, views, 2))


def test_lists_are_balanced_and_connected_for_every_size():
    for size in range(2, 257):
        check_balanced_and_connected(size, 2, 3 + size % 14)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.integers(2, 70), st.integers(2, 9), st.integers(2, 16))
def test_any_plan_is_balanced_and_connected(size, views, length):
    check_balanced_and_connected(size, views, length)


def test_no_two_slots_share_a_second_list_where_there_is_room():
    meetings = Counter(pair for call in balanced(16, 5, 4) for pair in combinations(sorted(call.slots), 2))
    assert set(meetings.values()) == {1}


def test_a_list_of_the_whole_cohort_is_shown_again_in_reverse():
    assert [call.slots for call in balanced(4, 2, 8)] == [(0, 1, 2, 3), (3, 2, 1, 0)]


def test_two_views_of_pairs_are_gyms_ring():
    assert balanced(16, 2) == plan(range(16), ScoringRules())


def test_a_repeated_call_takes_the_next_pass():
    assert sorted(balanced(2, 4)) == [((0, 1), 0), ((0, 1), 1), ((1, 0), 0), ((1, 0), 1)]
    assert len(set(balanced(2, 5, num_judges_per_comparison=3))) == 15


@pytest.mark.parametrize("name", PLANS)
def test_slots_keep_their_numbers_when_some_are_missing(name):
    slots, rules = (1, 2, 5, 6, 9), ScoringRules(**PLANS[name])
    renamed = dict(enumerate(slots)) | {BASELINE: BASELINE}
    assert list(plan(slots, rules)) == [
        (tuple(map(renamed.get, call.slots)), call.pass_index) for call in plan(range(5), rules)
    ]


@pytest.mark.parametrize(("length", "checksum"), [(2, 2970693448), (3, 977122940), (8, 1488073286), (16, 288785284)])
def test_plans_stay_as_released_so_that_any_gateway_can_take_a_cohort_over(length, checksum):
    plans = [list(map(tuple, balanced(size, views, length))) for size in (2, 7, 16, 45, 64) for views in (2, 3, 4, 7)]
    assert zlib.crc32(repr(plans).encode()) == checksum
