"""Gym's routes, but for /verify. Each is also served under /ng-rollout/{id}/."""

import asyncio
from typing import Any, Literal

from fastapi import APIRouter, Request

from genrm_gateway.api.aggregate import aggregate
from genrm_gateway.api.errors import documented
from genrm_gateway.api.gym_schemas import AggregateReply, AggregateRequest, CompareReply, CompareRequest, Session
from genrm_gateway.api.openapi import takes
from genrm_gateway.api.requests import TheGateway, UntilDisconnect, read_object
from genrm_gateway.cohorts.compare import compare_now
from genrm_gateway.cohorts.views import verdicts
from genrm_gateway.errors import InvalidRow
from genrm_gateway.rollouts.answer import Answer, read_answer
from genrm_gateway.rollouts.prompt import Prompt, optional_text, read_conversation

router = APIRouter(tags=["Gym"], responses=documented("unauthorized"))

_BAD_BODY = ("invalid_row", "body_too_large")


@router.post(
    "/compare",
    response_model=CompareReply,
    responses=documented(*_BAD_BODY, "judge_failed"),
    openapi_extra=takes(CompareRequest),
)
async def compare(request: Request, gateway: TheGateway) -> Any:
    """Judge answers that are all at hand. Nothing is stored."""
    prompt, answers = _read_comparison(await read_object(request, gateway), gateway.settings.max_group_size)
    with UntilDisconnect(request.receive):
        timeout_s = gateway.settings.cohort_evaluation_timeout_s
        result, comparisons, metrics = await compare_now(gateway.judge, gateway.rules, prompt, answers, timeout_s)
    return {"rewards": result.rewards, "comparison_results": verdicts(comparisons), "metrics": metrics}


@router.post(
    "/aggregate_metrics",
    response_model=AggregateReply,
    responses=documented(*_BAD_BODY),
    openapi_extra=takes(AggregateRequest),
)
async def aggregate_metrics(request: Request, gateway: TheGateway) -> Any:
    """Statistics of each numeric field, overall and by task. Masked rows are left out."""
    return await asyncio.to_thread(aggregate, _objects(await read_object(request, gateway), "verify_responses"))


async def echo_session(request: Request, gateway: TheGateway) -> Session:
    """The gateway keeps no sessions, so this only echoes the id."""
    given = (await read_object(request, gateway)).get("resources_session_id")
    return Session(resources_session_id=optional_text("resources_session_id", given))


for _name in ("seed_session", "close_session"):
    router.add_api_route(
        f"/{_name}",
        echo_session,
        methods=["POST"],
        name=_name,
        response_model_exclude_none=True,
        responses=documented(*_BAD_BODY),
        openapi_extra=takes(Session),
    )


@router.get("/reverify_mode")
async def reverify_mode() -> Literal["unsupported"]:
    """A row's reward depends on its siblings, so Gym cannot verify it again alone."""
    return "unsupported"


def _read_comparison(body: dict[str, Any], max_size: int) -> tuple[Prompt, list[Answer]]:
    conversation, _ = read_conversation("conversation_history", body.get("conversation_history"))
    responses = _objects(body, "response_objs")
    if len(responses) > max_size:
        raise InvalidRow(f"response_objs holds {len(responses)} answers. Send up to max_group_size ({max_size}).")
    return Prompt(conversation, optional_text("principle", body.get("principle"))), list(map(read_answer, responses))


def _objects(body: dict[str, Any], name: str) -> list[dict[str, Any]]:
    value = body.get(name)
    if not isinstance(value, list) or not all(isinstance(member, dict) for member in value):
        raise InvalidRow(f"{name} must be a list of JSON objects.")
    return value
