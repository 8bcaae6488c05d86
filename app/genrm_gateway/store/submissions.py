"""Putting a row into its cohort."""

from dataclasses import dataclass
from typing import Literal

import msgspec

from genrm_gateway.rollouts.rollout import Rollout
from genrm_gateway.scoring.plan import plan
from genrm_gateway.scoring.rewards import rewards
from genrm_gateway.scoring.rules import ScoringRules
from genrm_gateway.settings import Profile, Settings
from genrm_gateway.store import format_1
from genrm_gateway.store.connection import Argument
from genrm_gateway.store.records import Cohort, microseconds, parse_cohort, result_of
from genrm_gateway.store.row_batch import RowBatch
from genrm_gateway.store.scripts import Arguments
from genrm_gateway.store.store import Store

Outcome = Literal[
    "accepted",
    "duplicate",
    "failed",
    "prompt_mismatch",
    "stale_attempt",
    "size_mismatch",
    "slot_conflict",
    "other_reading",
    "cannot_open",
]

_OPENING = ("prompt", "rules", "model", "judge_from", "partial", "collection_timeout", "evaluation_timeout", "ttl")
_OPENS_NOTHING: dict[str, Argument] = dict.fromkeys(_OPENING, "") | {"may_open": 0}
_NO_SUCH_PROFILE = "\n"  # no profile can have this name


class Submission(msgspec.Struct, frozen=True):
    rollout: Rollout
    names: tuple[str | None, str | None]  # the row's own `judge_profile`, and its agent's name
    size_is_default: bool
    notes: str = ""  # the codes of the findings that it gives rise to, with spaces between them


class Receipt(msgspec.Struct, frozen=True):
    outcome: Outcome
    group_attempt: int
    at: int
    cohort: Cohort | None  # None while the row has to wait


@dataclass(frozen=True, slots=True)
class _Opening:
    """What a profile gives each cohort that it opens."""

    arguments: dict[str, Argument]
    rules: ScoringRules
    eager: bool


class Submissions:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._wait_s = settings.store_outage_timeout_s
        self._openings = {profile.name: _opening(profile, settings) for profile in settings.all_profiles}
        self._newest: RowBatch | None = None  # only this one may take more rows, which keeps them in order

    async def submit(self, row: Submission, profile: Profile, model: str | None) -> Receipt:
        """For a row that was read under its profile's rules. It opens a cohort, if there is none to join."""
        opening, rollout = self._openings[profile.name], row.rollout
        size, key = rollout.group_size, (_shared_by_siblings(row), rollout.prompt, profile.name, model)
        if (batch := self._newest) is None or not batch.takes(key):
            own: dict[str, Argument] = {
                "prompt": msgspec.json.encode(rollout.prompt),
                "model": model or "",
                "judge_from": min(size, _rows_for_a_call(opening.rules)) if opening.eager else size,
                "partial": "" if rollout.id_is_derived else opening.arguments["partial"],
            }
            batch = self._start_batch(row, self._wait_s, opening.arguments | own, key)
        needs_no_judge = size == 1 and not plan([0], opening.rules)
        return await _send(batch, row, _result_of_one(rollout, opening.rules) if needs_no_judge else b"")

    async def join(self, row: Submission, cohort: Cohort) -> Receipt:
        """For a row that was read under the rules of this cohort."""
        arguments = _OPENS_NOTHING | {
            "profile": cohort.profile or "",
            "reading": cohort.reading or format_1.READING_NAME,
        }
        return await _send(self._start_batch(row, self._wait_s, arguments), row)

    async def find_cohort(self, row: Submission, profile: Profile | None) -> Cohort | None:
        """The cohort that a row would join. It fills no slot, and does not wait for a store that is away."""
        name = _NO_SUCH_PROFILE if profile is None else profile.name or ""
        receipt = await _send(self._start_batch(row, 0, _OPENS_NOTHING | {"profile": name, "reading": ""}), row)
        return receipt.cohort if receipt.outcome == "other_reading" else None

    def _start_batch(self, row: Submission, wait_s: float, arguments: Arguments, key: object = None) -> RowBatch:
        self._newest = RowBatch(self._store, wait_s, {**_shared_by_siblings(row), **arguments}, key)
        return self._newest


def _shared_by_siblings(row: Submission) -> Arguments:
    rollout = row.rollout
    return {
        "id": rollout.group_id,
        "attempt": rollout.group_attempt,
        "size": rollout.group_size,
        "size_is_default": int(row.size_is_default),
        "derived": int(rollout.id_is_derived),
        "names": msgspec.json.encode(row.names),
        "prompt_fingerprint": rollout.prompt_fingerprint,
        "context": rollout.context_fingerprint,
    }


async def _send(batch: RowBatch, row: Submission, result: bytes = b"") -> Receipt:
    rollout, answer = row.rollout, msgspec.json.encode(row.rollout.answer)
    own: Arguments = {
        "index": rollout.rollout_index,
        "fingerprint": rollout.fingerprint,
        "answer": answer,
        "notes": row.notes,
        "result": result,
    }
    outcome, attempt, at, cohort = await batch.submit(own, len(answer))
    return Receipt(outcome, int(attempt), int(at), parse_cohort(rollout.group_id, cohort) if cohort else None)


def _opening(profile: Profile, settings: Settings) -> _Opening:
    rules = profile.rules
    arguments: dict[str, Argument] = {
        "may_open": 1,
        "profile": profile.name or "",
        "reading": msgspec.json.encode(rules.reading),
        "rules": rules.model_dump_json().encode(),
        "partial": "allowed" if rules.on_collection_timeout == "judge_received" else "",
        "collection_timeout": microseconds(settings.cohort_collection_timeout_s),
        "evaluation_timeout": microseconds(settings.cohort_evaluation_timeout_s),
        "ttl": microseconds(settings.cohort_result_ttl_s),
    }
    return _Opening(arguments, rules, profile.judge.judge_start == "eager")


def _rows_for_a_call(rules: ScoringRules) -> int:
    return 1 if rules.comparison_mode == "fixed_baseline" else rules.answers_per_call


def _result_of_one(rollout: Rollout, rules: ScoringRules) -> bytes:
    return msgspec.json.encode(result_of(rewards({0: rollout.answer}, {}, rules), 1))
