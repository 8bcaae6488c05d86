"""What both views are drawn with. Every cell passes through `text`, so users' text cannot steer the terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich.table import Column, Table
from rich.text import Text

from genrm_gateway.cli.logs import printable
from genrm_gateway.cli.status.words import seconds_between, time_between

Json = dict[str, Any]

STYLES = {"ok": "green", "info": "cyan", "idle": "dim", "warning": "bold yellow", "error": "bold red"}

_WIDEST_STRIP = 16


def text(value: object, style: str = "") -> Text:
    return value if isinstance(value, Text) else Text(printable(str(value)), style)


def heading(title: str) -> Text:
    return Text("\n") + text(title, "bold")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    columns = (Column(name, overflow="fold") for name in headings)
    drawn = Table(*columns, box=None, pad_edge=False, header_style="dim", show_header=any(headings))
    for row in rows:
        drawn.add_row(*map(text, row))
    return drawn


def strip(cohort: Json) -> Text:
    """A mark for each slot, or in a large group for each run of slots: `#` if it is filled, else `.`."""
    size = cohort["group_size"]
    width = min(size, _WIDEST_STRIP)
    gaps = {slot * width // size for slot in cohort["missing"]}
    marks = ((".", STYLES["warning"]) if place in gaps else ("#", STYLES["info"]) for place in range(width))
    return Text.assemble(*marks)


def waits_for(cohort: Json) -> str:
    if cohort["state"] == "collecting":
        return "policy"
    return "judge" if cohort["judging_since"] else "judge queue"


def time_left(cohort: Json, now: str) -> Text:
    if waits_for(cohort) == "judge queue":  # its deadline moves on for as long as the judge answers anyone
        return text("not started", "dim")
    start, deadline = cohort["judging_since"] or cohort["created_at"], cohort["deadline_at"]
    is_past_half = seconds_between(now, deadline) < seconds_between(start, deadline) / 2
    return text(time_between(now, deadline), STYLES["warning"] if is_past_half else "")
