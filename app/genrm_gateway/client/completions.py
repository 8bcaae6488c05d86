"""Prompts and completions as Hugging Face trainers hold them: text, or chat messages."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

OPEN, CLOSE = "<think>", "</think>"

_BLOCK = re.compile(rf"{OPEN}(.*?)(?:{CLOSE}|\Z)", re.DOTALL)  # the token limit may have cut off the closing tag
_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")

Turns = str | Sequence[Mapping[str, Any]]


def text_only(prompt: Turns) -> Turns:
    """The judge reads no images, and they are not JSON."""
    if isinstance(prompt, str):
        return prompt
    return [{"role": message.get("role"), "content": _text(message)} for message in prompt]


def split_completion(completion: Turns, starts_in_reasoning: bool) -> tuple[str, str]:
    """The policy's answer and its reasoning. Tool results are neither."""
    messages = [{"content": completion}] if isinstance(completion, str) else completion
    answers: list[str] = []
    thoughts: list[str] = []
    for message in messages:
        if message.get("role", "assistant") == "assistant":
            apart = [message[name] for name in _REASONING_FIELDS if isinstance(message.get(name), str)]
            # Whoever filled a reasoning field has already taken the opened reasoning out of the content.
            answer, inline = _split_text((OPEN if starts_in_reasoning and not apart else "") + _text(message))
            answers.append(answer)
            thoughts += apart + inline
    return "\n\n".join(filter(None, answers)), "".join(thoughts).replace(OPEN, "")


def _split_text(text: str) -> tuple[str, list[str]]:
    pieces = _BLOCK.split(text)
    # A closing tag with no opening one ends reasoning that the prompt opened.
    opened_earlier, closed, answer = "".join(pieces[::2]).rpartition(CLOSE)
    return answer.strip() if closed or len(pieces) > 1 else answer, [opened_earlier, *pieces[1::2]]


def _text(message: Mapping[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(part.get("text") or "" for part in content if part.get("type") == "text")
