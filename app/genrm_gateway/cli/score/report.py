"""The scores as they come in, with a progress bar and a summary on standard error."""

import statistics
import sys
import time
from collections import Counter
from collections.abc import Sequence
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from genrm_gateway.cli.logs import printable
from genrm_gateway.cli.score.grouping import FileCohort
from genrm_gateway.client import Score

_REASONS_SHOWN = 10
_LOG_PERIOD_S = 30


def say(text: str) -> None:
    print(printable(text), file=sys.stderr)


class Report:
    def __init__(self, cohorts: Sequence[FileCohort]) -> None:
        self.scores: dict[int, Score] = {}  # by line
        self._cohorts = len(cohorts)
        self._rows = sum(len(cohort.rows) for cohort in cohorts)
        self._reused = self._reasons = 0
        self._started = self._logged_at = time.monotonic()
        console = Console(stderr=True)
        columns = "Scoring", BarColumn(), MofNCompleteColumn(), "rows", TimeRemainingColumn()
        self._bar = Progress(
            *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_interactive
        )
        self._task = self._bar.add_task("", total=self._rows)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def add(self, cohort: FileCohort, by_slot: Sequence[Score], reason: str = "", *, reused: bool = False) -> None:
        scores = {row.line: by_slot[slot] for slot, row in cohort.rows}
        self.scores |= scores
        self._reused += reused
        if failed := [line for line, score in scores.items() if score.failure]:
            self._reasons += 1
            if self._reasons <= _REASONS_SHOWN:  # at once, so that a run whose judge is broken can be stopped
                say(f"No reward for line {failed[0]}, in {cohort.name}: {reason}")
        self._bar.update(self._task, completed=len(self.scores))
        if self._bar.disable and time.monotonic() - self._logged_at > _LOG_PERIOD_S:
            self._logged_at = time.monotonic()
            say(f"Scoring: {len(self.scores)}/{self._rows} rows")

    def sum_up(self) -> bool:
        """Whether every row has a reward."""
        rewards = [score.reward for score in self.scores.values() if score.reward is not None]
        say(
            f"Scored {len(rewards)} of {self._rows} rows in {time.monotonic() - self._started:.1f} s. "
            f"Groups: {self._cohorts}, of which {self._reused} had been judged before."
        )
        if rewards:
            say(f"Reward: mean {statistics.fmean(rewards):.3g}, min {min(rewards):.3g}, max {max(rewards):.3g}.")
        if failures := Counter(score.failure for score in self.scores.values() if score.failure):
            say(f"Rows without a reward: {', '.join(f'{count} {kind}' for kind, count in failures.most_common())}.")
        return not failures
