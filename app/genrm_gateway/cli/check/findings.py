"""One line of the report."""

from typing import Literal, NamedTuple

Level = Literal["ok", "warning", "FAILED"]


class Finding(NamedTuple):
    level: Level
    text: str
