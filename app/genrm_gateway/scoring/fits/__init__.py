"""The ways from a cohort's judgments to base scores, by their names in `aggregator_method`.

Each takes the judgments that have scores, in the plan's order, and the result of `first_twins`. It returns a base score
for each slot that was judged, or whose twin was.
"""

from collections.abc import Callable, Mapping

from genrm_gateway.scoring.calls import Call, Judgment
from genrm_gateway.scoring.fits import least_squares, means

FITS: dict[str, Callable[[Mapping[Call, Judgment], Mapping[int, int]], dict[int, float]]] = {
    "simple_tiebreaker": means.tie_broken_means,
    "least_squares": least_squares.fitted_scores,
}
