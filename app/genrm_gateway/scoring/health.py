"""The signs of a broken or gamed judge. Each is a share: how often something happened, of how often it could have."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import combinations, pairwise

from genrm_gateway.scoring.calls import EVEN_RANKING, Call, Judgment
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

# Two slots, the first one's lead (from the ranking, if their scores are equal), and whether their scores are equal.
_Verdict = tuple[int, int, float, bool]


def tally(lengths: Mapping[int, int], judgments: Mapping[Call, Judgment], result: Rewards | None) -> Counter[str]:
    """One cohort's counts. `lengths` are those of the answers by slot, the baseline's too."""
    unusable = sum(judgment.unusable_replies for judgment in judgments.values())
    usable = {call: judgment for call, judgment in judgments.items() if not judgment.trouble}
    verdicts = list(_verdicts(usable, result.twins if result else {}))
    leads = [lead for _, _, lead, _ in verdicts if lead]
    # Positive where the longer answer won, negative where it lost.
    by_length = [lead * (lengths[one] - lengths[other]) for one, other, lead, _ in (*verdicts, *_pointwise(usable))]
    counts = {
        "unusable_verdicts": unusable,
        "replies": unusable + len(usable),
        "verdicts": len(verdicts),
        "ties": sum(tied for _, _, _, tied in verdicts),
        "decided": len(leads),
        "first_position_wins": sum(lead > 0 for lead in leads),
        "decided_unequal": len(by_length) - by_length.count(0),
        "longer_answer_wins": sum(outcome > 0 for outcome in by_length),
    }
    if result:
        counts["slots"] = len(result.rewards) + len(result.mask_reasons)
        counts["masked_slots"] = len(result.mask_reasons)
        if counts["slots"] > 1:
            counts["cohorts"] = 1
            counts["no_signal_cohorts"] = int(len(set(result.scores.values())) == 1)
    return Counter({name: count for name, count in counts.items() if count})


def _verdicts(judgments: Mapping[Call, Judgment], twins: Mapping[int, int]) -> Iterator[_Verdict]:
    """One for every two answers that were shown together, but for twins: a tie between those is no fault."""
    for call, judgment in judgments.items():
        slots, scores = call.slots, judgment.scores or ()
        if_tied = 0.0 if judgment.ranking is None else EVEN_RANKING - judgment.ranking
        for early, late in combinations(range(len(scores)), 2):
            one, other, gap = slots[early], slots[late], scores[early] - scores[late]
            if twins.get(one, one) != twins.get(other, other):
                yield one, other, gap or if_tied, not gap


def _pointwise(judgments: Mapping[Call, Judgment]) -> Iterator[_Verdict]:
    """Answers that were shown alone have no positions, but each can be set beside the next to see if length pays."""
    alone = sorted(
        (call.pass_index, call.slots[0], judgment.scores[0])
        for call, judgment in judgments.items()
        if len(call.slots) == 1 and judgment.scores
    )
    for (_, one, score), (_, other, other_score) in pairwise(alone):
        yield one, other, score - other_score, score == other_score
