"""Waiting for a judge to name its model, when a cohort needs the name and the judge has been down so far."""

import time
from collections.abc import Sequence

from genrm_gateway.errors import JudgeFailed
from genrm_gateway.judge.models import Models
from genrm_gateway.judge.outage import Backoff, OwnFault, outlasted
from genrm_gateway.judge.outcomes import Failure
from genrm_gateway.judge.replica import Replica
from genrm_gateway.judge_settings import JudgeSettings


async def search_for_model(models: Models, replicas: Sequence[Replica], settings: JudgeSettings) -> str:
    """Raises JudgeFailed if every replica refuses, or none answers within `judge_outage_timeout_s`."""
    backoff = Backoff(settings.genrm_parse_retry_sleep_s, settings.judge_outage_timeout_s)
    own_fault = OwnFault(settings)
    while True:
        await models.glance(replicas)
        if model := models.default_of(replicas):
            return model
        failures = {replica: failure for replica in replicas if (failure := models.listings[replica].failure)}
        if len(failures) < len(replicas):
            continue  # a first request is still open, and the next glance waits for it
        if ours := [failure for failure in failures.values() if failure.kind == "own_fault"]:
            await own_fault.wait_after(ours[0])
        else:
            await _wait_out(failures, backoff, settings)


async def _wait_out(failures: dict[Replica, Failure], backoff: Backoff, settings: JudgeSettings) -> None:
    outages = {replica: failure for replica, failure in failures.items() if failure.kind == "unavailable"}
    if not outages:
        refusal = next(iter(failures.values()))
        raise JudgeFailed(f"{refusal.reason} If it has no /models, set judge_model.", refusal.quote)
    for replica, failure in outages.items():
        replica.failed(failure.reason, failure.retry_after_s)
    if backoff.over:
        raise outlasted(next(iter(outages.values())), settings)
    await backoff.pause(time.monotonic() + min(failure.retry_after_s for failure in outages.values()))
