"""The labels and marks that give a transcript its structure, and the escaping that keeps text from imitating them.

Each one is `[[`, a subject, a space and a noun. Two words are never valid code, so `df[[user]]` and
`[[tool.mypy.overrides]]` need no escaping. A new label must be made of the words below.
"""

import json
import re

IMAGE_MARK = "[[image attached]]"  # stands where an image that is sent to the judge belongs

_SUBJECTS = "assistant|user|system|developer|tool|other|image|file|audio|video|text"
_NOUNS = "turn|call|result|list|item|part|omitted|attached"
_BLANK = r"\s\u00ad\u200b-\u200f\u2060\ufeff"  # white space, and characters that have no width
_IMITATION = re.compile(rf"\[(?=[\\{_BLANK}]*+\[[{_BLANK}]*+(?:{_SUBJECTS})[{_BLANK}]++(?:{_NOUNS}))", re.IGNORECASE)
_PLAIN_NAME = re.compile(r"[\w./-]+")


def escape(text: str) -> str:
    """Put a backslash between the brackets of whatever looks like a label.

    What looks like an escaped label gets one more, so two different texts never come out the same.
    """
    return _IMITATION.sub(r"[\\", text) if "[" in text else text


def label(words: str, name: str | None = None, number: int | None = None) -> str:
    """For example `[[tool call 2: search]]`. The name is users' text, so an odd one is quoted, without brackets."""
    if number is not None:
        words = f"{words} {number}"
    if name is None:
        return f"[[{words}]]"
    if not _PLAIN_NAME.fullmatch(name):
        name = json.dumps(name, ensure_ascii=False).replace("[", r"\u005b").replace("]", r"\u005d")
    return f"[[{words}: {name}]]"
