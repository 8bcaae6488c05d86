"""What the check reports: from what a judge did to the likely cause, and its fix."""

from typing import Literal, NamedTuple

from genrm_gateway.judge.transport import QUOTE_MARK
from genrm_gateway.scoring.verdict import Verdict
from genrm_gateway.settings import Settings

Level = Literal["ok", "warning", "FAILED"]

UNAVAILABLE = "Start it, wait until its model has loaded, or correct judge_urls."

_DROPPED_ROLES = (
    "The model's chat template may drop the roles response_1 and response_2, so that it never sees the answers. "
    "Serve a GenRM with its own chat template, or set judge_api: chat for an ordinary model."
)
_LIMIT_NAMES = ("max_completion_tokens", "max_tokens", "max_output_tokens")  # the first that is set is sent
_LEAST_ROOM = 4096  # tokens for a conversation and two answers


class Finding(NamedTuple):
    """One line of the report."""

    level: Level
    text: str


def on_verdicts(good_first: Verdict, bad_first: Verdict, settings: Settings) -> str | None:
    leads = good_first.lead, -bad_first.lead  # of the good answer
    if min(leads) > 0:
        return None
    if max(leads) < 0:
        return (
            "The judge prefers the bad answer in both orders. Check that it gives high scores to good answers, "
            "and ranking 1 when the first is much better."
        ) + _roles_too(settings)
    seen = "prefers the bad answer in one order" if min(leads) < 0 else "calls a good and a bad answer equal"
    fix = "Try a stronger model, or check judge_template." if settings.judge_api == "chat" else _DROPPED_ROLES
    return f"The judge {seen}, so its verdicts do not follow the answers. {fix}"


def _roles_too(settings: Settings) -> str:
    return "" if settings.judge_api == "chat" else f" {_DROPPED_ROLES}"


def on_unusable(settings: Settings) -> str:
    if settings.judge_api != "chat":
        return _DROPPED_ROLES
    if settings.judge_structured_output:
        return "The server seems to ignore response_format. Try another server or a stronger model."
    return "Turn judge_structured_output on, or check that judge_template asks for score_1, score_2 and ranking."


def on_refusal(reason: str, settings: Settings) -> str:
    said = reason.partition(QUOTE_MARK)[2].lower()
    if settings.judge_api == "genrm" and "role" in said:
        return " It refuses the roles response_1 and response_2. Serve a GenRM on vLLM, or set judge_api: chat."
    if settings.judge_api == "chat" and ("response_format" in said or "json_schema" in said):
        return " Set judge_structured_output: false."
    return ""


def on_overflow(settings: Settings) -> str:
    name, limit = _reply_limit(settings)
    return (
        f"Even a short pair overflows the judge's context, which must also hold {name} ({limit or 'unset'}). "
        f"Lower {name} in genrm_responses_create_params, or serve a longer context."
    )


def on_cut_off(settings: Settings) -> str:
    name, limit = _reply_limit(settings)
    return (
        f"the reply was cut off before its end. Raise {name} ({limit or 'unset'}) in genrm_responses_create_params, "
        "or serve a longer context."
    ) + _roles_too(settings)


def on_context(context: object, settings: Settings) -> str | None:
    """A context in which the short pair fits, and real ones may not."""
    name, limit = _reply_limit(settings)
    if not isinstance(context, int) or not isinstance(limit, int) or not 0 < context - limit < _LEAST_ROOM:
        return None
    return (
        f"Of a context of {context} tokens, {name} ({limit}) leaves {context - limit} for the conversation and both "
        f"answers. Lower {name} in genrm_responses_create_params, or serve a longer context."
    )


def _reply_limit(settings: Settings) -> tuple[str, object]:
    params = settings.genrm_responses_create_params
    name = next((name for name in _LIMIT_NAMES if name in params), "max_output_tokens")
    return name, params.get(name)
