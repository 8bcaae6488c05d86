"""The signs of a broken or gamed judge. Each is a share: how often something happened, of how often it could have."""

from collections import Counter
from collections.abc import Mapping

from genrm_gateway.scoring.calls import Call, Judgment
from genrm_gateway.scoring.rewards import Rewards

# The names of both counts are stored format.
SIGNS = {
    "unusable_verdicts": "replies",
    "ties": "verdicts",
    "masked_slots": "slots",
    "first_position_wins": "decided",
    "longer_answer_wins": "decided_unequal",
    "no_signal_cohorts": "cohorts",
}


def tally(lengths: Mapping[int, int], judgments: Mapping[Call, Judgment], result: Rewards | None) -> Counter[str]:
    """One cohort's counts. `lengths` are those of the answers by slot, the baseline's too."""
    counts: Counter[str] = Counter()
    for call, judgment in judgments.items():
        counts["unusable_verdicts"] += judgment.unusable_replies
        counts["replies"] += judgment.unusable_replies + (not judgment.trouble)
        if judgment.trouble or not judgment.scores or judgment.ranking is None:
            continue
        first, second = judgment.scores
        counts["verdicts"] += 1
        counts["ties"] += first == second
        if lead := first - second or 3.5 - judgment.ranking:
            counts["decided"] += 1
            counts["first_position_wins"] += lead > 0
            if longer := lengths[call.slots[0]] - lengths[call.slots[1]]:
                counts["decided_unequal"] += 1
                counts["longer_answer_wins"] += lead * longer > 0
    if result:
        size = len(result.rewards) + len(result.mask_reasons)
        counts["slots"] += size
        counts["masked_slots"] += len(result.mask_reasons)
        if size > 1:
            counts["cohorts"] += 1
            counts["no_signal_cohorts"] += len(set(result.scores.values())) == 1
    return +counts
