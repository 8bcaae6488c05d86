"""What a judge says about one ordered pair."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Verdict:
    """Scores run from 1 to 5. The ranking runs from 1 (the first is much better) to 6 (the second is)."""

    score_1: float
    score_2: float
    ranking: float


class UnusableVerdict(ValueError):
    """A reply holds no verdict to trust. The message is logged and stored, so it never quotes the reply."""
