"""Reasoning that a policy wrote into its message, between think tags.

Where it is unclear whether a tag ends reasoning, it does not: text that is taken for reasoning is never judged.
"""

import re

OPEN, CLOSE = "<think>", "</think>"

# Read from left to right, so a tag inside code or quotes is consumed with them. Each branch starts with a literal,
# which lets the search skip ordinary text, and stops at the next place where it could start, which keeps it linear.
_MENTION_OR_TAG = re.compile(
    r"""
      `(?<!``)(?P<fence>`{2,7}+)[\w+\#-]*+[ \t\r]*+\n(?s:.*?)(?:`(?P=fence)|\Z)
    | ~(?<!~~)~~[\w+\#-]*+[ \t\r]*+\n(?s:.*?)(?:~~~|\Z)
    | `(?<!``)(?P<span>`{0,7}+)(?!`).*?`(?P=span)
    | "(?<!\w")[^"\n]*+"(?!\w)
    | '(?<!\w')(?:[^'\n]++|(?<=\w)'(?=\w))*+'(?!\w)
    | \u201c[^\u201c\u201d\n]*+\u201d
    | \u2018[^\u2018\u2019\n]*+\u2019
    | \u00ab[^\u00ab\u00bb\n]*+\u00bb
    | \u300c[^\u300c\u300d\n]*+\u300d
    | "</think>" | '</think>'
    | <(?<=[ ]<)/think>(?=[ ])
    | <(?P<tag>/think>)
    """,
    re.VERBOSE,
)


def split_reasoning(message: str) -> tuple[str, str | None]:
    """A message's answer and its reasoning. A message without reasoning comes back unchanged, with None."""
    if "think>" not in message:
        return message, None
    if (stripped := message.lstrip()).startswith(OPEN):
        reasoning, _, answer = stripped.removeprefix(OPEN).partition(CLOSE)
        return answer.strip(), reasoning
    # The chat template may have opened the reasoning, so that the message holds only the closing tag.
    tag = next((match for match in _MENTION_OR_TAG.finditer(message) if match["tag"]), None)
    if tag is None or OPEN in (reasoning := message[: tag.start()]):
        return message, None
    return message[tag.end() :].strip(), reasoning
