"""The Chat Completions format, which the `genrm` and `chat` APIs both speak."""

from typing import Any

from genrm_gateway.judge.apis.errors import error_inside
from genrm_gateway.judge.apis.payload import joined_text, of_type, token_count
from genrm_gateway.judge.apis.protocol import Ending, Question, Reply, WrongShape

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


# By `finish_reason`, in lower case. Any other reason, such as `length`, means that the reply was cut off.
_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(["stop", "eos", "eos_token", "end_turn", "stop_sequence"], "finished"),
    **dict.fromkeys(["abort", "error", "insufficient_system_resource"], "outage"),
    # Anthropic's and Gemini's own names, which some proxies pass on
    **dict.fromkeys(["refusal", "safety", "recitation", "blocklist", "prohibited_content", "spii"], "filtered"),
}


class CompletionsApi:
    path = "/chat/completions"
    needs_model = True

    def read(self, payload: Any) -> Reply:
        choices = payload.get("choices") if isinstance(payload, dict) else None
        choice = choices[0] if isinstance(choices, list) and choices else None
        if error := error_inside(payload) or error_inside(choice):
            return error
        if not isinstance(choice, dict):
            raise WrongShape("the reply is not a chat completion: it has no choices[0]")
        reason, message, usage = choice.get("finish_reason"), choice.get("message"), payload.get("usage")
        ending = _ending(reason.lower()) if isinstance(reason, str) else "cut_off"
        tokens = token_count(usage, "prompt_tokens"), token_count(usage, "completion_tokens")
        if ending in ("outage", "filtered"):
            return Reply(ending, f"finish_reason: {reason}", "", *tokens)
        if not isinstance(message, dict):
            if reason == "length":  # Gemini may leave the message out when thinking used up every token
                return Reply(ending, "", "", *tokens)
            raise WrongShape("the reply is not a chat completion: it has no choices[0].message")
        content = message.get("content")
        text = content if isinstance(content, str) else joined_text(content, "text")
        return Reply(ending, text, _reasoning(message), *tokens)


def _ending(reason: str) -> Ending:
    return _ENDINGS.get(reason) or ("filtered" if reason.startswith("content_filter") else "cut_off")


def _reasoning(message: dict[str, Any]) -> str:
    for name in ("reasoning_content", "reasoning", "thinking"):
        if (text := message.get(name)) and isinstance(text, str):
            return text
    thoughts = [part.get("thinking") or part.get("text") for part in of_type(message.get("content"), "thinking")]
    return "".join([thought if isinstance(thought, str) else joined_text(thought, "text") for thought in thoughts])


def completion_request(question: Question, messages: list[dict[str, Any]]) -> dict[str, Any]:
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
