"""The ways to choose the calls of one pass, for slots 0 to size - 1.

A gateway that takes a cohort over works its plan out again, and keeps only the judgments that fit it. So a plan depends
on nothing but its arguments, and must not change from one release to the next.
"""

from collections.abc import Callable, Sequence

from genrm_gateway.scoring.plans import lists, pairs, simple
from genrm_gateway.scoring.plans.shape import Shape

STRATEGIES: dict[str, Callable[[Shape], Sequence[tuple[int, ...]]]] = {
    "circular": simple.circular,
    "all_pairs": simple.all_pairs,
    "fixed_baseline": simple.fixed_baseline,
    "pointwise": simple.pointwise,
    "balanced": pairs.balanced_pairs,
    "listwise": lists.balanced_lists,
}
