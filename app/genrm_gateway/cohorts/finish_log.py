"""The log line and the metrics of a finished cohort. They come from the process whose step finished it."""

import logging

from genrm_gateway import metrics
from genrm_gateway.cohorts.failures import failure
from genrm_gateway.store.records import Cohort

log = logging.getLogger(__name__)


def start_counting(profile: str | None) -> None:
    """A series that first appears with the value 1 shows no increase, so an alert would miss the first failure."""
    failures = [("failed", kind) for kind in ("collection_timeout", "judge_failed", "cancelled")]
    for state, kind in (("completed", "none"), ("superseded", "none"), *failures):
        metrics.COHORTS_FINISHED.labels(state, kind, profile or "")


def note_finished(cohort: Cohort) -> None:
    metrics.COHORTS_FINISHED.labels(cohort.state, cohort.failure_kind or "none", cohort.profile or "").inc()
    for histogram, start, end in (
        (metrics.COLLECTION_TIME, cohort.created, cohort.collected),
        (metrics.QUEUE_TIME, cohort.collected, cohort.started),
        (metrics.JUDGING_TIME, cohort.started, cohort.finished),
    ):
        if start and end:
            histogram.observe(max(end - start, 0) / 1e6)
    _log(cohort)


def _log(cohort: Cohort) -> None:
    fields = {
        "event": "cohort_finished",
        "group_id": cohort.group_id,
        "group_attempt": cohort.group_attempt,
        "state": cohort.state,
        "rows": len(cohort.slots),
        "seconds": round(((cohort.finished or 0) - cohort.created) / 1e6, 3),
    }
    if cohort.profile:
        fields["judge_profile"] = cohort.profile
    if cohort.result:
        log.info("Cohort completed.", extra=fields | {"masked": len(cohort.result.mask_reasons)})
    elif cohort.state == "superseded":
        log.info("Cohort superseded.", extra=fields)
    else:
        level = logging.INFO if cohort.failure_kind == "cancelled" else logging.WARNING
        reason = failure(cohort, quoting=False).detail
        log.log(level, "Cohort failed: %s", reason, extra=fields | {"kind": cohort.failure_kind})
