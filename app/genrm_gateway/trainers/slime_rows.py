"""A sample of slime as a plain row."""

from typing import Any

from genrm_gateway.rollouts.prompt import is_missing
from genrm_gateway.trainers.media import count_images, image_part, sendable_part
from genrm_gateway.trainers.rows import Message, dataset_fields, opens_reasoning, response_of, sendable
from genrm_gateway.trainers.tokens import TokenReader


def row_of(sample: Any, tokens: TokenReader) -> dict[str, Any]:
    fields = dataset_fields(sample.metadata)
    if fields.keys().isdisjoint(("reference_answer", "expected_answer")) and not is_missing(sample.label):
        fields["reference_answer"] = sample.label
    truncated = sample.status.name == "TRUNCATED"
    return fields | {"prompt": _prompt(sample, tokens), "response": _response(sample, tokens), "truncated": truncated}


def _prompt(sample: Any, tokens: TokenReader) -> list[Message]:
    """Under --apply-chat-template `prompt` is rendered text, and the messages survive only in the metadata."""
    given = sample.metadata.get("messages")
    prompt = sendable(sample.prompt if given is None else given)
    if isinstance(prompt, str):
        prompt = [{"role": "user", "content": tokens.without_template(prompt)}]
    media = sample.multimodal_inputs or {}
    parts = [] if count_images(prompt) else [image_part(image) for image in _listed(media.get("images"))]
    if given is None and isinstance(sample.prompt, str):
        parts += [sendable_part({"type": "video"}) for _ in _listed(media.get("videos"))]
    return [*prompt, {"role": "user", "content": parts}] if parts else prompt


def _response(sample: Any, tokens: TokenReader) -> str | list[Message]:
    mask = list(sample.loss_mask or ())
    # A response starts with the policy. Zeros there are its own earlier tokens, masked by a partial rollout.
    masked_start = mask.index(1) if 1 in mask else len(mask)
    mask[:masked_start] = [1] * masked_start
    if not all(mask):
        start = len(sample.tokens) - len(mask)
        return tokens.messages(sample.tokens[:start], sample.tokens[start:], mask)
    opened = isinstance(sample.prompt, str) and opens_reasoning(sample.prompt)
    return response_of(tokens.without_end_token(sample.response), starts_in_reasoning=opened)


def _listed(media: Any) -> list[Any]:
    return [] if media is None else list(media)
