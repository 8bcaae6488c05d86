"""The mean of the scores that a slot and its twins were given."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping

from genrm_gateway.scoring.calls import EVEN_RANKING, Call, Judgment


def plain_means(judgments: Mapping[Call, Judgment], twins: Mapping[int, int]) -> dict[int, float]:
    given: defaultdict[int | None, list[float]] = defaultdict(list)  # the baseline's are under None
    for call, judgment in judgments.items():
        for slot, score in zip(call.slots, judgment.scores or (), strict=True):
            given[twins.get(slot)].append(score)
    means = {first: math.fsum(scores) / len(scores) for first, scores in given.items()}
    return {slot: means[first] for slot, first in twins.items() if first in means}


def tie_broken_means(judgments: Mapping[Call, Judgment], twins: Mapping[int, int]) -> dict[int, float]:
    """Gym's method: where a pair's scores are equal, its ranking moves them apart."""
    return plain_means({call: _tie_broken(judgment) for call, judgment in judgments.items()}, twins)


def mean(values: Collection[float]) -> float:
    # fsum rounds once, so the order of the values cannot move a score across the bonus bar.
    return math.fsum(values) / len(values)


def _tie_broken(judgment: Judgment) -> Judgment:
    scores = judgment.scores
    if judgment.ranking is None or not scores or scores[0] != scores[1]:
        return judgment
    lead = EVEN_RANKING - judgment.ranking
    return Judgment((scores[0] + lead, scores[1] - lead))
