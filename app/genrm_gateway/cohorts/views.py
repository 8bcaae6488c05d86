"""A cohort as callers read it: in replies of the status routes, and in the audit log."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from genrm_gateway.cohorts.failures import failure
from genrm_gateway.scoring.comparison import Comparison
from genrm_gateway.scoring.pairings import Pair
from genrm_gateway.store.records import Cohort, Dossier

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def summary(cohort: Cohort) -> dict[str, Any]:
    error = failure(cohort) if cohort.state == "failed" else None
    return {
        "group_id": cohort.group_id,
        "group_attempt": cohort.group_attempt,
        "state": cohort.state,
        "group_size": cohort.size,
        "received": sorted(cohort.slots),
        "missing": cohort.missing,
        "rewards": cohort.result and cohort.result.rewards,
        "scores": cohort.result and cohort.result.scores,
        "failure": error and {"kind": error.code, "reason": error.detail},
        "created_at": timestamp(cohort.created),
        "judging_since": timestamp(cohort.started),
        "deadline_at": timestamp(cohort.deadline),
        "finished_at": timestamp(cohort.finished),
    }


def detail(dossier: Dossier) -> dict[str, Any]:
    in_order = dict(sorted(dossier.comparisons.items(), key=lambda item: (item[0].judge_idx, item[0])))
    troubles = [
        pair.in_gyms_words() | {"trouble": comparison.trouble, "reason": comparison.reason}
        for pair, comparison in in_order.items()
        if comparison.trouble
    ]
    cohort = dossier.cohort
    fingerprints = [cohort.slots.get(slot) for slot in range(cohort.size)]
    return summary(cohort) | {"comparisons": verdicts(in_order), "troubles": troubles, "fingerprints": fingerprints}


def verdicts(comparisons: Mapping[Pair, Comparison]) -> list[dict[str, Any]]:
    return [
        pair.in_gyms_words() | {"score_1": verdict.score_1, "score_2": verdict.score_2, "ranking": verdict.ranking}
        for pair, comparison in comparisons.items()
        if (verdict := comparison.verdict)
    ]


def timestamp(microseconds: int | None) -> str | None:
    if microseconds is None:
        return None
    return (_EPOCH + timedelta(microseconds=microseconds)).isoformat(timespec="microseconds").replace("+00:00", "Z")
