"""Reads a judge's reply. Each format finds its last verdict-shaped text, and the one that ends last decides."""

from collections.abc import Callable

from genrm_gateway.scoring.parsers.boxed import find_boxed
from genrm_gateway.scoring.parsers.finding import Finding
from genrm_gateway.scoring.parsers.json_object import find_json
from genrm_gateway.scoring.parsers.leftovers import casts_doubt
from genrm_gateway.scoring.verdict import UnusableVerdict, Verdict

__all__ = ["parse_verdict"]

FORMATS: tuple[Callable[[str], Finding | None], ...] = (find_json, find_boxed)


def parse_verdict(text: str) -> Verdict:
    """The reply's last verdict, in linear time. An earlier one never stands in for it: that may be a quote."""
    conclusion = text.rpartition("</think>")[2]
    if "<think>" in conclusion:
        raise UnusableVerdict("the reply ends inside <think>")
    findings = [finding for find in FORMATS if (finding := find(conclusion))]
    if not findings:
        raise UnusableVerdict("the reply holds no verdict")
    end, outcome = max(findings, key=lambda finding: finding.end)
    if isinstance(outcome, str):
        raise UnusableVerdict(f"the reply's last verdict is invalid: {outcome}")
    if casts_doubt(conclusion[end:], outcome):
        raise UnusableVerdict("the reply's last readable verdict is followed by part of another")
    return outcome
