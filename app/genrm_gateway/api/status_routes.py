"""Is it alive, is it ready, and how is it doing."""

import asyncio
import contextlib
from collections import Counter
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from genrm_gateway.api.errors import documented
from genrm_gateway.api.prometheus import collect_workers, exposition, sums_by_judge
from genrm_gateway.api.requests import MIB, TheGateway
from genrm_gateway.api.schemas import Alive, JudgeStats, Share, Stats
from genrm_gateway.cohorts.gateway import Gateway
from genrm_gateway.cohorts.health import SIGNS
from genrm_gateway.cohorts.views import timestamp
from genrm_gateway.errors import StoreUnavailable
from genrm_gateway.judge.replica import Replica
from genrm_gateway.store.groups import Totals

VERSION = version("genrm-gateway")

router = APIRouter(tags=["Status"])

_STORE_TIMEOUT_S = 2


@router.get("/", name="root")
@router.get("/health")
async def health() -> Alive:
    """The process is alive. It needs no API key."""
    return Alive()


@router.get("/ready", responses=documented("store_unavailable"))
async def ready(gateway: TheGateway) -> Alive:
    """Redis answers. It needs no API key."""
    try:
        await _totals(gateway)
    except StoreUnavailable:  # this route is open to all, so it does not say where the store is
        raise StoreUnavailable("The store does not answer. The gateway's log says why.") from None
    return Alive()


@router.get("/metrics", response_class=PlainTextResponse, responses={401: {"description": "`unauthorized`"}})
async def prometheus_metrics(gateway: TheGateway) -> Response:
    """Prometheus metrics, added up over the workers."""
    totals = None
    with contextlib.suppress(StoreUnavailable):
        totals = await _totals(gateway)
    return Response(exposition(totals), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/v1/stats", response_model=Stats, responses=documented("unauthorized", "store_unavailable"))
async def stats(gateway: TheGateway) -> Any:
    """Counts of cohorts, the judges and their health, and the limits that a client needs."""
    settings, totals = gateway.settings, await _totals(gateway)
    fingerprint = await gateway.scoring_fingerprint()
    sums = sums_by_judge(collect_workers())
    return {
        "cohorts": totals.cohorts,
        "queued": totals.queued,
        "waiters": sums["genrm_waiters", None],
        "judges": [_judge(replica, sums, settings.judge_max_concurrency) for replica in gateway.judge.pool.replicas],
        "judge_api": settings.judge_api,
        "judge_model": gateway.judge.model,
        "judge_health": {sign: _share(totals.health[sign], totals.health[base]) for sign, base in SIGNS.items()},
        "store": {"address": gateway.link.connection.address, "full": gateway.link.is_full},
        "scoring_fingerprint": fingerprint,
        "namespace": settings.namespace,
        "num_rollouts_per_prompt": settings.num_rollouts_per_prompt,
        "max_group_size": settings.max_group_size,
        "max_body_bytes": int(settings.max_body_mb * MIB),
        "version": VERSION,
        "now": timestamp(totals.at),
    }


async def _totals(gateway: Gateway) -> Totals:
    try:
        async with asyncio.timeout(_STORE_TIMEOUT_S):
            return await gateway.store.totals()
    except TimeoutError:
        address = gateway.link.connection.address
        raise StoreUnavailable(f"The store at {address} gave no answer in {_STORE_TIMEOUT_S} s. Check it.") from None


def _share(count: int, total: int) -> Share:
    return Share(share=count / total if total else None, count=count, total=total)


def _judge(replica: Replica, sums: Counter[tuple[str, str | None]], limit: int) -> JudgeStats:
    def total(name: str) -> int:
        return sums[f"genrm_judge_{name}", replica.url]

    healthy, answered = bool(total("up")), total("call_seconds_count")
    return JudgeStats(
        url=replica.url,
        healthy=healthy,
        trouble=None if healthy else replica.trouble,
        in_flight=total("calls_in_flight"),
        limit=limit,
        calls=total("calls_total"),
        errors=total("errors_total"),
        mean_seconds=total("call_seconds_sum") / answered if answered else None,
    )
