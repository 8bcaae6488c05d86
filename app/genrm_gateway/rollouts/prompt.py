"""What a group's rows must share, and the part of it that the judge sees."""

from collections.abc import Mapping
from typing import Any

import msgspec

from genrm_gateway.errors import InvalidRow
from genrm_gateway.rollouts.codec import fingerprint, whole_text

_TEXT_PARTS = ("input_text", "output_text", "text")


class RubricItem(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    id: int | str
    text: str | None = None  # None: the row gave only `expected_rubric_ids`, and the principle holds the texts
    weight: float = 1.0


class Prompt(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The texts that the judge needs. This is stored format."""

    conversation: list[dict[str, str]]
    principle: str | None = None
    baseline: str | None = None
    reference: str | None = None
    rubric: tuple[RubricItem, ...] = ()
    images: tuple[str, ...] = ()  # the URLs to send, in the order of their marks in `conversation`
    omitted_images: int = 0
    has_question: bool = True  # it holds text beside tool lists and image marks


def read_prompt(row: Mapping[str, Any]) -> tuple[Prompt, str]:
    """A row's prompt and its fingerprint. Two rows have the same prompt if their fingerprints are equal."""
    params = row.get("responses_create_params")
    if params is None:
        name, given, baseline = "prompt", row.get("prompt"), None
        if given is None:
            raise InvalidRow("The row has no prompt. Give responses_create_params.input, or prompt in a plain row.")
    else:
        name, given = "responses_create_params.input", _object("responses_create_params", params).get("input")
        baseline = _object("responses_create_params.metadata", params.get("metadata") or {}).get("baseline_response")
    conversation, items = read_conversation(name, given)
    principle = row.get("principle")
    baseline = row.get("baseline_response") if baseline is None else baseline
    prompt = Prompt(conversation, optional_text("principle", principle), optional_text("baseline_response", baseline))
    return prompt, fingerprint([items, principle, baseline])


def read_conversation(name: str, given: Any) -> tuple[list[dict[str, str]], list[dict[str, Any]]]:
    """An input's text messages, and the whole input in one spelling."""
    items = _items(name, given)
    return [_message(name, item) for item in items if "type" not in item], items


def optional_text(name: str, value: Any) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise InvalidRow(f"{name} must be text. Send a string, or leave it out.")
    return whole_text(value)


def _object(name: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, dict):
        raise InvalidRow(f"{name} must be a JSON object.")
    return value


def _items(name: str, given: Any) -> list[dict[str, Any]]:
    """Messages come out as the items without a type."""
    if isinstance(given, str):
        return [{"role": "user", "content": given}]
    if not isinstance(given, list) or not all(isinstance(item, dict) for item in given):
        raise InvalidRow(f"{name} must be text, or a list of messages such as {{'role': 'user', 'content': 'Hi'}}.")
    items: list[dict[str, Any]] = _without_nulls(given)
    for item in items:
        if item.get("type") == "message":
            del item["type"]
    return items


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(member) for key, member in value.items() if member is not None}
    if isinstance(value, list):
        return [_without_nulls(member) if isinstance(member, (dict, list)) else member for member in value]
    return value


def _message(name: str, item: dict[str, Any]) -> dict[str, str]:
    role, content = item.get("role", "user"), item.get("content", "")
    if isinstance(content, list) and all(isinstance(part, dict) for part in content):
        texts = [part.get("text", "") for part in content if part.get("type") in _TEXT_PARTS]
    else:
        texts = [content]
    # With neither key it is some other format's message, which the judge would see as an empty one.
    if not item.keys() & {"role", "content"} or not all(isinstance(text, str) for text in (role, *texts)):
        raise InvalidRow(f"Each message in {name} needs a role, and content that is text or a list of parts.")
    return {"role": whole_text(role), "content": whole_text("".join(texts))}
