"""Verdicts written as a JSON object, however sloppily, anywhere in a reply.

A JSON parser needs to be told where the object starts, and trying every brace takes quadratic time. So this makes one
pass with a stack of open braces. It notes keys, steps over strings and comments, and ignores the rest, which is why
trailing commas and LaTeX escapes need no handling. When a brace closes, it settles what that object says.
"""

import re
from dataclasses import dataclass, field

from genrm_gateway.scoring.parsers.finding import NUMBER, Finding, Form, Outcome
from genrm_gateway.scoring.parsers.rubric import Entry, read_id, weighted_mean

# For linear time, no pattern that can fail may run past the next place where it could start: a block comment gives up
# at the next `/*`, and a string never starts at an escaped quote.
_BLOCK_COMMENT = r"/\*(?:[^*/]|\*(?!/)|/(?!\*))*+\*/"
_COMMENT = rf"(?://|\#)[^\n]*+|{_BLOCK_COMMENT}"
_STRING = r'(?<!\\)"(?:[^"\\]++|\\.)*+"(?=[ \t\r]*+[,\]}\n/\#])'
_BARE_KEY = r"\b(?:score\\?_[0-9]{1,2}+|ranking|overall|rubric\\?_(?:id|evaluations))"
_KEY = rf"""(?P<key>"[^"\n{{}}]{{0,80}}+"|'\w{{1,80}}+'|{_BARE_KEY})"""
_MEMBER = rf"{_KEY}\s*+:\s*+(?:{_BLOCK_COMMENT}\s*+)?+"
# The lookahead only saves time: it passes over most characters without trying every branch.
_TOKEN = re.compile(rf"""(?=[{{}}"'sro/\#])(?:[{{}}]|{_MEMBER}|{_STRING}|(?<![:\w])(?:{_COMMENT}))""", re.DOTALL)
_TOKEN_IN_PROSE = re.compile(rf"""(?=[{{}}"'sro])(?:\{{(?:\s*+(?:{_COMMENT}))*+|\}}|{_MEMBER})""")
_OPENING = re.compile(r"\{(?!\s*+[{}])")
# What follows the number must end the value, or "4/5", "4,5" and "4 or 5" would all be read as 4.
_VALUE = re.compile(rf"""(["']?) *+({NUMBER}) *+\1(?=[ \t\r]*+(?:,(?![0-9])|[}}\n"\#]|/[/*]|\\[}}\\]))""")
_LOOK_BACK = 200


@dataclass(slots=True)
class _Object:
    """What has been seen since an open brace. Until it has a key, the brace may be mere prose or code."""

    start: int
    key: str | None = None  # the latest one
    value_at: int = -1
    numbers: dict[str, float | None] = field(default_factory=dict)
    overall: Outcome | None = None
    nested: Outcome | None = None  # a verdict that is the value of another key, or an item of one
    stray: Finding | None = None  # the last verdict that is between the braces, but is no value
    rubric_id: str | None = None
    entries: list[Entry] | None = None  # of its rubric_evaluations, if rubrics were asked for


def find_json(text: str, form: Form) -> Finding | None:
    """The last object that has a verdict's keys, or wraps one that does."""
    outside = _Object(start=-1)
    stack = [outside]
    position = 0
    while token := _next_token(text, position, stack):
        position = token.end()
        if token["key"]:
            _note_key(text, stack[-1], token, form)
        elif token[0][0] == "{":
            stack.append(_Object(token.start()))
        elif token[0] == "}":
            closed = stack.pop()
            _hand_over(text, closed, position, stack[-1], form)
    return _last_finding(text, stack)


def _next_token(text: str, position: int, stack: list[_Object]) -> re.Match[str] | None:
    if len(stack) == 1:
        opening = _OPENING.search(text, position)
        if not opening:
            return None
        position = opening.start()
    return (_TOKEN_IN_PROSE if stack[-1].key is None else _TOKEN).search(text, position)


def _note_key(text: str, owner: _Object, token: re.Match[str], form: Form) -> None:
    key = owner.key = token["key"].strip("\"'").replace("\\", "").lower()
    owner.value_at = token.end()
    if form.reads(key):
        value = _VALUE.match(text, token.end())
        number = float(value[2]) if value else None
        owner.numbers[key] = number if owner.numbers.get(key, number) == number else None
        owner.stray = None
    elif key == "overall":
        owner.nested = "its overall is not an object"
    elif form.rubric is not None and key == "rubric_id":
        owner.rubric_id = read_id(text, token.end()) if owner.rubric_id is None else ""  # two ids name no rubric
    elif form.rubric is not None and key == "rubric_evaluations":
        owner.entries = owner.entries or []
        owner.stray = None


def _hand_over(text: str, closed: _Object, end: int, parent: _Object, form: Form) -> None:
    """Tell the enclosing object what the one that just closed says."""
    if parent.entries is not None and parent.key == "rubric_evaluations":
        parent.entries.append((closed.rubric_id, form.check(closed.numbers)))
        return
    is_value = closed.start == parent.value_at
    finding = _settle(text, closed, end, form)
    if is_value and parent.key == "overall":
        overall = finding.outcome if finding else "its overall holds no scores"
        parent.overall = overall if parent.overall in (None, overall) else "it has two overalls that differ"
        parent.stray = None
    elif finding is None:
        return
    elif is_value and parent.nested is None:
        parent.nested = finding.outcome
    elif is_value or _is_list_item(text, closed, parent):
        parent.nested = "it rates parts, and has no overall"
    else:
        parent.stray = finding


def _settle(text: str, closed: _Object, end: int, form: Form) -> Finding | None:
    own = _own_verdict(closed, form)
    if own and closed.stray and not text.startswith('"', closed.value_at):
        # Not a quote inside a badly escaped string, so these two braces may not belong together.
        return Finding(end, "it is tangled with another")
    if own:
        return Finding(end, own)
    return closed.stray or (Finding(end, closed.nested) if closed.nested else None)


def _own_verdict(closed: _Object, form: Form) -> Outcome | None:
    if form.rubric is None:
        return closed.overall or (form.check(closed.numbers) if closed.numbers else None)
    if closed.entries is not None:
        return weighted_mean(closed.entries, form.rubric)
    return "it has no rubric_evaluations" if closed.overall or closed.numbers else None


def _is_list_item(text: str, closed: _Object, parent: _Object) -> bool:
    if parent.key is None or not text.startswith("[", parent.value_at):
        return False
    return text[max(0, closed.start - _LOOK_BACK) : closed.start].rstrip().endswith(("[", ","))


def _last_finding(text: str, unclosed: list[_Object]) -> Finding | None:
    """An object left open is a cut-off verdict, unless a whole verdict follows it: then it was a quoted fragment."""
    for innermost in reversed(unclosed):
        if innermost.stray and innermost.stray.end > innermost.value_at:
            return innermost.stray
        if innermost.key is not None:
            return Finding(innermost.value_at, "it is cut off")
    return None
