"""From a cohort's verdicts to its rewards."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from genrm_gateway.scoring.pairings import BASELINE, Pair
from genrm_gateway.scoring.rules import ScoringRules
from genrm_gateway.scoring.shaping import shape
from genrm_gateway.scoring.verdict import Verdict


@dataclass(frozen=True, slots=True)
class Rewards:
    """Each list has one entry a slot, which is None if the slot is masked: it has no comparison."""

    rewards: list[float | None]
    base_scores: list[float | None]  # after the tie-break, before shaping
    scores: list[float | None]  # plain means of the judge's scores
    metrics: dict[str, float]  # empty if there is no verdict


def compute_rewards(
    answers: Sequence[str], reasoning_lengths: Sequence[int], verdicts: Mapping[Pair, Verdict], rules: ScoringRules
) -> Rewards:
    """`answers` are as written and `reasoning_lengths` are of stripped text. Left-out comparisons are absent."""
    size = len(answers)
    if size == 1 and rules.comparison_mode != "fixed_baseline":
        return Rewards([rules.default_score], [rules.default_score], [rules.default_score], {})

    scores, base_scores = _mean_scores(verdicts)
    judged = sorted(base_scores)
    shaped = shape(
        [base_scores[slot] for slot in judged],
        [answers[slot] for slot in judged],
        [reasoning_lengths[slot] for slot in judged],
        rules,
    )
    rewards = dict(zip(judged, shaped, strict=True))
    return Rewards(
        rewards=[rewards.get(slot) for slot in range(size)],
        base_scores=[base_scores.get(slot) for slot in range(size)],
        scores=[scores.get(slot) for slot in range(size)],
        metrics=_metrics(verdicts.values()),
    )


def _mean_scores(verdicts: Mapping[Pair, Verdict]) -> tuple[dict[int, float], dict[int, float]]:
    """Each judged slot's mean score, without the tie-break and with it."""
    plain: dict[int, list[float]] = {}
    tie_broken: dict[int, list[float]] = {}
    for pair, verdict in verdicts.items():
        lean = verdict.lead if verdict.score_1 == verdict.score_2 else 0.0
        for slot, score, gain in ((pair.first, verdict.score_1, lean), (pair.second, verdict.score_2, -lean)):
            if slot != BASELINE:
                plain.setdefault(slot, []).append(score)
                tie_broken.setdefault(slot, []).append(score + gain)
    return (
        {slot: _mean(values) for slot, values in plain.items()},
        {slot: _mean(values) for slot, values in tie_broken.items()},
    )


def _metrics(verdicts: Collection[Verdict]) -> dict[str, float]:
    if not verdicts:
        return {}
    scores = [score for verdict in verdicts for score in (verdict.score_1, verdict.score_2)]
    mean = _mean(scores)
    return {
        "mean_individual_score": mean,
        "std_individual_score": math.sqrt(_mean([(score - mean) ** 2 for score in scores])),
        "tiebreak_usage_rate": sum(verdict.score_1 == verdict.score_2 for verdict in verdicts) / len(verdicts),
    }


def _mean(values: Sequence[float]) -> float:
    # fsum rounds once, so the order of the verdicts cannot move a score across the bonus bar.
    return math.fsum(values) / len(values)
