"""What callers are told when a row is refused or a cohort yields no rewards."""

import itertools
from collections.abc import Sequence
from urllib.parse import quote

from genrm_gateway.errors import GatewayError, PromptMismatch, SizeMismatch, SlotConflict, StaleAttempt, with_quote
from genrm_gateway.rollouts.rollout import Rollout
from genrm_gateway.store.records import Cohort

MAX_REASON_LENGTH = 2000


def refusal(outcome: str, row: Rollout, cohort: Cohort) -> GatewayError:
    group = f"group {row.group_id!r}"
    if outcome == "prompt_mismatch":
        return PromptMismatch(
            f"This row's prompt, instructions, principle, baseline_response, reference, rubric or judge profile "
            f"differs from that of {group}. "
            "Give each prompt its own _ng_group_id."
        )
    if outcome == "stale_attempt":
        return StaleAttempt(
            f"_ng_group_attempt is {row.group_attempt}, but {group} has moved on to attempt {cohort.group_attempt}. "
            "Drop this row. If a trainer has started again from a checkpoint, run `genrm-gateway reset` first."
        )
    if outcome == "size_mismatch":
        return SizeMismatch(
            f"This row's group size is {row.group_size}, but its cohort in {group} has {cohort.size} slots. "
            "Send the same _ng_group_size in all its rows."
        )
    if outcome == "slot_conflict":
        advice = (
            "Give each task its own _ng_task_index or _ng_group_id, and run `genrm-gateway reset` before a rerun."
            if row.id_is_derived
            else "To replace the group, send all its rows again with a higher _ng_group_attempt."
        )
        return SlotConflict(f"Slot {row.rollout_index} of {group} holds another response. {advice}")
    return failure(cohort)


def failure(cohort: Cohort, *, quoting: bool = True) -> GatewayError:
    """Why a failed or superseded cohort has no rewards. The code is the kind of failure.

    `quoting` adds the judge's own words. They may repeat the prompt, so logs leave them out.
    """
    name = f"Attempt {cohort.group_attempt} of group {cohort.group_id!r}"
    if cohort.state == "superseded":
        return superseded(cohort.group_id, cohort.group_attempt)
    reason = with_quote(cohort.reason, cohort.quote) if quoting else cohort.reason
    if cohort.failure_kind == "collection_timeout":
        reason = (
            f"{name} timed out with {len(cohort.slots)} of {cohort.size} rows. Missing slots: {_runs(cohort.missing)}. "
            "The usual causes are in docs/troubleshooting.md#a-cohort-times-out-collecting."
        )
    if cohort.failure_kind != "judge_failed":
        reason += (
            f" To run this task again, delete its group: DELETE /v1/groups/{quote(cohort.group_id, safe='')}"
            if cohort.id_is_derived
            else " To try again, send all its rows with a higher _ng_group_attempt."
        )
    return GatewayError(reason[:MAX_REASON_LENGTH], cohort.failure_kind)


def superseded(group_id: str, attempt: int) -> GatewayError:
    return GatewayError(f"Attempt {attempt} of group {group_id!r} was replaced by a newer one. Drop it.", "superseded")


def forgotten(group_id: str) -> GatewayError:
    return GatewayError(f"Group {group_id!r} was deleted or reset. Send its rows again if you need it.", "cancelled")


def _runs(slots: Sequence[int]) -> str:
    """Such as "1, 2, 8-255". Short runs are spelled out."""
    runs = [[slot for _, slot in run] for _, run in itertools.groupby(enumerate(slots), lambda item: item[1] - item[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 16 else ", ".join(map(str, run)) for run in runs)
