"""Tells "this pair is too long" from every other refusal. The first masks a slot; the second fails its cohort."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from genrm_gateway.judge.apis.protocol import ErrorMeaning

_ADVICE = {
    401: "Check judge_api_key.",
    403: "Check judge_api_key.",
    404: "Check judge_urls, judge_api and judge_model.",
}
_STATUSES = frozenset({400, 413, 422})
# Validation errors repeat the request under these keys, and an answer may well discuss context lengths.
_ECHOES = frozenset({"input", "body"})
_WORDINGS = (
    r"maximum (?:context|model) length",  # vLLM, SGLang, OpenAI
    r"model\W{1,2}s context length",  # vLLM, SGLang
    r"max_tokens must be at least 1, got -",  # vLLM, from the room that the prompt leaves
    r"exceeds the maximum allowed (?:input )?length",  # SGLang
    r"context[ _](?:length|window|size)[ _](?:has been |is |was )?exceeded",  # OpenAI's error code
    r"exceed(?:s|ed)?[ _](?:the )?(?:available |max(?:imum)? )?context[ _](?:length|window|size)",  # llama.cpp, OpenAI
    r"(?:prompt|input) is too long",  # hosted APIs
)
_SAYS_TOO_LONG = re.compile("|".join(_WORDINGS), re.IGNORECASE)


def classify_error(status: int, body: str) -> ErrorMeaning:
    if status in (408, 429) or status >= 500:
        return ErrorMeaning("outage")
    if says_overflow(status, body):
        return ErrorMeaning("overflow")
    return ErrorMeaning("refused", _ADVICE.get(status, "Check judge_api and the sampling settings."))


def says_overflow(status: int, body: str) -> bool:
    """Whether an error reply says that the question does not fit the judge's context."""
    if status not in _STATUSES:
        return False
    try:
        error = msgspec.json.decode(body)
    except (msgspec.DecodeError, RecursionError):
        error = body
    return any(_SAYS_TOO_LONG.search(text) for text in _servers_own_words(error))


def _servers_own_words(error: Any) -> Iterator[str]:
    pending = [error]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            pending += [inner for key, inner in value.items() if key not in _ECHOES]
