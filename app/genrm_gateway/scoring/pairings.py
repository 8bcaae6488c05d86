"""Which answers the judge compares, and in which position it sees each."""

from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

from genrm_gateway.scoring.rules import ScoringRules

BASELINE = -1
"""Stands for the baseline response where a pair would name a slot."""


class Pair(NamedTuple):
    """One judge call: two slots in the order that the judge sees them, and the pass that it belongs to."""

    first: int
    second: int
    judge_idx: int

    def in_gyms_words(self) -> dict[str, Any]:
        return {"response_i": self.first, "response_j": self.second, "judge_idx": self.judge_idx}


def plan_pairs(size: int, rules: ScoringRules) -> tuple[Pair, ...]:
    """Every comparison of a cohort, pass by pass."""
    shape = "fixed_baseline" if rules.comparison_mode == "fixed_baseline" else rules.comparison_strategy
    return _plan(size, shape, rules.num_judges_per_comparison, rules.balance_positions)


@lru_cache(maxsize=32)
def _plan(size: int, shape: str, passes: int, balance: bool) -> tuple[Pair, ...]:
    one_pass = _one_pass(size, shape, balance)
    # Positions against a baseline always alternate: `balance_positions: false` restores Gym's order, and this mode
    # has none to restore.
    swap_odd_passes = balance or shape == "fixed_baseline"
    return tuple(
        Pair(j, i, judge_idx) if swap_odd_passes and judge_idx % 2 else Pair(i, j, judge_idx)
        for judge_idx in range(passes)
        for i, j in one_pass
    )


def _one_pass(size: int, shape: str, balance: bool) -> list[tuple[int, int]]:
    if shape == "fixed_baseline":
        return [(BASELINE, slot) if slot % 2 else (slot, BASELINE) for slot in range(size)]
    if size < 2:
        return []
    if shape == "circular":
        return [(slot, (slot + 1) % size) for slot in range(size)]
    # A slot's partners on either side alternate between odd and even distances, so it leads in every other pair.
    return [(j, i) if balance and (j - i) % 2 == 0 else (i, j) for i, j in combinations(range(size), 2)]
