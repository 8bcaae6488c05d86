"""From all of a cohort's comparisons to its result, or to the reason why it has none."""

from collections.abc import Mapping, Sequence

from genrm_gateway.errors import JudgeFailed
from genrm_gateway.rollouts.answer import Answer
from genrm_gateway.scoring.comparison import Comparison
from genrm_gateway.scoring.pairings import Pair, plan_pairs
from genrm_gateway.scoring.rewards import compute_rewards
from genrm_gateway.scoring.rules import ScoringRules
from genrm_gateway.store.records import Result


def check_tolerated(pair: Pair, comparison: Comparison, rules: ScoringRules) -> None:
    if comparison.trouble and rules.on_unusable_verdict == "fail":
        raise JudgeFailed(
            f"Slots {pair.first} and {pair.second} have no verdict, and on_unusable_verdict is fail. "
            f"{comparison.reason}"
        )


def settle(
    answers: Sequence[Answer], comparisons: Mapping[Pair, Comparison], rules: ScoringRules
) -> tuple[Result, dict[str, float]]:
    """The result, and the metrics that Gym gives with it. Raises JudgeFailed if no slot has a reward."""
    planned = {pair: comparisons[pair] for pair in plan_pairs(len(answers), rules)}
    verdicts = {pair: comparison.verdict for pair, comparison in planned.items() if comparison.verdict}
    troubles = {pair: comparison for pair, comparison in planned.items() if comparison.trouble}
    for pair, comparison in troubles.items():
        check_tolerated(pair, comparison, rules)
    if planned and not verdicts:
        raise JudgeFailed(f"No comparison has a verdict. {next(iter(troubles.values())).reason}")

    texts, lengths = [answer.text for answer in answers], [answer.reasoning_length for answer in answers]
    scored = compute_rewards(texts, lengths, verdicts, rules)
    masks = {
        slot: f"No comparison of this answer has a verdict. {comparison.reason}"
        for pair, comparison in troubles.items()
        for slot in (pair.first, pair.second)
        if slot >= 0 and scored.rewards[slot] is None
    }
    unusable = sum(comparison.trouble == "unusable" for comparison in troubles.values())
    result = Result(scored.rewards, scored.scores, scored.base_scores, unusable / max(len(planned), 1), masks)
    return result, scored.metrics
