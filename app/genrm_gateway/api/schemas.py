"""The bodies of the gateway's own routes.

Rows are described here and read by `rollouts/`: a large row costs ten times as much through pydantic.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from genrm_gateway.scoring.calls import Trouble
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


class RubricItem(BaseModel):
    id: int | str
    text: str | None = None
    weight: float = 1


class JudgingFields(BaseModel):
    principle: str | None = None
    judge_profile: str | None = Field(
        default=None, description="Unset: the profile of `agent_ref.name`, if it has one."
    )
    reference_answer: Any = Field(
        default=None, description="Read with `use_reference`. Gym's `expected_answer` is too."
    )
    rubric: list[RubricItem] | None = Field(default=None, description="Read with `score_source: rubric_mean`.")
    expected_rubric_ids: list[int | str] | None = Field(default=None, description="In place of `rubric`.")


class PlainRow(JudgingFields):
    """The identity fields may also be spelled as in Gym's rows, with `_ng_` before them."""

    group_id: str | int | None = Field(default=None, description="One occurrence of a prompt; stable across retries.")
    group_attempt: int | None = Field(default=0, ge=0, description="A newer attempt replaces older ones.")
    rollout_index: int = Field(ge=0, description="The slot, from 0 to the group's size less one.")
    group_size: int | None = Field(default=None, ge=1, description="Unset: `num_rollouts_per_prompt`.")
    prompt: str | list[Message]
    response: str | list[Message] = Field(description="Text, or chat messages with their tool calls and results.")
    truncated: bool | None = Field(default=None, description="The token limit cut the response off.")
    reasoning: str | None = Field(default=None, description="Only its length is used. The judge never sees it.")
    baseline_response: str | None = Field(default=None, description="For `comparison_mode: fixed_baseline`.")


class CreateParams(BaseModel):
    input: str | list[dict[str, Any]]
    instructions: str | None = None
    tools: list[dict[str, Any]] | None = None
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


class GymRow(JudgingFields):
    """A row as Gym's agents send it. The identity fields also work without `_ng_`."""

    model_config = example(ROW_EXAMPLE | {"_ng_group_size": 1})

    responses_create_params: CreateParams
    response: PolicyResponse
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
    trouble: Trouble
    reason: str


class JudgmentView(BaseModel):
    """One finished call."""

    slots: list[int] = Field(description="In the order that the judge saw them. The baseline is -1.")
    pass_index: int = Field(alias="pass")
    scores: list[float] | None = Field(description="Null with trouble, unless `on_unusable_verdict` filled them in.")
    ranking: float | None = Field(description="Only a pair has one.")
    trouble: Trouble | None
    reason: str | None


_TIME = Field(json_schema_extra={"format": "date-time"})
_SUMMARY_EXAMPLE = {
    "group_id": "g",
    "group_attempt": 0,
    "judge_profile": None,
    "state": "completed",
    "group_size": 2,
    "received": [0, 1],
    "missing": [],
    "late": [],
    "rewards": [4.0, 2.5],
    "scores": [4.0, 2.5],
    "base_scores": [4.0, 2.5],
    "failure": None,
    "can_retry": False,
    "created_at": "2026-01-01T00:00:00.000000Z",
    "judging_since": "2026-01-01T00:00:09.000000Z",
    "deadline_at": None,
    "finished_at": "2026-01-01T00:00:31.000000Z",
}
VERDICT_EXAMPLES = [
    {"response_i": 0, "response_j": 1, "judge_idx": 0, "score_1": 4, "score_2": 2, "ranking": 2},
    {"response_i": 1, "response_j": 0, "judge_idx": 0, "score_1": 3, "score_2": 4, "ranking": 4},
]
JUDGMENT_EXAMPLES = [
    {"slots": [0, 1], "pass": 0, "scores": [4, 2], "ranking": 2, "trouble": None, "reason": None},
    {"slots": [1, 0], "pass": 0, "scores": [3, 4], "ranking": 4, "trouble": None, "reason": None},
]
_COHORT_EXAMPLE = _SUMMARY_EXAMPLE | {
    "judgments": JUDGMENT_EXAMPLES,
    "mask_reasons": {},
    "comparisons": VERDICT_EXAMPLES,
    "troubles": [],
    "fingerprints": ["9f2c…", "41d7…"],
}


class CohortSummary(BaseModel):
    group_id: str
    group_attempt: int
    judge_profile: str | None = Field(description="Null for the top level.")
    state: State
    group_size: int
    received: list[int]
    missing: list[int]
    late: list[int] = Field(description="Received after `judge_received` had gone on without them, and never judged.")
    rewards: list[float | None] | None = Field(description="Null until completed. A masked slot holds null.")
    scores: list[float | None] | None = Field(description="Plain means of the judge's scores, with no shaping.")
    base_scores: list[float | None] | None = Field(description="The rewards before length and style shaping.")
    failure: Failure | None
    can_retry: bool
    created_at: str = _TIME
    judging_since: str | None = Field(description="The first judge call once it was complete. Null while it is queued.")
    deadline_at: str | None = _TIME
    finished_at: str | None = _TIME


class CohortDetail(CohortSummary):
    model_config = example(_COHORT_EXAMPLE)

    judgments: list[JudgmentView]
    mask_reasons: dict[str, str] = Field(description="Why a slot has no reward, by slot.")
    comparisons: list[JudgedPair] = Field(description="The pairs that have a ranking, in Gym's words.")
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


class KeptReplyView(BaseModel):
    slots: list[int]
    pass_index: int = Field(alias="pass")
    text: str
    reasoning: str | None
    trouble: Trouble | None = Field(description="Why this reply gave no verdict.")


class CohortTexts(BaseModel):
    """What the judge was shown, and what it said. Replies to an earlier holder of the lease may be missing."""

    model_config = example(
        {
            "conversation": [{"role": "user", "content": "Name a prime."}],
            "principle": None,
            "baseline_response": None,
            "reference": None,
            "rubric": [],
            "answers": ["7", "9"],
            "replies": [{"slots": [0, 1], "pass": 0, "text": "9 is 3 times 3. …", "reasoning": None, "trouble": None}],
        }
    )

    conversation: list[Message]
    principle: str | None = Field(description="The one that the judge was given, if any.")
    baseline_response: str | None
    reference: str | None
    rubric: list[RubricItem]
    answers: list[str | None] = Field(description="By slot. Null for a row that never came, or came late.")
    replies: list[KeptReplyView]
