"""The bodies of the gateway's own routes.

Rows are described here and read by `rollouts/`: a large row costs ten times as much through pydantic.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from genrm_gateway.store.records import State


def example(value: dict[str, Any]) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [value]})


class Error(BaseModel):
    model_config = example({"detail": "Slot 2 of group 'g' holds another response. …", "code": "slot_conflict"})

    detail: str = Field(description="What is wrong, and what to do.")
    code: str = Field(description="A stable name.")


class Message(BaseModel):
    role: str
    content: str | list[dict[str, Any]] | None = None


class PlainRow(BaseModel):
    """The identity fields may also be spelled as in Gym's rows, with `_ng_` before them."""

    group_id: str | int | None = Field(default=None, description="One occurrence of a prompt; stable across retries.")
    group_attempt: int | None = Field(default=0, ge=0, description="A newer attempt replaces older ones.")
    rollout_index: int = Field(ge=0, description="The slot, from 0 to the group's size less one.")
    group_size: int | None = Field(default=None, ge=1, description="Unset: `num_rollouts_per_prompt`.")
    prompt: str | list[Message]
    response: str
    reasoning: str | None = Field(default=None, description="Only its length is used. The judge never sees it.")
    principle: str | None = None
    baseline_response: str | None = Field(default=None, description="For `comparison_mode: fixed_baseline`.")


class CreateParams(BaseModel):
    input: str | list[dict[str, Any]]
    metadata: dict[str, Any] | None = Field(default=None, description="May hold `baseline_response`.")


class PolicyResponse(BaseModel):
    """An object of the Responses API. Token ids and any other fields may be present."""

    output: list[dict[str, Any]]


RESPONSE_EXAMPLE = {
    "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "7"}]}]
}
ROW_EXAMPLE = {
    "responses_create_params": {"input": [{"role": "user", "content": "Name a prime."}]},
    "response": RESPONSE_EXAMPLE,
    "_ng_group_id": "step3-prompt17",
    "_ng_group_attempt": 0,
    "_ng_rollout_index": 0,
}


class GymRow(BaseModel):
    """A row as Gym's agents send it. The identity fields also work without `_ng_`."""

    model_config = example(ROW_EXAMPLE | {"_ng_group_size": 1})

    responses_create_params: CreateParams
    response: PolicyResponse
    principle: str | None = None
    group_id: str | int | None = Field(
        default=None, alias="_ng_group_id", description="Unset: derived from the task and the prompt."
    )
    group_attempt: int | None = Field(default=0, ge=0, alias="_ng_group_attempt")
    rollout_index: int = Field(ge=0, alias="_ng_rollout_index")
    group_size: int | None = Field(default=None, ge=1, alias="_ng_group_size")
    task_index: int | None = Field(default=None, ge=0, alias="_ng_task_index")


class Batch(BaseModel):
    model_config = example(
        {
            "rows": [
                {"group_id": "g", "rollout_index": index, "group_size": 2, "prompt": "Name a prime.", "response": text}
                for index, text in enumerate(["7", "9"])
            ]
        }
    )

    rows: list[PlainRow | GymRow]


class RowResult(BaseModel):
    status: Literal["accepted", "duplicate", "rejected"]
    code: str | None = Field(description="Why the row was rejected.")
    detail: str | None
    group_id: str | None = Field(description="Null, like the next two, if the row could not be read.")
    group_attempt: int | None
    rollout_index: int | None


class BatchResults(BaseModel):
    model_config = example(
        {
            "results": [
                {
                    "status": "accepted",
                    "code": None,
                    "detail": None,
                    "group_id": "g",
                    "group_attempt": 0,
                    "rollout_index": 0,
                }
            ]
        }
    )

    results: list[RowResult] = Field(description="One for each row, in order.")


class Failure(BaseModel):
    kind: Literal["collection_timeout", "judge_failed", "cancelled"]
    reason: str


class PairPositions(BaseModel):
    response_i: int = Field(description="The slot that the judge saw first. The baseline is -1.")
    response_j: int
    judge_idx: int = Field(description="The pass.")


class JudgedPair(PairPositions):
    score_1: float
    score_2: float
    ranking: float


class TroubledPair(PairPositions):
    trouble: Literal["unusable", "overflow"]
    reason: str


