"""The Chat Completions format, which the `genrm` and `chat` APIs both speak."""

from typing import Any

from genrm_gateway.judge.apis.payload import joined_text, token_count
from genrm_gateway.judge.apis.protocol import Question, Reply
from genrm_gateway.scoring.verdict import UnusableVerdict

# Settings that only the Responses format has, or that would change the shape of the reply.
_LEFT_OUT = frozenset(
    [
        "background",
        "context_management",
        "conversation",
        "extra_body",
        "include",
        "instructions",
        "max_output_tokens",
        "max_tool_calls",
        "metadata",
        "n",
        "parallel_tool_calls",
        "previous_response_id",
        "prompt",
        "reasoning",
        "stream",
        "stream_options",
        "text",
        "tool_choice",
        "tools",
        "truncation",
    ]
)


class CompletionsApi:
    path = "/chat/completions"
    needs_model = True

    def read(self, payload: Any) -> Reply:
        choices = payload.get("choices") if isinstance(payload, dict) else None
        choice = choices[0] if isinstance(choices, list) and choices else None
        if not isinstance(choice, dict) or not isinstance(choice.get("message"), dict):
            raise UnusableVerdict("the reply is not a chat completion: it has no choices[0].message")
        content, usage = choice["message"].get("content"), payload.get("usage")
        return Reply(
            text=content if isinstance(content, str) else joined_text(content, "text"),
            ending="finished" if choice.get("finish_reason") == "stop" else "cut_off",
            reasoning="",
            input_tokens=token_count(usage, "prompt_tokens"),
            output_tokens=token_count(usage, "completion_tokens"),
        )


def completion_request(question: Question, messages: list[dict[str, str]]) -> dict[str, Any]:
    """A request with the sampling settings, which are written in the Responses format, translated."""
    settings = question.rules.genrm_responses_create_params
    body = {name: value for name, value in settings.items() if name not in _LEFT_OUT}
    if isinstance(extra := settings.get("extra_body"), dict):
        body |= extra
    # The default max_output_tokens is always there, so a limit under a chat name is the user's and wins.
    if "max_output_tokens" in settings and "max_completion_tokens" not in body:
        body.setdefault("max_tokens", settings["max_output_tokens"])
    if isinstance(reasoning := settings.get("reasoning"), dict) and reasoning.get("effort"):
        body.setdefault("reasoning_effort", reasoning["effort"])
    if instructions := settings.get("instructions"):
        messages = [{"role": "system", "content": instructions}, *messages]
    return body | {"model": question.model, "messages": messages}
