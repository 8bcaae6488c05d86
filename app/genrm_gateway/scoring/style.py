"""How much of an answer is Markdown decoration and emoji."""

import re

# The indent stops at the end of its line. Were it `\s*`, every newline of a long run would scan the rest of the run.
_HEADER_OR_LIST_ITEM = re.compile(r"^(?:#{1,6}|[^\S\n]*+(?:[-*+]|\d++\.))(?=\s)", re.MULTILINE)
_BOLD_SPANS = (re.compile(r"\*\*[^*\n]++\*\*"), re.compile(r"__[^_\n]++__"))
_EMOJI = re.compile("[\u2600-\u27bf\U0001f000-\U0001faff]")
_FENCE = "```"


def style_density(answer: str) -> float:
    """Headers, list items, bold spans and emoji per character, with fenced code left out of both."""
    prose = _without_fenced_code(answer)
    length = len(prose.strip())
    if not length:
        return 0.0
    return sum(len(mark.findall(prose)) for mark in (_HEADER_OR_LIST_ITEM, *_BOLD_SPANS, _EMOJI)) / length


def _without_fenced_code(answer: str) -> str:
    pieces = answer.split(_FENCE)
    prose = "".join(pieces[::2])
    # A fence that never closes is prose, or three backticks would hide all the decoration after them.
    return prose if len(pieces) % 2 else prose + _FENCE + pieces[-1]
