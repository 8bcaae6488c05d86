"""The part of a response that is judged."""

from typing import Any

import msgspec

from genrm_gateway.errors import InvalidRow
from genrm_gateway.rollouts.codec import whole_text
from genrm_gateway.rollouts.prompt import optional_text


class Answer(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A response as the judge sees it, and what shaping needs to know of it. This is stored format."""

    text: str
    reasoning_length: int = 0  # of the stripped reasoning, which is not kept
    written_length: int | None = None  # of the policy's text and its calls' arguments; None: that of stripped `text`
    own_text: str | None = None  # the policy's text without labels, calls or results; None: `text`
    truncated: bool = False  # the token limit cut it off
    has_other_side: bool = False  # it shows a turn or a tool result that the policy did not write
    images: tuple[str, ...] = ()  # the URLs to send, in the order of their marks in `text`
    omitted_images: int = 0


def read_answer(response: Any, reasoning: Any = None) -> Answer:
    text, thoughts = read_texts(response, reasoning)
    return Answer(whole_text(text), len(thoughts.strip()))


def read_texts(response: Any, reasoning: Any = None) -> tuple[str, str]:
    """The answer and the reasoning of a Responses API object, or of a plain row's two fields."""
    if isinstance(response, str):
        return response, optional_text("reasoning", reasoning) or ""
    if not isinstance(response, dict):
        raise InvalidRow("response must be a Responses API object, or text in a plain row.")
    answer: list[str] = []
    thoughts: list[str] = []
    for item in _objects("response.output", response.get("output")):
        kind = item.get("type", "message")
        if kind == "reasoning":
            thoughts += map(_text, _objects("A reasoning summary in response.output", item.get("summary") or []))
        elif kind == "message":
            answer += _output_texts(item)
    return "".join(answer), "".join(thoughts)


def _output_texts(message: dict[str, Any]) -> list[str]:
    content = message.get("content") or []
    if isinstance(content, str):  # multi-turn agents put the other side's turns into the output in this form
        return [content] if message.get("role") == "assistant" else []
    parts = _objects("A message's content in response.output", content)
    return [_text(part) for part in parts if part.get("type") == "output_text"]


def _objects(name: str, value: Any) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(member, dict) for member in value):
        raise InvalidRow(f"{name} must be a list of objects, as in the Responses API.")
    return value


def _text(part: dict[str, Any]) -> str:
    if not isinstance(text := part.get("text"), str):
        raise InvalidRow("A text part in response.output has no text. Give each one a string as its text.")
    return text
