"""What is remembered of each line, and what is sent of it."""

from dataclasses import dataclass
from typing import Any

from genrm_gateway.cli.score.source import Place, Source
from genrm_gateway.errors import InvalidRow
from genrm_gateway.rollouts.answer import read_texts
from genrm_gateway.rollouts.codec import decode_row, encode, fingerprint, whole_text
from genrm_gateway.rollouts.identity import Identity, read_identity, read_task_index
from genrm_gateway.rollouts.prompt import read_prompt

Problem = tuple[int, str]  # a line's number, and what is wrong there


class BadLines(Exception):
    def __init__(self, problems: list[Problem]) -> None:
        self.problems = sorted(problems)


@dataclass(frozen=True, slots=True)
class Row:
    place: Place
    identity: Identity
    task_index: int | None
    prompt_fingerprint: str
    fingerprint: str  # of all that its reward depends on, which leaves out ids, times and an old reward
    sent_bytes: int
    has_baseline: bool

    @property
    def line(self) -> int:
        return self.place.line


def read_rows(source: Source) -> list[Row]:
    rows, problems = [], []
    for place, line in source.lines():
        try:
            rows.append(_read_row(place, line))
        except InvalidRow as error:
            problems.append((place.line, error.detail))
    if problems:
        raise BadLines(problems)
    return rows


def plain_row(line: bytes) -> dict[str, Any]:
    return _plain(decode_row(line))[0]


def _read_row(place: Place, line: bytes) -> Row:
    if not (line.startswith(b"{") and line.endswith(b"}")):
        raise InvalidRow("This is not one whole JSON object. Save the file as JSON Lines in UTF-8, with a row a line.")
    row = decode_row(line)
    plain, prompt_fingerprint = _plain(row)
    return Row(
        place=place,
        identity=read_identity(row),
        task_index=read_task_index(row),
        prompt_fingerprint=prompt_fingerprint,
        fingerprint=fingerprint(plain),
        sent_bytes=len(encode(plain)),
        has_baseline="baseline_response" in plain,
    )


def _plain(row: dict[str, Any]) -> tuple[dict[str, Any], str]:
    prompt, prompt_fingerprint = read_prompt(row)
    answer, reasoning = read_texts(row.get("response"), row.get("reasoning") or None)
    plain = {
        "prompt": prompt.conversation,
        "principle": prompt.principle,
        "baseline_response": prompt.baseline,
        "response": whole_text(answer),
        "reasoning": whole_text(reasoning) or None,
    }
    return {name: value for name, value in plain.items() if value is not None}, prompt_fingerprint
