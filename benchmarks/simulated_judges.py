"""Judges for the signal benchmark. Each case is one cohort: the truth about its answers, and a judge of them."""

import json
import random
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from genrm_gateway.scoring.calls import EVEN_RANKING, Call, Judgment

# How much of a call's mean quality the judge leaves out of its scores.
RELATIVENESS = {"absolute": 0.0, "mixed": 0.5, "relative": 1.0}

_NOISE, _FIRST_POSITION_BONUS = 0.6, 0.2  # qualities have a standard deviation of 1
_RECORDED = {"1": Judgment((4, 2), 2), "2": Judgment((2, 4), 5), "3": Judgment((3, 3), 3.5)}


class Case(NamedTuple):
    truth: list[float]
    judge: Callable[[Call], Judgment]


def simulated(kind: str, size: int, count: int) -> list[Case]:
    rng = random.Random(f"{kind} {size}")
    truths = [[rng.gauss(0, 1) for _ in range(size)] for _ in range(count)]
    return [Case(truth, partial(_simulate, truth, RELATIVENESS[kind], random.Random(rng.random()))) for truth in truths]


def recorded(path: Path, shuffles: int = 0) -> list[Case]:
    """Each line has `winners`, where `winners[i][j]` is 1, 2 or 3: slot i, shown before j, won, lost or tied.

    The truth is the full round robin. With `shuffles`, each line is used so many times, with its slots in a random
    order, so that no plan is lucky in which policies it pairs.
    """
    rng, cases = random.Random(0), []
    for line in filter(str.strip, path.read_text(encoding="utf-8-sig").splitlines()):
        winners = json.loads(line)["winners"]
        slots = range(len(winners))
        for order in [rng.sample(slots, len(slots)) for _ in range(shuffles)] or [slots]:
            judge = partial(_replay, [[winners[i][j] for j in order] for i in order])
            truth = [sum(_both_scores(judge, slot, other) for other in slots if other != slot) for slot in slots]
            if len(set(truth)) > 1:
                cases.append(Case(truth, judge))
    return cases


def _replay(winners: Sequence[Sequence[str]], call: Call) -> Judgment:
    return _RECORDED[winners[call.slots[0]][call.slots[1]]]


def _both_scores(judge: Callable[[Call], Judgment], slot: int, other: int) -> float:
    return judge(Call((slot, other), 0)).scores[0] + judge(Call((other, slot), 0)).scores[1]


def _simulate(truth: list[float], relativeness: float, rng: random.Random, call: Call) -> Judgment:
    """Whole scores, with fresh noise in each call. Unlike a real judge, it is no noisier on a long list."""
    last = max(1, len(call.slots) - 1)
    seen = [
        truth[slot] + _FIRST_POSITION_BONUS * (1 - position / last) + rng.gauss(0, _NOISE)
        for position, slot in enumerate(call.slots)
    ]
    centre = relativeness * statistics.fmean(seen)
    ranking = _step(EVEN_RANKING - 1.5 * (seen[0] - seen[1]), 6) if len(seen) == 2 else None
    return Judgment(tuple(_step(3 + value - centre, 5) for value in seen), ranking)


def _step(value: float, top: int) -> int:
    return min(top, max(1, round(value)))