_TIME = Field(json_schema_extra={"format": "date-time"})
_SUMMARY_EXAMPLE = {
    "group_id": "g",
    "group_attempt": 0,
    "state": "completed",
    "group_size": 2,
    "received": [0, 1],
    "missing": [],
    "rewards": [4.0, 2.5],
    "scores": [4.0, 2.5],
    "failure": None,
    "created_at": "2026-01-01T00:00:00.000000Z",
    "judging_since": "2026-01-01T00:00:09.000000Z",
    "deadline_at": None,
    "finished_at": "2026-01-01T00:00:31.000000Z",
}
VERDICT_EXAMPLES = [
    {"response_i": 0, "response_j": 1, "judge_idx": 0, "score_1": 4, "score_2": 2, "ranking": 2},
    {"response_i": 1, "response_j": 0, "judge_idx": 0, "score_1": 3, "score_2": 4, "ranking": 4},
]
_COHORT_EXAMPLE = _SUMMARY_EXAMPLE | {
    "comparisons": VERDICT_EXAMPLES,
    "troubles": [],
    "fingerprints": ["9f2c…", "41d7…"],
}


class CohortSummary(BaseModel):
    group_id: str
    group_attempt: int
    state: State
    group_size: int
    received: list[int]
    missing: list[int]
    rewards: list[float | None] | None = Field(description="Null until completed. A masked slot holds null.")
    scores: list[float | None] | None = Field(description="Plain means of the judge's scores, with no shaping.")
    failure: Failure | None
    created_at: str = _TIME
    judging_since: str | None = Field(description="The first judge call once it was complete. Null while it is queued.")
    deadline_at: str | None = _TIME
    finished_at: str | None = _TIME


class CohortDetail(CohortSummary):
    model_config = example(_COHORT_EXAMPLE)

    comparisons: list[JudgedPair]
    troubles: list[TroubledPair] = Field(description="The pairs that got no verdict from the judge.")
    fingerprints: list[str | None] = Field(description="Of each slot's row, so that a client can tell its own.")


class CohortPage(BaseModel):
    model_config = example({"cohorts": [_SUMMARY_EXAMPLE], "next_cursor": None})

    cohorts: list[CohortSummary]
    next_cursor: str | None


class GroupDetail(BaseModel):
    model_config = example({"group_id": "g", "latest_attempt": 0, "attempts": [_COHORT_EXAMPLE]})

    group_id: str
    latest_attempt: int
    attempts: list[CohortDetail] = Field(description="Oldest first.")


class JudgeStats(BaseModel):
    """One replica, as all workers of this gateway have seen it since they started."""

    url: str = Field(examples=["http://judge-0:8000/v1"])
    healthy: bool
    trouble: str | None = Field(description="The last failure, if the worker that answers saw it.")
    in_flight: int
    limit: int
    calls: int
    errors: int
    mean_seconds: float | None


class Share(BaseModel):
    share: float | None = Field(description="`count` / `total`, or null with no total.", examples=[0.52])
    count: int = Field(examples=[520])
    total: int = Field(examples=[1000])


class JudgeHealth(BaseModel):
    """Over the cohorts that the whole namespace judged in about the last hour."""

    unusable_verdicts: Share = Field(description="Of the judge's replies.")
    ties: Share = Field(description="Equal scores, of the verdicts.")
    masked_slots: Share = Field(description="Of the slots of completed cohorts.")
    first_position_wins: Share = Field(description="Of the verdicts with a winner.")
    longer_answer_wins: Share = Field(description="Of the verdicts with a winner, where the lengths differ.")
    no_signal_cohorts: Share = Field(description="All scores equal, of the completed cohorts of two or more.")


class StoreStats(BaseModel):
    address: str = Field(examples=["redis://redis:6379/0"])
    full: bool = Field(description="It has just refused a row for lack of memory.")


class Stats(BaseModel):
    cohorts: dict[str, int] = Field(examples=[{"collecting": 12, "evaluating": 3, "completed": 497}])
    queued: int = Field(description="Cohorts that wait for a process with room to judge them.")
    waiters: int = Field(description="Requests that wait at this gateway.")
    judges: list[JudgeStats]
    judge_api: str
    judge_model: str | None = Field(description="Null until it is known. The `gym` API needs none.")
    judge_health: JudgeHealth
    store: StoreStats
    scoring_fingerprint: str = Field(description="Changes with the judge model and each setting that changes a reward.")
    namespace: str
    num_rollouts_per_prompt: int
    max_group_size: int
    max_body_bytes: int
    version: str
    now: str = Field(description="The store's clock, which the deadlines follow.")


class Alive(BaseModel):
    model_config = example({"status": "ok"})

    status: Literal["ok"] = "ok"
