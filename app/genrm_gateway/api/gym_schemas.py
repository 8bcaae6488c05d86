"""The bodies of Gym's routes."""

from typing import Any

from pydantic import BaseModel, Field

from genrm_gateway.api.schemas import (
    JUDGMENT_EXAMPLES,
    RESPONSE_EXAMPLE,
    ROW_EXAMPLE,
    VERDICT_EXAMPLES,
    CreateParams,
    JudgedPair,
    JudgmentView,
    Message,
    PolicyResponse,
    example,
)


class VerifiedRow(BaseModel):
    """If the whole cohort is `judge_failed`, the row's other fields come back too, with Gym's `_ng_failure_*`."""

    model_config = example(
        ROW_EXAMPLE
        | {"reward": 4.5, "reward_score_raw": 4.5, "mask_sample": False, "failure_kind": None, "failure_reason": None}
        | {"genrm_parse_failure_rate_per_group": 0.0}
    )

    responses_create_params: CreateParams
    response: PolicyResponse
    reward: float = Field(description="For a masked slot, the mean of its siblings; 0 if the whole cohort failed.")
    reward_score_raw: float | None = Field(description="Before length and style shaping. Null if the cohort failed.")
    mask_sample: bool = Field(description="True: the judge gave this answer no score. Do not train on it.")
    failure_kind: str | None
    failure_reason: str | None
    genrm_parse_failure_rate_per_group: float | None = Field(description="The share of pairs that stayed unusable.")
    group_id: str = Field(alias="_ng_group_id")
    group_attempt: int = Field(alias="_ng_group_attempt")
    rollout_index: int = Field(alias="_ng_rollout_index")


class CompareRequest(BaseModel):
    model_config = example(
        {
            "conversation_history": [{"role": "user", "content": "Name a prime."}],
            "response_objs": [RESPONSE_EXAMPLE] * 2,
        }
    )

    conversation_history: list[Message]
    response_objs: list[PolicyResponse]
    principle: str | None = None
    judge_profile: str | None = None


class CompareReply(BaseModel):
    model_config = example(
        {
            "rewards": [4.0, 2.5],
            "comparison_results": VERDICT_EXAMPLES,
            "judgments": JUDGMENT_EXAMPLES,
            "metrics": {"mean_individual_score": 3.25},
        }
    )

    rewards: list[float]
    comparison_results: list[JudgedPair]
    judgments: list[JudgmentView]
    metrics: dict[str, float]


class AggregateRequest(BaseModel):
    model_config = example({"verify_responses": [{"_ng_task_index": 0, "_ng_rollout_index": 0, "reward": 4.5}]})

    verify_responses: list[dict[str, Any]]


class AggregateReply(BaseModel):
    model_config = example(
        {
            "agent_metrics": {"mean/reward": 4.5, "std/reward": 0.0},
            "group_level_metrics": [{"_ng_task_index": 0, "mean/reward": 4.5, "std/reward": 0.0}],
            "key_metrics": {"mean/reward": 4.5},
        }
    )

    agent_metrics: dict[str, float]
    group_level_metrics: list[dict[str, Any]]
    key_metrics: dict[str, float]


class Session(BaseModel):
    model_config = example({"resources_session_id": "resources-session-1"})

    resources_session_id: str | None = None
