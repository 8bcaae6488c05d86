"""The signs of a broken or gamed judge. Each is a share: how often something happened, of how often it could have."""

from collections import Counter
from collections.abc import Mapping

from genrm_gateway.scoring.comparison import Comparison
from genrm_gateway.scoring.pairings import Pair
from genrm_gateway.store.records import Result

# The names of both counts are stored format.
SIGNS = {
    "unusable_verdicts": "replies",
    "ties": "verdicts",
    "masked_slots": "slots",
    "first_position_wins": "decided",
    "longer_answer_wins": "decided_unequal",
    "no_signal_cohorts": "cohorts",
}


def tally(lengths: Mapping[int, int], comparisons: Mapping[Pair, Comparison], result: Result | None) -> Counter[str]:
    """One cohort's counts. `lengths` are those of the answers by slot, the baseline's too."""
    counts: Counter[str] = Counter()
    for pair, comparison in comparisons.items():
        counts["unusable_verdicts"] += comparison.unusable_replies
        counts["replies"] += comparison.unusable_replies + (not comparison.trouble)
        if comparison.trouble or not (verdict := comparison.verdict):
            continue
        counts["verdicts"] += 1
        counts["ties"] += verdict.score_1 == verdict.score_2
        if lead := verdict.lead:
            counts["decided"] += 1
            counts["first_position_wins"] += lead > 0
            if longer := lengths[pair.first] - lengths[pair.second]:
                counts["decided_unequal"] += 1
                counts["longer_answer_wins"] += lead * longer > 0
    if result:
        scores = [score for score in result.scores if score is not None]
        counts["slots"] += len(result.scores)
        counts["masked_slots"] += len(result.scores) - len(scores)
        if len(result.scores) > 1:
            counts["cohorts"] += 1
            counts["no_signal_cohorts"] += min(scores) == max(scores)
    return +counts
