"""The demo's stand-in for a trainer: plain rows, sent over the same routes as the curl lines use."""

from collections.abc import Sequence
from typing import Any

import httpx

from genrm_gateway.errors import GatewayError

Row = dict[str, Any]
Answer = str | list[dict[str, Any]]  # a text, or chat messages


def plain_rows(
    group_id: str, prompt: str, answers: Sequence[Answer], attempt: int = 0, profile: str | None = None
) -> list[Row]:
    shared = {"group_id": group_id, "group_size": len(answers), "prompt": prompt}
    if attempt:
        shared["group_attempt"] = attempt
    if profile:
        shared["judge_profile"] = profile
    return [shared | {"rollout_index": index, "response": answer} for index, answer in enumerate(answers)]


class Trainer:
    def __init__(self, client: httpx.Client) -> None:
        self._client = client

    def send(self, rows: Sequence[Row]) -> list[dict[str, Any]]:
        """What became of each row."""
        return list(self._client.post("/v1/rollouts", json={"rows": rows}).raise_for_status().json()["results"])

    def cohort(self, group_id: str, attempt: int = 0, wait_s: float = 0) -> dict[str, Any]:
        return self._get(f"/v1/cohorts/{group_id}/{attempt}?wait={wait_s}")

    def completed(self, group_id: str, attempt: int = 0) -> dict[str, Any]:
        cohort = self.cohort(group_id, attempt, wait_s=30)
        if cohort["state"] != "completed":
            cause = cohort["failure"]["reason"] if cohort["failure"] else f"It is still {cohort['state']}."
            raise GatewayError(f"The demo's group {group_id!r} got no rewards. {cause}")
        return cohort

    def texts(self, group_id: str) -> dict[str, Any]:
        return self._get(f"/v1/cohorts/{group_id}/0/texts")

    def judge_calls(self) -> int:
        return sum(judge["calls"] for judge in self._get("/v1/stats")["judges"])

    def _get(self, path: str) -> dict[str, Any]:
        return dict(self._client.get(path).raise_for_status().json())
