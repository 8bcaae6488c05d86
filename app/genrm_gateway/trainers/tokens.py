"""Rollouts that a trainer holds as token ids, read back into messages with its Hugging Face tokenizer."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

from genrm_gateway.rollouts.reasoning import CLOSE, OPEN
from genrm_gateway.trainers.rows import Message, opens_reasoning, with_opening_tag

# What is left of a chat template's headers once its special tokens are gone
_FIRST_HEADER = re.compile(r"\A\s*(?:user|tool|ipython)\n")
_LAST_HEADER = re.compile(rf"(?:(?:\A|\n)(?:assistant|model)\s*)?(?:{OPEN}\s*(?:{CLOSE})?)?\Z")
_HEADER_TOKENS = 16
_HEADER_CHARS = 64


class TokenReader:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        special = {number: str(token) for number, token in tokenizer.added_tokens_decoder.items() if token.special}
        special |= dict(zip(tokenizer.all_special_ids, tokenizer.all_special_tokens, strict=True))
        # The think tags stay even if they are special, or reasoning could not be told from the answer.
        self._control = {number: text for number, text in special.items() if text not in (OPEN, CLOSE)}
        self._control_texts = sorted(self._control.values(), key=len, reverse=True)

    def has_end_token(self, ids: Sequence[int]) -> bool:
        """Any special token counts. Models have several end tokens, and the tokenizer names only one."""
        return len(ids) > 0 and ids[-1] in self._control

    def without_end_token(self, text: str) -> str:
        return text.removesuffix(next(filter(text.endswith, self._control_texts), ""))

    def without_template(self, prompt: str) -> str:
        """A prompt that a chat template has rendered, without its special tokens and the header of the answer."""
        text = prompt
        for token in self._control_texts:
            text = text.replace(token, "\n")
        return prompt if text == prompt else _without_last_header(text).strip()

    def messages(self, prompt_ids: Sequence[int], ids: Sequence[int], mask: Sequence[int]) -> list[Message]:
        """A message for each run of the mask: 1 is the policy's own text, and 0 is tool results and the template."""
        messages: list[Message] = []
        before = self._decode(prompt_ids[-_HEADER_TOKENS:])
        for by_policy, run in itertools.groupby(zip(mask, ids, strict=True), key=lambda pair: bool(pair[0])):
            text = self._decode([token for _, token in run])
            if by_policy:
                content = with_opening_tag(text) if opens_reasoning(before) else text
                messages.append({"role": "assistant", "content": content})
            elif result := _without_last_header(_FIRST_HEADER.sub("", text)).strip():
                messages.append({"role": "tool", "content": result})
            before = text
        return messages

    def _decode(self, ids: Sequence[int]) -> str:
        kept = [token for token in ids if token not in self._control]
        return str(self._tokenizer.decode(kept, skip_special_tokens=False))


def _without_last_header(text: str) -> str:
    text = text.rstrip()
    header = _LAST_HEADER.search(text, max(len(text) - _HEADER_CHARS, 0))
    return text[: header.start()] if header else text
