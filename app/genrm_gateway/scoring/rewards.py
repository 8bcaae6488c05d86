"""From a cohort's judgments to its rewards."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from genrm_gateway.errors import JudgeFailed
from genrm_gateway.rollouts.answer import Answer
from genrm_gateway.scoring.calls import BASELINE, Call, Judgment
from genrm_gateway.scoring.plan import counted
from genrm_gateway.scoring.rules import ScoringRules
from genrm_gateway.scoring.shaping import shape


@dataclass(frozen=True, slots=True)
class Rewards:
    """By slot. A masked slot has an entry in `mask_reasons`, and none in the others."""

    rewards: dict[int, float]
    base_scores: dict[int, float]  # before shaping
    scores: dict[int, float]  # plain means of the judge's scores
    mask_reasons: dict[int, str]
    parse_failure_rate: float  # the share of calls that stayed unusable
    metrics: dict[str, float]  # those that Gym gives with /compare; empty if no call has scores


def check_tolerated(call: Call, judgment: Judgment, rules: ScoringRules) -> None:
    """Raise JudgeFailed if this one judgment fails its cohort."""
    if judgment.trouble and rules.on_unusable_verdict == "fail":
        slots = " and ".join(map(str, call.slots))
        reason = f"Slots {slots} have no verdict, and on_unusable_verdict is fail. {judgment.reason}"
        raise JudgeFailed(reason, judgment.quote)


def rewards(
    answers: Mapping[int, Answer], judgments: Mapping[Call, Judgment], rules: ScoringRules, prompt_length: int = 0
) -> Rewards:
    """Raises JudgeFailed if no slot has a reward."""
    if len(answers) == 1 and rules.comparison_mode != "fixed_baseline":
        alone = dict.fromkeys(answers, rules.default_score)
        return Rewards(alone, alone, alone, {}, 0.0, {})
    planned = counted(answers, judgments, rules)
    scored = {call: judgment for call, judgment in planned.items() if judgment.scores}
    troubled = {call: judgment for call, judgment in planned.items() if judgment.trouble}
    for call, judgment in troubled.items():
        check_tolerated(call, judgment, rules)
    if planned and not scored:
        first = next(iter(troubled.values()))
        raise JudgeFailed(f"No comparison has a verdict. {first.reason}", first.quote)

    scores, base_scores = _mean_scores(scored)
    judged = sorted(base_scores)
    shaped = shape(
        [base_scores[slot] for slot in judged],
        [answers[slot].text for slot in judged],
        [answers[slot].reasoning_length for slot in judged],
        rules,
    )
    masks = {
        slot: JudgeFailed(f"No comparison of this answer has a verdict. {judgment.reason}", judgment.quote).detail
        for call, judgment in troubled.items()
        for slot in call.slots
        if slot != BASELINE and slot not in scores
    }
    unusable = sum(judgment.trouble == "unusable" for judgment in troubled.values()) / max(len(planned), 1)
    return Rewards(
        dict(zip(judged, shaped, strict=True)), base_scores, scores, masks, unusable, _metrics(scored.values())
    )


def _mean_scores(judgments: Mapping[Call, Judgment]) -> tuple[dict[int, float], dict[int, float]]:
    """Each judged slot's mean score, without the tie-break and with it."""
    plain: dict[int, list[float]] = {}
    tie_broken: dict[int, list[float]] = {}
    for call, judgment in judgments.items():
        scores = judgment.scores or ()
        lean = 3.5 - judgment.ranking if judgment.ranking is not None and scores[0] == scores[1] else 0.0
        for slot, score, gain in zip(call.slots, scores, (lean, -lean), strict=True):
            if slot != BASELINE:
                plain.setdefault(slot, []).append(score)
                tie_broken.setdefault(slot, []).append(score + gain)
    return (
        {slot: _mean(values) for slot, values in plain.items()},
        {slot: _mean(values) for slot, values in tie_broken.items()},
    )


def _metrics(judgments: Collection[Judgment]) -> dict[str, float]:
    if not judgments:
        return {}
    scores = [score for judgment in judgments for score in judgment.scores or ()]
    mean = _mean(scores)
    return {
        "mean_individual_score": mean,
        "std_individual_score": math.sqrt(_mean([(score - mean) ** 2 for score in scores])),
        "tiebreak_usage_rate": sum(len(set(each.scores or ())) == 1 for each in judgments) / len(judgments),
    }


def _mean(values: Sequence[float]) -> float:
    # fsum rounds once, so the order of the judgments cannot move a score across the bonus bar.
    return math.fsum(values) / len(values)
