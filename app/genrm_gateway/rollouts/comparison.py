"""The body of /compare: one prompt, and all its answers."""

from typing import Any

from genrm_gateway.errors import InvalidRow
from genrm_gateway.rollouts.answer import Answer, read_answer
from genrm_gateway.rollouts.conversation import read_conversation
from genrm_gateway.rollouts.prompt import Prompt, build_prompt
from genrm_gateway.rollouts.reading_rules import ReadingRules


def read_comparison(body: dict[str, Any], rules: ReadingRules, max_size: int) -> tuple[Prompt, list[Answer]]:
    conversation = read_conversation("conversation_history", body.get("conversation_history"), rules)
    responses = body.get("response_objs")
    if not isinstance(responses, list) or not all(isinstance(member, dict | list) for member in responses):
        raise InvalidRow("response_objs must be a list of Responses API objects, or of lists of chat messages.")
    if len(responses) > max_size:
        raise InvalidRow(f"response_objs holds {len(responses)} answers. Send up to max_group_size ({max_size}).")
    prompt, _ = build_prompt(body, conversation, None, rules)
    return prompt, [read_answer(given, rules, name=f"response_objs[{index}]") for index, given in enumerate(responses)]
