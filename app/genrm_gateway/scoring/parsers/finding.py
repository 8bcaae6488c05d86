"""What every verdict format reports, and the one place where numbers are checked."""

from collections.abc import Mapping
from typing import NamedTuple

from genrm_gateway.scoring.verdict import Verdict

# Narrower than float(), which also takes "nan", "1_0" and the digits of other scripts.
NUMBER = r"[-+]?[0-9]++(?:\.[0-9]++)?+(?:[eE][-+]?[0-9]++)?+"
HIGHEST = {"score_1": 5, "score_2": 5, "ranking": 6}


class Finding(NamedTuple):
    """Something shaped like a verdict, valid or not."""

    end: int  # where it ends in the text
    outcome: Verdict | str  # the verdict, or why it is unusable


def checked(numbers: Mapping[str, float | None]) -> Verdict | str:
    """The verdict with these numbers, or why there is none. None stands for a value that is not one number."""
    valid = []
    for name, highest in HIGHEST.items():
        number = numbers.get(name)
        if number is None:
            return f"its {name} is not one plain number" if name in numbers else f"it has no {name}"
        if not 1 <= number <= highest:
            return f"its {name} is not between 1 and {highest}"
        valid.append(number)
    return Verdict(*valid)
