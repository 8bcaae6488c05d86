"""Twins are slots whose answers look the same to the judge. Any difference between their scores would be noise."""

from collections.abc import Mapping

from genrm_gateway.rollouts.answer import Answer
from genrm_gateway.scoring.rules import ScoringRules

_BLANK = "None"  # what the judge is shown for an empty or blank answer


def first_twins(answers: Mapping[int, Answer], rules: ScoringRules) -> dict[int, int]:
    """For each slot, in order, the lowest slot that is its twin: itself, if there is no lower one."""
    if not rules.merge_identical_answers:
        return {slot: slot for slot in sorted(answers)}
    first_with_look: dict[tuple[str, tuple[str, ...]], int] = {}
    twins = {}
    for slot in sorted(answers):
        answer = answers[slot]
        text = answer.text if answer.text and not answer.text.isspace() else _BLANK
        twins[slot] = first_with_look.setdefault((text, answer.images), slot)
    return twins
