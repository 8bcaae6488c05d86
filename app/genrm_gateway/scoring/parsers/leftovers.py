"""Spots a later verdict that no format could read. The readable one before it may then be only a quote."""

import re

from genrm_gateway.scoring.parsers.boxed import loosely_boxed
from genrm_gateway.scoring.parsers.finding import NUMBER
from genrm_gateway.scoring.verdict import Verdict

_PIECE_OF_JSON = re.compile(
    r"""
      ["'] (?: score [\\_ -]{0,2} [12ab] | scores | \w{0,12} [12]_score | rank (?:ing)? | overall )
      \\?["'] \s*+ :                                               # a verdict's key, or nearly one
    | \{ \s*+ " \w*+ "? \s*+ \Z                                    # an object cut off in its first key
    | \A [^{]*? ["\]] \s*+ \}                                      # the end of an object that the verdict was inside
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SCORE_IN_PROSE = re.compile(rf"score[\\_ -]{{0,2}}([12])[\s*`\"'\u201d}}]*+[:=][\s*`\"']*+({NUMBER})", re.IGNORECASE)


def casts_doubt(rest: str, verdict: Verdict) -> bool:
    """Whether the text after a verdict starts another. Prose or boxes that repeat its numbers do not."""
    if _PIECE_OF_JSON.search(rest):
        return True
    if loosely_boxed(rest) not in ([], [verdict.score_1, verdict.score_2, verdict.ranking]):
        return True
    scores = {"1": verdict.score_1, "2": verdict.score_2}
    return any(float(said[2]) != scores[said[1]] for said in _SCORE_IN_PROSE.finditer(rest))
