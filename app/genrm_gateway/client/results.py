"""What the clients return."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

import msgspec

from genrm_gateway.client.groups import Group


@dataclass(frozen=True, slots=True)
class Score:
    """One row's result: two numbers, or the kind of failure."""

    reward: float | None  # to train on
    score: float | None  # the plain mean of the judge's 1-5 scores, with no tie-break or shaping
    failure: str | None = None  # judge_failed, collection_timeout, cancelled or superseded


@dataclass(frozen=True, slots=True)
class ScoredGroup:
    """The attempt that `run_group` brought to an end. `rows` and `scores` are in slot order."""

    group: Group
    rows: list[dict[str, Any]] = field(repr=False)
    scores: list[Score]


@dataclass(frozen=True, slots=True)
class CohortFailure:
    kind: str
    reason: str


@dataclass(frozen=True, slots=True)
class JudgedPair:
    response_i: int
    response_j: int
    judge_idx: int
    score_1: float
    score_2: float
    ranking: float


@dataclass(frozen=True, slots=True)
class TroubledPair:
    response_i: int
    response_j: int
    judge_idx: int
    trouble: str
    reason: str


class Judgment(msgspec.Struct, frozen=True):
    """One finished judge call."""

    slots: list[int]  # in the order shown; the baseline is -1
    pass_index: int = msgspec.field(name="pass")
    scores: list[float] | None = None
    ranking: float | None = None
    trouble: str | None = None
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class CohortStatus:
    """A cohort, as `GET /v1/cohorts/{group_id}/{attempt}` describes it."""

    group_id: str
    group_attempt: int
    state: Literal["collecting", "evaluating", "completed", "failed", "superseded"]
    group_size: int
    received: list[int]
    missing: list[int]
    rewards: list[float | None] | None
    scores: list[float | None] | None
    failure: CohortFailure | None
    created_at: datetime
    judging_since: datetime | None
    deadline_at: datetime | None
    finished_at: datetime | None
    comparisons: list[JudgedPair]
    troubles: list[TroubledPair]
    fingerprints: list[str | None] = field(repr=False)
    # A gateway of the first release sends none of these.
    judgments: list[Judgment] = field(default_factory=list)
    judge_profile: str | None = None
    late: list[int] = field(default_factory=list)
    base_scores: list[float | None] | None = None
    mask_reasons: dict[int, str] = field(default_factory=dict)
    can_retry: bool | None = None

    @property
    def finished(self) -> bool:
        return self.state not in ("collecting", "evaluating")
