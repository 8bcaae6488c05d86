"""The gateway that scores the file: how it scores, and what it takes."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from genrm_gateway.cli.remote import ask
from genrm_gateway.cli.score.grouping import FileCohort
from genrm_gateway.cli.score.rows import BadLines, Problem
from genrm_gateway.errors import CannotStart, GatewayError
from genrm_gateway.rollouts.codec import fingerprint

_MODEL_PATIENCE_S = 5
_ENVELOPE_BYTES = 512  # a row's identity, and the JSON around it


@dataclass(frozen=True, slots=True)
class ChosenGateway:
    """Its address, and its /v1/stats as they were when the run began."""

    url: str
    stats: dict[str, Any]
    needs_baseline: bool = False  # known only of our own; another refuses the rows

    def group_id(self, content: str) -> str:
        return f"score-{fingerprint([_scoring_of(self.stats), content])}"

    def scores_otherwise(self, stats: dict[str, Any]) -> bool:
        return _knows_its_model(stats) and _scoring_of(stats) != _scoring_of(self.stats)

    def check_limits(self, cohorts: Sequence[FileCohort]) -> None:
        if problems := [problem for cohort in cohorts if not cohort.superseded for problem in self._excess(cohort)]:
            raise BadLines(problems)

    def _excess(self, cohort: FileCohort) -> Iterator[Problem]:
        if cohort.size > self.stats["max_group_size"]:
            advice = "Cut it with --group-size, or raise the gateway's max_group_size."
            yield cohort.line, f"With {cohort.size} rows, {cohort.name} is too large. {advice}"
        if self.needs_baseline and not cohort.rows[0][1].has_baseline:
            yield cohort.line, "comparison_mode is fixed_baseline, and the row has no baseline_response. Add one."
        for _, row in cohort.rows:
            if row.sent_bytes + _ENVELOPE_BYTES > self.stats["max_body_bytes"]:
                yield row.line, "Its texts are too large. Shorten them, or raise the gateway's max_body_mb."


@contextlib.contextmanager
def running_gateway(url: str) -> Iterator[ChosenGateway]:
    if url.rstrip("/").endswith("/v1"):
        raise CannotStart("--url takes a gateway's root, with no /v1 at its end. For a judge, pass --judge-url.")
    yield ChosenGateway(url, read_stats(url))


def read_stats(url: str) -> dict[str, Any]:
    """Until the judge's model is known, the fingerprint is one that every model would share."""
    gives_up_at = time.monotonic() + _MODEL_PATIENCE_S
    while True:
        stats = ask("GET", url, "/v1/stats")
        if not isinstance(stats, dict) or "scoring_fingerprint" not in stats:
            raise GatewayError("What answers there is not a gateway. Check --url.", "unreachable")
        if _knows_its_model(stats):
            return stats
        if time.monotonic() > gives_up_at:
            raise CannotStart(
                "Nothing was scored, as the gateway cannot learn its judge's model, and could not tell these rewards "
                "from another model's. Start the judge, or set the gateway's judge_model."
            )
        time.sleep(0.25)


def _knows_its_model(stats: dict[str, Any]) -> bool:
    return stats["judge_model"] is not None or stats["judge_api"] == "gym"


def _scoring_of(stats: dict[str, Any]) -> list[str]:
    """Gym's model server names no model, so its address is all that tells one such judge from another."""
    return [stats["scoring_fingerprint"], *(() if stats["judge_model"] else sorted(j["url"] for j in stats["judges"]))]
