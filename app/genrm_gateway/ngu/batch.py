"""The arithmetic of advantages, for all the groups of a batch at once."""

import numpy as np
from numpy.typing import NDArray

from genrm_gateway.ngu.rounding import ROUNDING

Floats = NDArray[np.float64]

STD_EPSILON = 1e-8


class Batch:
    """The unmasked rewards of consecutive groups. An array has one entry a sample, or one a group."""

    def __init__(self, rewards: list[float | None], sizes: list[int]) -> None:
        everything = np.array(rewards, dtype=np.float64)  # None becomes NaN; a real NaN was refused earlier
        self._unmasked = ~np.isnan(everything)
        self._rewards = everything[self._unmasked]
        self._group_of = np.arange(len(sizes)).repeat(sizes)[self._unmasked]
        self._sizes = np.bincount(self._group_of, minlength=len(sizes))
        if not self._sizes.all():
            raise ValueError(f"The rewards of group {self._sizes.argmin()} are all None. Leave that group out.")
        self._starts = self._sizes.cumsum() - self._sizes
        best = self._max(self._rewards)[self._group_of]
        self._at_max = _equal(self._rewards, best)
        self._rewards = np.where(self._at_max, best, self._rewards)  # so that equal rewards get equal advantages
        self._below_max_count = self._sum((~self._at_max).astype(np.float64))

    def advantages(self, baselines: list[float] | None, *, divide_by_std: bool) -> Floats:
        # Equality is read off the rewards: a float mean of equal rewards need not equal them, nor their std be 0.
        varied = (self._below_max_count > 0)[self._group_of]
        centered = np.where(varied, self._rewards - self._mean(self._rewards)[self._group_of], 0.0)
        advantages = centered
        if baselines is not None:
            baseline = np.array(baselines)[self._group_of]
            relative = self._rewards - baseline
            has_positives = (self._max(relative) > ROUNDING * self._max(np.abs(self._rewards)))[self._group_of]
            if_all_equal = np.where(_equal(self._rewards, baseline), 0.0, relative)
            advantages = np.where(varied, np.where(has_positives, self._anchored(relative), centered), if_all_equal)
        if divide_by_std:
            std = np.sqrt(self._mean(centered**2))[self._group_of]
            advantages = np.where(varied, advantages / (std + STD_EPSILON), advantages)
        everything = np.zeros(len(self._unmasked))
        everything[self._unmasked] = advantages
        return everything

    def _anchored(self, relative: Floats) -> Floats:
        """Keep the samples at the max, and move the others so that each group sums to 0."""
        max_total = self._sum(np.where(self._at_max, relative, 0.0))
        others_total = self._sum(np.where(self._at_max, 0.0, relative))
        runner_up = self._max(np.where(self._at_max, -np.inf, relative))
        # Groups with nothing to scale or shift divide by zero here, and their results are never selected.
        with np.errstate(all="ignore"):
            scale = -max_total / others_total
            stays_below = (scale <= 1) | (runner_up * scale < self._max(relative) * (1 - ROUNDING))
            can_scale = (others_total < 0) & np.isfinite(scale) & stays_below
            # Scaling fails only where the total is positive, so the shift is downwards and keeps the order.
            shift = (max_total + others_total) / self._below_max_count
            group = self._group_of
            moved = np.where(can_scale[group], relative * scale[group], relative - shift[group])
        return np.where(self._at_max, relative, moved)

    def _sum(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self._starts)

    def _max(self, values: Floats) -> Floats:
        return np.maximum.reduceat(values, self._starts)

    def _mean(self, values: Floats) -> Floats:
        return self._sum(values) / self._sizes


def _equal(first: Floats, second: Floats) -> NDArray[np.bool_]:
    return np.abs(first - second) <= ROUNDING * np.maximum(np.abs(first), np.abs(second))
