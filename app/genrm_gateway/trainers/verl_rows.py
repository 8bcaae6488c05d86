"""verl's batches as groups, and its agent loops' outputs as plain rows."""

import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from genrm_gateway.rollouts.prompt import is_missing
from genrm_gateway.rollouts.slim import as_data
from genrm_gateway.trainers.media import count_images, image_part
from genrm_gateway.trainers.rows import Message, dataset_fields, sendable
from genrm_gateway.trainers.tokens import TokenReader

STAMP = "genrm_group"  # the column that carries a rollout's group from the manager to the worker


def stamps_of_prompts(count: int, columns: Mapping[str, Any], rollout_config: Any) -> list[dict[str, Any]]:
    """Each prompt is a group. Ids are new in each dispatch, since a resumed run sends its `uid`s again."""
    validate, sizes, agents = (_each(columns.get(name), count) for name in ("validate", "__rollout_n__", "agent_name"))
    usual_size = rollout_config.val_kwargs.n if any(validate) else rollout_config.n
    return [
        _stamp(uuid.uuid4().hex, usual_size if size is None else size, agent, rollout_config)
        for size, agent in zip(sizes, agents, strict=True)
    ]


def stamps_of_rollouts(columns: Mapping[str, Any], rollout_config: Any) -> list[dict[str, Any]]:
    """The rollouts with one `uid` are a group, and so are the copies of them that pad a batch."""
    if "uid" not in columns:
        raise ValueError("This batch has no uid column, so the gateway cannot tell which rollouts share a prompt.")
    uids = list(columns["uid"])
    sizes, stamped = Counter(uids), Counter[str]()
    names = {uid: uuid.uuid4().hex for uid in sizes}
    stamps = []
    for uid, agent in zip(uids, _each(columns.get("agent_name"), len(uids)), strict=True):
        stamps.append(_stamp(names[uid], sizes[uid], agent, rollout_config) | {"rollout_index": stamped[uid]})
        stamped[uid] += 1
    return stamps


def example_fields(columns: Mapping[str, Any], tools: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """What one example of the dataset gives a row, beside its prompt."""
    extra_info = columns.get("extra_info") or {}
    fields = dataset_fields(columns) | dataset_fields(extra_info)
    truth = (columns.get("reward_model") or {}).get("ground_truth")
    if fields.keys().isdisjoint(("reference_answer", "expected_answer")) and not is_missing(truth):
        fields["reference_answer"] = truth
    if selection := as_data(extra_info.get("tool_selection")):
        tools = [tool for tool in tools if tool["function"]["name"] in selection]
    if tools:
        fields.setdefault("tools", list(tools))
    if isinstance(source := columns.get("data_source"), str):
        fields["agent_ref"] = {"name": source}  # so a profile's `agents` can list data sources
    return fields


def rollout_fields(raw_prompt: Any, outputs: Sequence[Any], tokens: TokenReader, max_length: int) -> dict[str, Any]:
    prompt, last = sendable(raw_prompt), outputs[-1]
    response = _messages(outputs, tokens)
    # The images that tools returned come after the prompt's. Their tokens do not decode, so their places are unknown.
    images = list((last.multi_modal_data or {}).get("images") or ())
    results = [message for message in response if message["role"] == "tool"]
    if images := images[0 if isinstance(prompt, str) else count_images(prompt) :]:
        at = response.index(results[-1]) if results else max(len(response) - 1, 0)
        response.insert(at, {"role": "tool", "content": list(map(image_part, images))})
    ends_with_policy = bool(last.response_mask and last.response_mask[-1])
    has_ended = ends_with_policy and tokens.has_end_token(last.response_ids)
    truncated = len(last.response_ids) >= max_length and not has_ended
    return {"prompt": prompt, "response": response or "", "truncated": truncated}


def _messages(outputs: Sequence[Any], tokens: TokenReader) -> list[Message]:
    """A rollout may have several outputs. Where a prompt continues the last one, the new part is the other side's."""
    messages: list[Message] = []
    so_far: list[int] = []
    for output in outputs:
        prompt = list(output.prompt_ids)
        known = len(so_far) if so_far and prompt[: len(so_far)] == so_far else len(prompt)
        ids, mask = [*prompt[known:], *output.response_ids], [0] * (len(prompt) - known) + list(output.response_mask)
        messages += tokens.messages(prompt[:known], ids, mask)
        so_far = [*prompt, *output.response_ids]
    return messages


def _stamp(name: str, size: Any, agent: str | None, rollout_config: Any) -> dict[str, Any]:
    has_tools = (agent or rollout_config.agent.default_agent_loop) != "single_turn_agent"
    return {"group_id": f"verl-{name}", "group_size": int(size), "has_tools": has_tools}


def _each(column: Any, count: int) -> list[Any]:
    """A batch holds either a value for each row, or one for all."""
    return values if isinstance(values := as_data(column), list) else [values] * count
