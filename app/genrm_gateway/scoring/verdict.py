"""What a judge says about one ordered pair."""

import msgspec

_EVEN_RANKING = 3.5


class Verdict(msgspec.Struct, frozen=True):
    """Scores run from 1 to 5. The ranking runs from 1 (the first is much better) to 6 (the second is)."""

    score_1: float
    score_2: float
    ranking: float

    @property
    def lead(self) -> float:
        """Positive if the first answer wins. The ranking speaks only where the scores are equal."""
        return self.score_1 - self.score_2 or _EVEN_RANKING - self.ranking


class UnusableVerdict(ValueError):
    """A reply holds no verdict to trust. The message is logged and stored, so it never quotes the reply."""
