"""From the outcomes of pairs to the figures that `evaluate` reports."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from genrm_gateway.cli.evaluate.judging import Outcome

_Z_95 = statistics.NormalDist().inv_cdf(0.975)

Figures = dict[str, Any]


def figures(outcomes: Sequence[Outcome]) -> Figures:
    subsets: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.pair.subset is not None:
            subsets[outcome.pair.subset].append(outcome)
    return _figures(outcomes) | {"by_subset": {name: _figures(subsets[name]) for name in sorted(subsets)}}


def wilson_interval(share: float, count: int) -> list[float]:
    """Unlike the normal approximation, it holds for few pairs and near 0 or 1. Ties make it a little too wide."""
    spread = _Z_95**2 / count
    middle = (share + spread / 2) / (1 + spread)
    reach = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    return [min(max(middle - reach, 0.0), share), max(min(middle + reach, 1.0), share)]


def _figures(outcomes: Sequence[Outcome]) -> Figures:
    scored = [outcome for outcome in outcomes if outcome.rewards]
    ordered = [outcome for outcome in scored if outcome.leads_shown_first]
    accuracy = _share(outcome.credit for outcome in scored)
    return {
        "pairs": len(outcomes),
        "unscored": len(outcomes) - len(scored),
        "accuracy": accuracy,
        "accuracy_ci95": None if accuracy is None else wilson_interval(accuracy, len(scored)),
        "order_consistency": _share(map(_is_consistent, ordered)),
        "first_position_wins": _share(lead > 0 for outcome in ordered for lead in _leads_of_first(outcome) if lead),
        "longer_answer_wins": _share(lead > 0 for outcome in scored for lead in _leads_of_longer(outcome) if lead),
    }


def _share(values: Iterable[float]) -> float | None:
    listed = list(values)
    return statistics.fmean(listed) if listed else None


def _is_consistent(outcome: Outcome) -> bool:
    """Both orders have the same winner, or both are ties."""
    return _sign(math.fsum(outcome.leads_shown_first)) == _sign(math.fsum(outcome.leads_shown_second))


def _leads_of_first(outcome: Outcome) -> list[float]:
    return [*outcome.leads_shown_first, *(-lead for lead in outcome.leads_shown_second)]


def _leads_of_longer(outcome: Outcome) -> list[float]:
    """A pointwise judge's two scores count as one verdict."""
    leads = outcome.leads_shown_first + outcome.leads_shown_second or (outcome.score_gap,)
    return [lead * _sign(outcome.pair.extra_length) for lead in leads]


def _sign(value: float) -> int:
    return (value > 1e-9) - (value < -1e-9)
