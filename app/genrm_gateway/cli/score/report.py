"""The scores of a file as they come in, the fields that they set, and the summary."""

import statistics
import time
from collections import Counter
from typing import Any

from genrm_gateway.cli.score.grouping import FileCohort
from genrm_gateway.cli.score.judging import Judged
from genrm_gateway.cli.score.progress import Progress, say
from genrm_gateway.cli.score.rows import Row
from genrm_gateway.client import Score


def field_names(row: Row, *, with_ids: bool) -> list[str]:
    names = ["reward", "score", "failure"] if row.member is None else ["rewards", "scores", "failures"]
    if with_ids:
        names += ["sent_group_id", "sent_slot"] if row.member is None else ["sent_group_id"]
    return names


class Report:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._slots: dict[int, tuple[Judged, int]] = {}  # by line
        self._scores: list[Score] = []
        self._groups = self._reused = 0
        self._started = time.monotonic()

    def add(self, cohort: FileCohort, judged: Judged) -> None:
        self._groups += 1
        self._reused += judged.reused
        self._slots |= {row.line: (judged, slot) for slot, row in cohort.rows}
        self._scores += (judged.scores[slot] for slot, _ in cohort.rows)
        if failed := next((row for slot, row in cohort.rows if judged.scores[slot].failure), None):
            sent = f" (sent as {judged.group_id})" if judged.group_id else ""
            self._progress.explain_failure(f"No reward for {failed.place}, in {cohort.name}{sent}: {judged.reason}")
        self._progress.advance(len(cohort.rows))

    def fields(self, row: Row, *, with_ids: bool) -> dict[str, Any]:
        """What is set on this row's line."""
        judged, slot = self._slots[row.line]
        values: dict[str, Any] = {"sent_group_id": judged.group_id, "sent_slot": slot if judged.group_id else None}
        for name in ("reward", "score", "failure"):
            if row.member is None:
                values[name] = getattr(judged.scores[slot], name)
            else:
                values[f"{name}s"] = [getattr(score, name) for score in judged.scores]
        return {name: values[name] for name in field_names(row, with_ids=with_ids)}

    def sum_up(self) -> bool:
        """Whether every row has a reward."""
        rewards = [score.reward for score in self._scores if score.reward is not None]
        say(
            f"Scored {len(rewards)} of {len(self._scores)} rows in {time.monotonic() - self._started:.1f} s. "
            f"Groups: {self._groups}, of which {self._reused} had been judged before."
        )
        if rewards:
            say(f"Reward: mean {statistics.fmean(rewards):.3g}, min {min(rewards):.3g}, max {max(rewards):.3g}.")
        if failures := Counter(score.failure for score in self._scores if score.failure):
            say(f"Rows without a reward: {', '.join(f'{count} {kind}' for kind, count in failures.most_common())}.")
        return not failures
