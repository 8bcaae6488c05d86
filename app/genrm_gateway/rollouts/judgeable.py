"""Cohorts that must not be judged, because the judge would miss what it needs."""

from collections.abc import Collection

from genrm_gateway.rollouts.answer import Answer
from genrm_gateway.rollouts.prompt import Prompt
from genrm_gateway.rollouts.reading_rules import ReadingRules


def why_unjudgeable(
    prompt: Prompt, answers: Collection[Answer], rules: ReadingRules, *, use_principle: bool, needs_question: bool
) -> str | None:
    """The reason for the cohort's failure, or None if it can be judged."""
    if rules.view == "gym":
        return None
    if rules.images == "fail" and (prompt.omitted_images or any(answer.omitted_images for answer in answers)):
        return (
            "This cohort holds an image or other media that the judge would not see, and judge_images is fail. "
            "Set it to send, with a judge that reads images, or to omit."
        )
    has_question = (
        prompt.has_question
        or prompt.images
        or (use_principle and prompt.principle and not prompt.principle.isspace())
        or any(answer.has_other_side for answer in answers)
    )
    if needs_question and not has_question:
        return "This cohort has no question to judge by: its prompt holds no text. Put the task into the row's input."
    return None
