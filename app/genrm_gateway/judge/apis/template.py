"""The prompt of the `chat` API. Texts are only ever values in a template, so none can be read as template code."""

import hashlib
from functools import lru_cache
from importlib.resources import files
from itertools import product

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from genrm_gateway.judge.apis.protocol import Question
from genrm_gateway.rollouts.answer import Answer
from genrm_gateway.rollouts.prompt import Prompt
from genrm_gateway.scoring.calls import Call
from genrm_gateway.scoring.rules import ScoringRules

DEFAULT_TEMPLATE = files("genrm_gateway.judge.apis").joinpath("prompt.jinja").read_text(encoding="utf-8")
_VARIABLES = ("conversation", "principle", "response_1", "response_2", "structured_output")


def fence(text: str, label: str = "text") -> str:
    """Put text between tags that carry its own hash. To hold its closing tag, a text would have to hold that hash."""
    tag = f"{label}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return f"<{tag}>\n{text}\n</{tag}>"


# Sandboxed, because a cohort's template is read back from Redis.
_ENVIRONMENT = ImmutableSandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
_ENVIRONMENT.filters["fence"] = fence


def render_prompt(question: Question) -> str:
    rules = question.rules
    template = _compiled(DEFAULT_TEMPLATE if rules.judge_template is None else rules.judge_template)
    return template.render(
        {"principle": ""} | question.texts(),
        conversation=question.conversation,
        structured_output=rules.judge_structured_output,
    )


@lru_cache(maxsize=16)
def _compiled(text: str) -> Template:
    return _ENVIRONMENT.from_string(text)


def check_template(text: str) -> None:
    """Raise ValueError for a template that would fail at a judge call, or hide an answer from the judge."""
    try:
        unknown = meta.find_undeclared_variables(_ENVIRONMENT.parse(text)).difference(_VARIABLES)
    except TemplateSyntaxError as error:
        raise ValueError(f"the template does not compile: line {error.lineno}: {_one_line(error.message)}") from error
    if unknown:
        raise ValueError(f"the template uses the unknown variable {min(unknown)}; it may use {', '.join(_VARIABLES)}")
    for use_principle, structured in product((False, True), repeat=2):
        _try_out(ScoringRules(judge_template=text, use_principle=use_principle, judge_structured_output=structured))


def _try_out(rules: ScoringRules) -> None:
    # Digits come through filters such as `upper` and `tojson` unchanged.
    asked = Prompt([{"role": "user", "content": "Name a number."}])
    question = Question(rules, None, asked, (Answer("7310582"), Answer("9046217")), Call((0, 1), 0))
    try:
        prompt = render_prompt(question)
    except Exception as error:  # an expression in a template can raise anything
        raise ValueError(f"the template fails on a sample pair: {_one_line(error)}") from error
    for name, answer in (("response_1", question.answers[0].text), ("response_2", question.answers[1].text)):
        if answer not in prompt:
            raise ValueError(f"the template leaves out {name}, so the judge would not see that answer")


def _one_line(cause: object) -> str:
    return " ".join(str(cause).split())
