"""Reads a judge's reply, in linear time. Every function here raises UnusableVerdict.

Each format finds its last verdict-shaped text, and the one that ends last decides. An earlier one never stands in
for it, because that may be a quote from an answer.
"""

import re
from collections.abc import Callable, Mapping

from genrm_gateway.scoring.parsers.boxed import find_boxed
from genrm_gateway.scoring.parsers.finding import PAIR, Finding, Form, list_of
from genrm_gateway.scoring.parsers.json_object import find_json
from genrm_gateway.scoring.parsers.leftovers import casts_doubt
from genrm_gateway.scoring.parsers.reasoning import without_reasoning
from genrm_gateway.scoring.verdict import UnusableVerdict, Verdict

__all__ = ["parse_rubric_mean", "parse_scores", "parse_verdict"]

FORMATS: tuple[Callable[[str, Form], Finding | None], ...] = (find_json, find_boxed)

# The whole reply of most judges. Matching it first only saves time.
_BARE_PAIR = re.compile(r'\s*+\{\s*+"score_1": ?([1-5]),\s*+"score_2": ?([1-5]),\s*+"ranking": ?([1-6])\s*+\}\s*+')


def parse_verdict(text: str) -> Verdict:
    """The verdict on a pair."""
    if bare := _BARE_PAIR.fullmatch(text):
        return Verdict(float(bare[1]), float(bare[2]), float(bare[3]))
    return Verdict(*_last_verdict(text, PAIR))


def parse_scores(text: str, size: int) -> tuple[float, ...]:
    """One score for each answer of a list, in the order shown."""
    return _last_verdict(text, list_of(size))


def parse_rubric_mean(text: str, weights: Mapping[str, float]) -> Verdict:
    """The weighted mean of a pair's verdicts on each rubric. `weights` has every expected id, as text."""
    return Verdict(*_last_verdict(text, Form(PAIR.highest, weights)))


def _last_verdict(text: str, form: Form) -> tuple[float, ...]:
    conclusion = without_reasoning(text)
    findings = [finding for find in FORMATS if (finding := find(conclusion, form))]
    if not findings:
        raise UnusableVerdict("the reply holds no verdict")
    end, outcome = max(findings, key=lambda finding: finding.end)
    if isinstance(outcome, str):
        raise UnusableVerdict(f"the reply's last verdict is invalid: {outcome}")
    if casts_doubt(conclusion[end:], dict(zip(form.highest, outcome, strict=True))):
        raise UnusableVerdict("the reply's last readable verdict is followed by part of another")
    return outcome
