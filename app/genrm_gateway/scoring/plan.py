"""Which answers the judge is shown together, and in which order."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import combinations

from genrm_gateway.rollouts.answer import Answer
from genrm_gateway.scoring.calls import BASELINE, Call, Judgment
from genrm_gateway.scoring.rules import ScoringRules


def plan(slots: Sequence[int], rules: ScoringRules) -> tuple[Call, ...]:
    """Every call for a cohort of these slots, pass by pass."""
    shape = "fixed_baseline" if rules.comparison_mode == "fixed_baseline" else rules.comparison_strategy
    return _plan(tuple(slots), shape, rules.num_judges_per_comparison, rules.balance_positions)


def calls_to_make(
    slots: Sequence[int],
    answers: Mapping[int, Answer],
    judgments: Mapping[Call, Judgment],
    open_calls: Collection[Call],
    rules: ScoringRules,
) -> list[Call]:
    """The calls that the rewards still need, and whose answers have all come."""
    present = answers.keys() | {BASELINE}
    return [
        call
        for call in plan(slots, rules)
        if call not in judgments and call not in open_calls and present.issuperset(call.slots)
    ]


def counted(
    answers: Mapping[int, Answer], judgments: Mapping[Call, Judgment], rules: ScoringRules
) -> dict[Call, Judgment]:
    """The judgments that belong to the plan for these answers, in the plan's order."""
    return {call: judgments[call] for call in plan(sorted(answers), rules) if call in judgments}


@lru_cache(maxsize=32)
def _plan(slots: tuple[int, ...], shape: str, passes: int, balance: bool) -> tuple[Call, ...]:
    names = (*slots, BASELINE)
    one_pass = [(names[i], names[j]) for i, j in _one_pass(len(slots), shape, balance)]
    # Positions against a baseline always alternate: `balance_positions: false` restores Gym's order, and this mode
    # has none to restore.
    swap_odd_passes = balance or shape == "fixed_baseline"
    return tuple(
        Call(pair[::-1] if swap_odd_passes and pass_index % 2 else pair, pass_index)
        for pass_index in range(passes)
        for pair in one_pass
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
