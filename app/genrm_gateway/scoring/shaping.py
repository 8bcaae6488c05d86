"""Bonuses and penalties for length and style, relative to the rest of the cohort."""

from collections.abc import Sequence

from genrm_gateway.scoring.rules import ScoringRules
from genrm_gateway.scoring.style import style_density


def shape(
    base_scores: Sequence[float], answers: Sequence[str], reasoning_lengths: Sequence[int], rules: ScoringRules
) -> list[float]:
    """The rewards for these base scores. The caller leaves masked slots out."""
    rewards = list(base_scores)
    if not rewards:
        return rewards
    needs_lengths = rules.answer_bonus or rules.group_answer_length_penalty_coeff
    answer_lengths = [len(answer.strip()) for answer in answers] if needs_lengths else []

    if rules.reasoning_bonus or rules.answer_bonus:
        bar = sorted(base_scores, reverse=True)[max(0, int(len(rewards) * rules.top_percentile) - 1)]
        _reward_the_shortest(rewards, reasoning_lengths, bar, rules.reasoning_bonus)
        _reward_the_shortest(rewards, answer_lengths, bar, rules.answer_bonus)
    if rules.group_reasoning_length_penalty_coeff:
        _favour_less(rewards, reasoning_lengths, rules.group_reasoning_length_penalty_coeff)
    if rules.group_answer_length_penalty_coeff:
        _favour_less(rewards, answer_lengths, rules.group_answer_length_penalty_coeff)
    if rules.group_style_penalty_coeff:
        _favour_less(rewards, [style_density(answer) for answer in answers], rules.group_style_penalty_coeff)
    return rewards


def _reward_the_shortest(rewards: list[float], lengths: Sequence[int], bar: float, bonus: float) -> None:
    non_empty = [slot for slot, length in enumerate(lengths) if length]
    shortest = min(non_empty, key=lengths.__getitem__, default=None)
    if shortest is not None and rewards[shortest] >= bar:
        rewards[shortest] += bonus


def _favour_less(rewards: list[float], amounts: Sequence[float], coefficient: float) -> None:
    """Move reward from the slots with more to those with less, and leave the cohort's total as it is."""
    spread = max(amounts) - min(amounts)
    if not spread:
        return
    mean = sum(amounts) / len(amounts)
    for slot, amount in enumerate(amounts):
        rewards[slot] += coefficient * (mean - amount) / spread
