"""The prompt of the `chat` API. Texts are only ever values in a template, so none can be read as template code."""

from functools import lru_cache
from importlib.resources import files

from jinja2 import StrictUndefined, Template
from jinja2.sandbox import ImmutableSandboxedEnvironment

from genrm_gateway.judge.apis.fence import fence
from genrm_gateway.judge.apis.protocol import Question
from genrm_gateway.rollouts.labels import escape
from genrm_gateway.scoring.rules import ScoringRules

PAIR_TEMPLATE, LIST_TEMPLATE, RUBRIC_TEMPLATE = (
    files("genrm_gateway.judge.apis").joinpath(f"{name}.jinja").read_text(encoding="utf-8")
    for name in ("prompt", "list", "rubric")
)
VARIABLES = (
    "conversation",
    "principle",
    "reference",
    "rubric",
    "responses",
    "response_1",
    "response_2",
    "has_labels",
    "structured_output",
)

# Sandboxed, because a cohort's template is read back from Redis.
ENVIRONMENT = ImmutableSandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
ENVIRONMENT.filters["fence"] = fence


def template_in_use(rules: ScoringRules) -> str:
    if rules.judge_template is not None:
        return rules.judge_template
    if rules.score_source == "rubric_mean":
        return RUBRIC_TEMPLATE
    return PAIR_TEMPLATE if rules.answers_per_call == 2 else LIST_TEMPLATE


def render_prompt(question: Question) -> str:
    responses = question.responses
    return _compiled(template_in_use(question.rules)).render(
        zip(("response_1", "response_2"), responses, strict=False),
        conversation=question.conversation,
        principle=question.principle,
        reference=question.reference,
        rubric=[{"id": item.id, "text": item.text or ""} for item in question.rubric],
        responses=responses,
        has_labels=_has_labels(question),
        structured_output=question.rules.judge_structured_output,
    )


def _has_labels(question: Question) -> bool:
    """Whether some answer is a transcript, or imitates one."""
    # Only a text with labels or escaped imitations changes when it is escaped again.
    return question.rules.judge_view != "gym" and any(escape(each.text) != each.text for each in question.answers)


@lru_cache(maxsize=64)
def _compiled(text: str) -> Template:
    return ENVIRONMENT.from_string(text)
