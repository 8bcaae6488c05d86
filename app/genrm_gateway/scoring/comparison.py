"""What came of asking the judge about one pair."""

from typing import Literal

import msgspec

from genrm_gateway.scoring.verdict import Verdict


class Comparison(msgspec.Struct, frozen=True, omit_defaults=True):
    """This is stored format. With trouble there is no verdict, unless the rules fill one in."""

    verdict: Verdict | None = None
    trouble: Literal["unusable", "overflow"] | None = None
    reason: str = ""
    unusable_replies: int = 0
