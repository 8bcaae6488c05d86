"""The gateway's own routes for rows, cohorts and groups."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal
from urllib.parse import unquote

import msgspec
from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import AfterValidator

from genrm_gateway.api.errors import documented
from genrm_gateway.api.openapi import takes
from genrm_gateway.api.requests import MIB, TheGateway, UntilDisconnect, read_body
from genrm_gateway.api.schemas import Batch, BatchResults, CohortDetail, CohortPage, GroupDetail
from genrm_gateway.cohorts.intake import Admission
from genrm_gateway.cohorts.views import detail, summary
from genrm_gateway.errors import InvalidRow
from genrm_gateway.rollouts.codec import split, split_list
from genrm_gateway.rollouts.identity import MAX_COUNT
from genrm_gateway.store.records import State

router = APIRouter(prefix="/v1", tags=["Cohorts"], responses=documented("unauthorized", "store_unavailable"))

GroupId = Annotated[str, Path(description="Any text, percent-encoded.", examples=["g"]), AfterValidator(unquote)]
Attempt = Annotated[int, Path(ge=0, le=MAX_COUNT, examples=[0])]

_COHORT = "/cohorts/{group_id:path}/{attempt}"
_UNKNOWN = ("not_found", "invalid_request")
_ROWS_AT_ONCE = 256


@router.post(
    "/rollouts",
    response_model=BatchResults,
    responses=documented("invalid_row", "body_too_large"),
    openapi_extra=takes(Batch),
)
async def submit_rollouts(request: Request, gateway: TheGateway) -> Response:
    """Submit rows without waiting for their cohorts. One bad row spoils no other."""
    rows = split_list(split(await read_body(request, gateway)).get("rows", b"null"))
    if rows is None:
        raise InvalidRow('rows must be a list. Send {"rows": [ROW, ...]}.')
    results: list[dict[str, Any]] = []
    with UntilDisconnect(request.receive):
        for some in _portions(rows):
            results += map(_row_result, await gateway.intake.admit(some))
    return Response(msgspec.json.encode({"results": results}), media_type="application/json")


@router.get("/cohorts", response_model=CohortPage, responses=documented("invalid_request"))
async def list_cohorts(
    gateway: TheGateway,
    state: State | Literal[""] = "",
    order: Literal["newest", "oldest"] = "newest",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[str, Query(pattern=r"^[0-9]{0,18}$", description="The last page's `next_cursor`.")] = "",
) -> Any:
    """One page of cohorts, without their comparisons."""
    cohorts, next_cursor = await gateway.store.page(state, order, cursor, limit)
    return {"cohorts": list(map(summary, cohorts)), "next_cursor": next_cursor}


@router.get(_COHORT, response_model=CohortDetail, responses=documented(*_UNKNOWN, "cancelled", "store_unavailable"))
async def get_cohort(
    request: Request,
    gateway: TheGateway,
    group_id: GroupId,
    attempt: Attempt,
    wait: Annotated[float, Query(ge=0, le=300, description="Seconds to wait for the cohort to finish.")] = 0,
) -> Any:
    """One cohort. If its group is deleted during the wait, the answer is `cancelled`."""
    with UntilDisconnect(request.receive):
        return detail(await gateway.desk.cohort(group_id, attempt, wait))


@router.post(f"{_COHORT}/retry", response_model=CohortDetail, responses=documented(*_UNKNOWN, "wrong_state"))
async def retry_cohort(gateway: TheGateway, group_id: GroupId, attempt: Attempt) -> Any:
    """Judge a `judge_failed` newest attempt again from its stored answers. Good verdicts are kept."""
    return detail(await gateway.desk.retry(group_id, attempt))


@router.post(f"{_COHORT}/cancel", response_model=CohortDetail, responses=documented(*_UNKNOWN, "wrong_state"))
async def cancel_cohort(gateway: TheGateway, group_id: GroupId, attempt: Attempt) -> Any:
    """Fail an unfinished cohort as `cancelled`, and cut off its judge calls."""
    return detail(await gateway.desk.cancel(group_id, attempt))


@router.get("/groups/{group_id:path}", response_model=GroupDetail, responses=documented(*_UNKNOWN))
async def get_group(gateway: TheGateway, group_id: GroupId) -> Any:
    """Every attempt of a group."""
    attempts = await gateway.desk.group(group_id)
    latest = attempts[-1].cohort.group_attempt
    return {"group_id": group_id, "latest_attempt": latest, "attempts": list(map(detail, attempts))}


@router.delete("/groups/{group_id:path}", status_code=204, responses=documented(*_UNKNOWN))
async def delete_group(gateway: TheGateway, group_id: GroupId) -> None:
    """Cancel and forget a group, so that its id can be used afresh. An unknown group is no error."""
    await gateway.store.delete(group_id)


@router.post("/reset", status_code=204)
async def reset(gateway: TheGateway) -> None:
    """Cancel and forget every group of the namespace. Call it before each start of a trainer."""
    await gateway.store.reset()


def _portions(rows: list[msgspec.Raw]) -> Iterator[list[bytes]]:
    """Few enough rows at a time that reading them does not hold up other requests."""
    portion: list[bytes] = []
    size = 0
    for row in rows:
        portion.append(bytes(row))
        size += len(row)
        if len(portion) == _ROWS_AT_ONCE or size >= 4 * MIB:
            yield portion
            portion, size = [], 0
    if portion:
        yield portion


def _row_result(admission: Admission) -> dict[str, Any]:
    rollout, error = admission.rollout, admission.error
    return {
        "status": admission.status,
        "code": error and error.code,
        "detail": error and error.detail,
        "group_id": rollout and rollout.group_id,
        "group_attempt": admission.group_attempt,
        "rollout_index": rollout and rollout.rollout_index,
    }
