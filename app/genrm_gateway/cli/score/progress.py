"""What a run says on standard error while it works: a bar in a terminal, and elsewhere a line now and then."""

import sys
import time
from typing import Self

from rich import progress
from rich.console import Console

from genrm_gateway.cli.logs import printable

_REASONS_SHOWN = 10
_LOG_PERIOD_S = 30


def say(text: str) -> None:
    print(printable(text), file=sys.stderr)


class Progress:
    def __init__(self, verb: str, total: int, things: str) -> None:
        self._verb, self._total, self._things = verb, total, things
        self._done = self._reasons = 0
        self._logged_at = time.monotonic()
        console = Console(stderr=True)
        columns = verb, progress.BarColumn(), progress.MofNCompleteColumn(), things, progress.TimeRemainingColumn()
        self._bar = progress.Progress(
            *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_interactive
        )
        self._task = self._bar.add_task("", total=total)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def advance(self, count: int) -> None:
        self._done += count
        self._bar.update(self._task, completed=self._done)
        if self._bar.disable and time.monotonic() - self._logged_at > _LOG_PERIOD_S:
            self._logged_at = time.monotonic()
            say(f"{self._verb}: {self._done}/{self._total} {self._things}")

    def explain_failure(self, text: str) -> None:
        """The first few are said at once, so that a run whose judge is broken can be stopped."""
        self._reasons += 1
        if self._reasons <= _REASONS_SHOWN:
            say(text)
