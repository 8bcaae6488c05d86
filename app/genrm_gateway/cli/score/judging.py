"""Getting each cohort judged, or finding it judged already. Its id is derived from its content and the scoring."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

from genrm_gateway.cli.remote import endpoint_at
from genrm_gateway.cli.score.gateway import ChosenGateway
from genrm_gateway.cli.score.grouping import FileCohort
from genrm_gateway.cli.score.report import Report
from genrm_gateway.cli.score.rows import plain_row
from genrm_gateway.cli.score.source import Source
from genrm_gateway.client import CohortStatus, Score
from genrm_gateway.client.routes import Routes
from genrm_gateway.client.stake import score_rows
from genrm_gateway.client.tasks import all_of
from genrm_gateway.errors import CannotStart, GatewayError

_COHORTS_AT_ONCE = 512  # a large training step, which is what a judge is sized for
_CONFIRM_PERIOD_S = 2
_FAULTS_OF_ROWS = ("invalid_row", "body_too_large")


async def judge_cohorts(gateway: ChosenGateway, source: Source, cohorts: Sequence[FileCohort], report: Report) -> None:
    twins: dict[str, list[FileCohort]] = defaultdict(list)  # groups with equal content are judged once
    for cohort in cohorts:
        if cohort.superseded:
            scores = [Score(None, None, "superseded")] * cohort.size
            report.add(cohort, scores, "It lacks rows, and a newer attempt has replaced it.")
        else:
            twins[gateway.group_id(cohort.content())].append(cohort)
    async with contextlib.aclosing(Routes(endpoint_at(gateway.url))) as routes:
        await _Run(gateway, routes, source, report).judge(twins)


class _Run:
    def __init__(self, gateway: ChosenGateway, routes: Routes, source: Source, report: Report) -> None:
        self._gateway = gateway
        self._routes = routes
        self._source = source
        self._report = report
        self._unconfirmed: dict[str, bool] = {}  # group ids, and whether each has finished
        self._done = asyncio.Event()

    async def judge(self, twins: dict[str, list[FileCohort]]) -> None:
        try:
            await all_of([self._judge_all(twins), self._keep_confirming()])
        except _ScoringChanged:
            for group_id in self._unconfirmed:
                await self._routes.delete(group_id)
            raise CannotStart("The gateway's scoring settings or model changed meanwhile. Run this again.") from None

    async def _judge_all(self, twins: dict[str, list[FileCohort]]) -> None:
        queue = iter(twins.items())
        await all_of(self._work(queue) for _ in range(_COHORTS_AT_ONCE))
        self._done.set()

    async def _work(self, queue: Iterator[tuple[str, list[FileCohort]]]) -> None:
        for group_id, cohorts in queue:
            scores, reason, reused = await self._judge_one(group_id, cohorts[0])
            for cohort in cohorts:
                self._report.add(cohort, scores, reason, reused=reused)

    async def _judge_one(self, group_id: str, cohort: FileCohort) -> tuple[list[Score], str, bool]:
        earlier = await self._newest(group_id)
        reused = earlier is not None and earlier.state == "completed"
        if not reused:
            self._unconfirmed[group_id] = False
        try:
            scores, failed = await self._attempt(group_id, cohort, earlier)
            if failed and failed.state != "completed" and earlier and not earlier.finished:
                # Its deadline had been running since the run that was interrupted.
                scores, failed = await self._attempt(group_id, cohort, failed)
        except GatewayError as error:
            if error.code not in _FAULTS_OF_ROWS:
                raise
            return [Score(None, None, error.code)] * cohort.size, error.detail, False
        if not reused:
            self._unconfirmed[group_id] = True
        return scores, _reason(failed), reused

    async def _attempt(
        self, group_id: str, cohort: FileCohort, earlier: CohortStatus | None
    ) -> tuple[list[Score], CohortStatus | None]:
        """The scores by slot, and the cohort's status if one is missing."""
        attempt = await self._revive(earlier) if earlier else 0
        identity = {"group_id": group_id, "group_attempt": attempt, "group_size": cohort.size}
        rows = [
            plain_row(self._source.read(row.place)) | identity | {"rollout_index": slot}
            for slot, row in enumerate(cohort.by_slot())
        ]
        scores = await score_rows(self._routes, rows)
        return scores, await self._newest(group_id) if any(score.failure for score in scores) else None

    async def _revive(self, earlier: CohortStatus) -> int:
        """The attempt to go on with. Sent to a failed one, rows would only get its failure again."""
        if earlier.failure is None:
            return earlier.group_attempt
        if earlier.failure.kind != "judge_failed":
            return earlier.group_attempt + 1
        with _ignoring("wrong_state", "not_found"):  # another run was first, or it has just expired
            await self._routes.retry(earlier.group_id, earlier.group_attempt)
        return earlier.group_attempt

    async def _newest(self, group_id: str) -> CohortStatus | None:
        with _ignoring("not_found"):
            return await self._routes.newest(group_id)
        return None

    async def _keep_confirming(self) -> None:
        """A gateway that came back with other settings would store their rewards under the ids of the old ones."""
        last = False
        while not last:
            with contextlib.suppress(TimeoutError):
                last = await asyncio.wait_for(self._done.wait(), _CONFIRM_PERIOD_S)
            finished = [group_id for group_id, is_finished in self._unconfirmed.items() if is_finished]
            if self._gateway.scores_otherwise(await self._routes.stats()):
                raise _ScoringChanged
            for group_id in finished:
                del self._unconfirmed[group_id]


class _ScoringChanged(Exception):
    pass


@contextlib.contextmanager
def _ignoring(*codes: str) -> Iterator[None]:
    try:
        yield
    except GatewayError as error:
        if error.code not in codes:
            raise


def _reason(status: CohortStatus | None) -> str:
    if status and status.failure:
        return status.failure.reason
    return status.troubles[0].reason if status and status.troubles else "Its group was deleted, reset or replaced."
