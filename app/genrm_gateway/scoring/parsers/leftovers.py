"""Spots a later verdict that no format could read. The readable one before it may then be only a quote."""

import re
from collections.abc import Mapping

from genrm_gateway.scoring.parsers.boxed import loosely_boxed
from genrm_gateway.scoring.parsers.finding import NUMBER

_PIECE_OF_JSON = re.compile(
    r"""
      ["'] (?: score [\\_ -]{0,2} (?:[0-9]{1,2}|[ab]) | scores | \w{0,12} [0-9]_score | rank (?:ing)? | overall
             | rubric \\?_ (?:id|evaluations) )
      \\?["'] \s*+ :                                               # a verdict's key, or nearly one
    | \{ \s*+ " \w*+ "? \s*+ \Z                                    # an object cut off in its first key
    | \A [^{]*? ["\]] \s*+ \}                                      # the end of an object that the verdict was inside
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SCORE_IN_PROSE = re.compile(
    rf"score(?:[\\_ -]{{0,2}}([0-9]{{1,2}}))?[\s*`\"'\u201d}}]*+[:=][\s*`\"']*+({NUMBER})", re.IGNORECASE
)


def casts_doubt(rest: str, numbers: Mapping[str, float]) -> bool:
    """Whether the text after a verdict starts another. Prose or boxes that repeat its numbers do not."""
    if _PIECE_OF_JSON.search(rest):
        return True
    if loosely_boxed(rest) not in ([], list(numbers.values())):
        return True
    for said in _SCORE_IN_PROSE.finditer(rest):
        # With one answer, a plain "score: 2" can only be about that one.
        place = said[1] or ("1" if len(numbers) == 1 else None)
        if numbers.get(f"score_{place}") not in (None, float(said[2])):
            return True
    return False
