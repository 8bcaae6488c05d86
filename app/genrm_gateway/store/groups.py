"""The steps that callers ask for: submit, read, cancel, retry, delete and reset."""

import secrets
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import msgspec

from genrm_gateway.rollouts.rollout import Rollout
from genrm_gateway.settings import Settings
from genrm_gateway.store.link import Link
from genrm_gateway.store.records import Cohort, Dossier, Result, as_dict, microseconds, parse_cohort, parse_dossier

Outcome = Literal[
    "accepted", "duplicate", "failed", "prompt_mismatch", "stale_attempt", "size_mismatch", "slot_conflict"
]

_OPERATOR_PATIENCE_S = 2  # a person asks, and wants to know that the store is down


@dataclass(frozen=True, slots=True)
class Receipt:
    outcome: Outcome
    group_attempt: int
    at: int
    cohort: Cohort | None  # None while the row has to wait


@dataclass(frozen=True, slots=True)
class Reading:
    dossier: Dossier | None
    forgotten_at: int  # the last delete or reset that covered the group, else 0
    at: int


@dataclass(frozen=True, slots=True)
class Totals:
    cohorts: dict[str, int]
    queued: int
    health: Counter[str]
    at: int


class Groups:
    def __init__(self, link: Link, settings: Settings) -> None:
        self._link = link
        self._patience_s = settings.store_outage_timeout_s
        self._ttl = microseconds(settings.cohort_result_ttl_s)
        self._rules = settings.rules.model_dump_json().encode()
        timeouts = settings.cohort_collection_timeout_s, settings.cohort_evaluation_timeout_s
        self._durations = (*map(microseconds, timeouts), self._ttl)
        against_baseline = settings.comparison_mode == "fixed_baseline"
        self._rows_for_a_pair = (1 if against_baseline else 2) if settings.judge_start == "eager" else None
        alone: list[float | None] = [settings.default_score]
        self._result_of_one = b"" if against_baseline else msgspec.json.encode(Result(alone, alone, alone))

    async def submit(self, rollout: Rollout, model: str | None) -> Receipt:
        size = rollout.group_size
        outcome, attempt, at, cohort = await self._link.call(
            "submit",
            rollout.group_id,
            *(rollout.group_attempt, rollout.rollout_index, size, int(rollout.id_is_derived)),
            *(rollout.prompt_fingerprint, rollout.fingerprint),
            *(msgspec.json.encode(rollout.prompt), msgspec.json.encode(rollout.answer)),
            self._rules,
            model or "",
            min(size, self._rows_for_a_pair or size),
            *self._durations,
            self._result_of_one if size == 1 else b"",
            patience_s=self._patience_s,
        )
        return Receipt(outcome, int(attempt), int(at), parse_cohort(rollout.group_id, cohort) if cohort else None)

    async def read(self, group_id: str, attempt: int, *, with_comparisons: bool, wait_s: float = 0) -> Reading:
        """`wait_s` is how long the caller would wait for the cohort, and so also for a store that is away."""
        patience_s = min(self._patience_s, max(wait_s, _OPERATOR_PATIENCE_S))
        _, cohort, verdicts, forgotten_at, at = await self._link.call(
            "read_cohort", group_id, attempt, int(with_comparisons), patience_s=patience_s
        )
        return Reading(parse_dossier(group_id, cohort, [], verdicts) if cohort else None, int(forgotten_at), int(at))

    async def read_group(self, group_id: str) -> list[Dossier]:
        _, attempts = await self._link.call("read_group", group_id, patience_s=_OPERATOR_PATIENCE_S)
        dossiers = [parse_dossier(group_id, cohort, [], verdicts) for cohort, verdicts in attempts]
        return sorted(dossiers, key=lambda dossier: dossier.cohort.group_attempt)

    async def page(self, state: str, order: str, cursor: str, limit: int) -> tuple[list[Cohort], str | None]:
        _, cohorts, next_cursor = await self._link.call(
            "list_cohorts", state, order, cursor, limit, patience_s=_OPERATOR_PATIENCE_S
        )
        return [parse_cohort(group_id, fields) for group_id, fields in cohorts], next_cursor or None

    async def totals(self) -> Totals:
        _, counts, queued, periods, at = await self._link.call("read_totals", patience_s=0)
        health: Counter[str] = Counter()
        for period in periods:
            health.update({name: int(count) for name, count in as_dict(period).items()})
        return Totals(as_dict(counts), queued, health, int(at))

    async def change(
        self, step: Literal["cancel", "retry"], group_id: str, attempt: int
    ) -> tuple[bool, Dossier | None]:
        """Whether the step was taken, and the cohort as it now is."""
        outcome, cohort, verdicts = await self._link.call(
            step, group_id, attempt, secrets.token_hex(8), patience_s=_OPERATOR_PATIENCE_S
        )
        return outcome == "done", parse_dossier(group_id, cohort, [], verdicts) if cohort else None

    async def delete(self, group_id: str) -> None:
        await self._link.call("delete", group_id, secrets.token_hex(8), self._ttl, patience_s=_OPERATOR_PATIENCE_S)

    async def reset(self) -> None:
        request, outcome, before = secrets.token_hex(8), "more", ""
        while outcome == "more":
            outcome, before = await self._link.call("reset", request, self._ttl, before, patience_s=self._patience_s)
