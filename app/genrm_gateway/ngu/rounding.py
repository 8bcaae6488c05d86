"""When two rewards count as equal. Sums of parts, such as 0.1 + 0.2 and 0.3, may differ in their last digits."""

import math
from collections.abc import Sequence

ROUNDING = 1e-9  # relative to the larger of the two


def exceeds(value: float, bar: float) -> bool:
    """Whether `value` is above `bar` by more than rounding."""
    return value > bar and not math.isclose(value, bar, rel_tol=ROUNDING)


def same_rewards(first: Sequence[float | None], second: Sequence[float | None]) -> bool:
    return len(first) == len(second) and all(
        a is b if a is None or b is None else math.isclose(a, b, rel_tol=ROUNDING)
        for a, b in zip(first, second, strict=True)
    )
