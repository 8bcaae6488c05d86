"""A trainer's row as the gateway gets it: identity, prompt and texts, and none of its other fields."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from genrm_gateway.errors import InvalidRow
from genrm_gateway.rollouts.answer import read_texts
from genrm_gateway.rollouts.codec import decode_row
from genrm_gateway.rollouts.identity import MAX_COUNT, read_identity
from genrm_gateway.rollouts.prompt import read_prompt
from genrm_gateway.rollouts.reading_rules import ReadingRules
from genrm_gateway.rollouts.rollout import RowLimits, read_rollout

# The gateway knows its default and largest group size. It checks those itself.
_ANY_SIZE = RowLimits(default_size=MAX_COUNT, max_size=MAX_COUNT)


@dataclass(frozen=True, slots=True)
class WireRow:
    group_id: str
    group_attempt: int
    rollout_index: int
    fingerprint: str  # what its slot shows while it holds this very row
    body: bytes


def to_wire(row: Any) -> WireRow:
    """Raises InvalidRow for a row that the gateway could not read."""
    identity = read_identity(as_mapping(row))
    if identity.group_id is None:
        raise InvalidRow("The row has no _ng_group_id. Stamp the batch with make_groups before generating.")
    given = row.get("response")
    if hasattr(given, "model_dump"):  # as the OpenAI SDK returns it
        given = given.model_dump()
    response, reasoning = read_texts(given, row.get("reasoning"))
    fields = {
        "group_id": identity.group_id,
        "group_attempt": identity.group_attempt,
        "rollout_index": identity.rollout_index,
        "group_size": identity.group_size,
        "response": response,
        "reasoning": reasoning or None,
    }
    body = _encode(fields | _prompt_fields(row))
    rollout = read_rollout(decode_row(body), _ANY_SIZE, ReadingRules())
    return WireRow(rollout.group_id, rollout.group_attempt, rollout.rollout_index, rollout.fingerprint, body)


def prompt_fingerprint(row: Mapping[str, Any]) -> str:
    """Equal for two rows exactly if the gateway takes them for the same prompt."""
    return read_prompt(decode_row(_encode(_prompt_fields(row))))[1]


def as_mapping(row: Any) -> Mapping[str, Any]:
    if not isinstance(row, Mapping):
        raise InvalidRow(f"A row must be a dict, not {type(row).__name__}. Pass a flat list of dicts.")
    return row


def _prompt_fields(row: Mapping[str, Any]) -> dict[str, Any]:
    fields = {name: row.get(name) for name in ("principle", "baseline_response")}
    params = row.get("responses_create_params")
    if params is None:
        return fields | {"prompt": row.get("prompt")}
    if isinstance(params, Mapping):  # the gateway's own reader names what is wrong with anything else
        metadata = params.get("metadata")
        if isinstance(metadata, Mapping):
            metadata = {"baseline_response": metadata.get("baseline_response")}
        params = {"input": params.get("input"), "metadata": metadata}
    return fields | {"responses_create_params": params}


def _encode(fields: dict[str, Any]) -> bytes:
    try:
        text = json.dumps(fields, separators=(",", ":"), ensure_ascii=False, default=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidRow(f"The prompt cannot be written as JSON ({error}). Use text, lists and dicts.") from None
    return text.encode(errors="backslashreplace")  # for a lone surrogate, that is JSON's own escape


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays, as data frames hand them out
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")
