"""Turns the entries of a reply's `rubric_evaluations` into one verdict."""

import json
import re
from collections.abc import Mapping
from fractions import Fraction

from genrm_gateway.scoring.parsers.finding import Outcome

Entry = tuple[str | None, Outcome]
"""A rubric's id, if it could be read, and the verdict on that rubric."""

_ID = re.compile(
    r"""(?: (?P<json>"(?:[^"\\\n]++|\\.)*+") | '(?P<quoted>[^'\n]*+)' | (?P<number>-?[0-9]++)(?:\.0++)?+ )
    (?=[ \t\r]*+[,}\n/\#])""",
    re.VERBOSE,
)


def read_id(text: str, position: int) -> str | None:
    """The id that starts here, as text, so that 7 and "7" name the same rubric."""
    value = _ID.match(text, position)
    if not value or not value["json"]:
        return value and (value["quoted"] or value["number"])
    try:
        return str(json.loads(value["json"]))
    except ValueError:
        return None


def weighted_mean(entries: list[Entry], weights: Mapping[str, float]) -> Outcome:
    """The mean of each number over the rubrics, which must each have exactly one entry."""
    if not weights or len(entries) != len(weights) or {rubric_id for rubric_id, _ in entries} != weights.keys():
        return "its rubric_evaluations do not hold each expected rubric_id once"
    # Exact decimals: equal scores leave the decision to the ranking, so rounding must neither make nor break a tie.
    exact = {rubric_id: Fraction(str(weight)) for rubric_id, weight in weights.items()}
    terms = []
    for rubric_id, outcome in entries:
        if isinstance(outcome, str):
            return f"for one rubric, {outcome}"
        terms.append([exact[str(rubric_id)] * Fraction(str(number)) for number in outcome])
    total = sum(exact.values())
    return tuple(float(sum(column) / total) for column in zip(*terms, strict=True))
