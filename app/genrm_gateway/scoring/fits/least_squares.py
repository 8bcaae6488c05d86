"""Base scores that allow for whom each answer met, and in which position.

Each score is taken as the answer's quality, plus a bonus for its position, plus an offset of its call. The *gaps*
within a call cancel that offset. The call's *level*, its mean score, includes it. How far levels can be trusted depends
on the judge, so each cohort measures it. If scores mean something on their own, levels count in full, and the fit is
close to the plain mean. If the judge only sets answers apart, the gaps alone count, and a ridge penalty keeps noise
from adding up along a chain of calls.

Twins share one unknown. It is plain Python, so that no server process has to load NumPy.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from genrm_gateway.scoring.calls import BASELINE, EVEN_RANKING, Call, Judgment
from genrm_gateway.scoring.fits.conjugate_gradients import solve
from genrm_gateway.scoring.fits.means import mean, plain_means

_RIDGE = 0.5  # for each slot; it is as if the slot had also tied with an average answer
_POSITION_BONUS_VARIANCE = 0.25  # a judge's taste for the first position is expected to be about half a point
_RANKING_SCALES = (1.0, 2.0)  # the least and most points of score that one step of ranking may stand for
_DIGITS = 9  # the solver's rounding errors must not part equal answers: a trainer would take that for signal


class _Block(NamedTuple):
    """What one call says. Each list has an entry for each answer shown."""

    unknowns: list[int]
    scores: list[float]
    earliness: list[float]  # from 1/2 for the first position to -1/2 for the last


def fitted_scores(judgments: Mapping[Call, Judgment], twins: Mapping[int, int]) -> dict[int, float]:
    means = plain_means(judgments, twins)
    copies = Counter(twins[slot] for slot in means)
    if len(copies) == 1 or all(len(call.slots) == 1 for call in judgments):
        return means
    index = {first: number for number, first in enumerate(copies)}
    unknown_of = {slot: index[twins[slot]] for slot in means} | {BASELINE: len(index)}
    qualities = _fit(_blocks(judgments, unknown_of), list(copies.values()))
    cohort_mean, mean_quality = mean(means.values()), mean([qualities[unknown_of[slot]] for slot in means])
    return {slot: cohort_mean + round(qualities[unknown_of[slot]] - mean_quality, _DIGITS) for slot in means}


def _blocks(judgments: Mapping[Call, Judgment], unknown_of: Mapping[int, int]) -> list[_Block]:
    """Scores are centred, and a pair's gap becomes the mean of what its scores and its ranking say."""
    centre = mean([score for judgment in judgments.values() for score in judgment.scores or ()])
    ranking_scale = _ranking_scale(judgments.values())
    blocks = []
    for call, judgment in judgments.items():
        scores = [score - centre for score in judgment.scores or ()]
        if judgment.ranking is not None:
            shift = (ranking_scale * (EVEN_RANKING - judgment.ranking) - (scores[0] - scores[1])) / 4
            scores = [scores[0] + shift, scores[1] - shift]
        earliness = [0.5 - position / (len(scores) - 1) for position in range(len(scores))]
        blocks.append(_Block([unknown_of[slot] for slot in call.slots], scores, earliness))
    return blocks


def _ranking_scale(judgments: Collection[Judgment]) -> float:
    """How many points of score this judge means by one step of ranking."""
    by_score = by_ranking = 0.0
    for judgment in judgments:
        if judgment.ranking is not None and judgment.scores:
            by_score += (judgment.scores[0] - judgment.scores[1]) ** 2
            by_ranking += (EVEN_RANKING - judgment.ranking) ** 2
    least, most = _RANKING_SCALES
    return min(most, max(least, math.sqrt(by_score / by_ranking))) if by_score and by_ranking else 1.0


def _fit(blocks: list[_Block], copies: list[int]) -> list[float]:
    """The qualities of the answers, which have so many slots each, then the baseline's, then the position bonus."""
    noise, sees_position = _noise(blocks)
    level_spread = mean([sum(block.scores) ** 2 / len(block.scores) for block in blocks])
    distrust = 1 - level_spread / noise if level_spread < noise else 0.0
    penalties = [distrust * _RIDGE * weight for weight in _ridge_weights(blocks, copies)]
    penalties += [0.0, noise / _POSITION_BONUS_VARIANCE]

    # The normal equations, by row. Levels are taken out of the squared error as far as they are distrusted.
    position = len(penalties) - 1
    rows = [defaultdict(float, {row: penalty}) for row, penalty in enumerate(penalties)]
    targets = [0.0] * len(rows)
    for block in blocks:
        share = distrust / len(block.scores)
        level = share * sum(block.scores)
        for unknown, score, earliness in zip(*block, strict=True):
            row = rows[unknown]
            row[unknown] += 1
            targets[unknown] += score - level
            for other in block.unknowns if share else ():
                row[other] -= share
            if sees_position:
                row[position] += earliness
                rows[position][unknown] += earliness
                rows[position][position] += earliness**2
                targets[position] += earliness * score
    return solve(rows, targets)


def _noise(blocks: list[_Block]) -> tuple[float, bool]:
    """The variance of one answer's scores that position does not explain, and whether position can be measured.

    It cannot where each answer keeps to one position, or there are too few calls. Its bonus would then take the credit
    for real differences.
    """
    views: defaultdict[int, list[tuple[float, float]]] = defaultdict(list)
    for block in blocks:
        for unknown, score, earliness in zip(*block, strict=True):
            views[unknown].append((score, earliness))
    of_scores = of_positions = of_both = 0.0  # sums of squares and products about each answer's own means
    for own in views.values():
        mean_score, mean_earliness = (sum(values) / len(own) for values in zip(*own, strict=True))
        for score, earliness in own:
            of_scores += (score - mean_score) ** 2
            of_positions += (earliness - mean_earliness) ** 2
            of_both += (score - mean_score) * (earliness - mean_earliness)
    repeats = sum(len(own) - 1 for own in views.values())
    if repeats > 1 and of_positions > 1e-9:
        return max(0.0, of_scores - of_both**2 / of_positions) / (repeats - 1), True
    return of_scores / max(repeats, 1), False


def _ridge_weights(blocks: list[_Block], copies: list[int]) -> list[float]:
    """Each answer's share of the penalty, such that all are shrunk alike. The shares add up to the number of slots.

    Twins have more calls than a single answer, so an equal penalty would shrink them less, and reward being common.
    They also make up more of the cohort's mean, so their gaps to the others overstate their distance from it.
    """
    evidence = [0.0] * (len(copies) + 1)
    for block in blocks:
        for unknown in block.unknowns:
            evidence[unknown] += 1 - block.unknowns.count(unknown) / len(block.unknowns)
    slots = sum(copies)
    if not evidence.pop():  # the last is the baseline's; against one, twins are no part of what the gaps are taken to
        evidence = [each / (slots - count) for each, count in zip(evidence, copies, strict=True)]
    total = sum(evidence)
    return [slots * each / total for each in evidence]
