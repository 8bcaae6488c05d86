from collections import Counter
from itertools import combinations

import pytest

from genrm_gateway.scoring.pairings import BASELINE, plan_pairs
from genrm_gateway.scoring.rules import ScoringRules


@pytest.mark.parametrize("balance", [True, False])
def test_a_one_pass_ring_is_the_same_balanced_or_not(balance: bool) -> None:
    assert plan_pairs(3, ScoringRules(balance_positions=balance)) == ((0, 1, 0), (1, 2, 0), (2, 0, 0))


def test_a_ring_of_two_is_judged_in_both_orders() -> None:
    assert plan_pairs(2, ScoringRules()) == ((0, 1, 0), (1, 0, 0))


@pytest.mark.parametrize("strategy", ["circular", "all_pairs"])
def test_every_second_pass_swaps_the_order(strategy: str) -> None:
    pairs = plan_pairs(5, ScoringRules(comparison_strategy=strategy, num_judges_per_comparison=3))
    first, second, third = ([pair[:2] for pair in pairs if pair.judge_idx == n] for n in range(3))
    assert second == [(j, i) for i, j in first]
    assert third == first
    assert len(set(pairs)) == len(pairs)


@pytest.mark.parametrize("size", [2, 3, 4, 5, 16, 17])
def test_all_pairs_puts_each_answer_first_in_half_of_its_pairs(size: int) -> None:
    pairs = plan_pairs(size, ScoringRules(comparison_strategy="all_pairs"))
    assert [tuple(sorted(pair[:2])) for pair in pairs] == list(combinations(range(size), 2))
    leads = Counter(pair.first for pair in pairs)
    assert all(abs(leads[slot] - (size - 1) / 2) <= 0.5 for slot in range(size))


@pytest.mark.parametrize("balance", [True, False])
def test_positions_against_a_baseline_alternate_by_slot_and_by_pass(balance: bool) -> None:
    rules = ScoringRules(comparison_mode="fixed_baseline", num_judges_per_comparison=2, balance_positions=balance)
    assert plan_pairs(2, rules) == ((0, BASELINE, 0), (BASELINE, 1, 0), (BASELINE, 0, 1), (1, BASELINE, 1))


def test_a_lone_answer_is_compared_only_with_a_baseline() -> None:
    assert plan_pairs(1, ScoringRules()) == plan_pairs(0, ScoringRules()) == ()
    assert plan_pairs(1, ScoringRules(comparison_mode="fixed_baseline")) == ((0, BASELINE, 0),)
