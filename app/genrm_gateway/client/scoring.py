"""Scoring rows that already have their responses."""

import asyncio
from collections.abc import Sequence

from genrm_gateway.client.cohort_rows import CohortRows
from genrm_gateway.client.results import Score
from genrm_gateway.client.routes import Routes
from genrm_gateway.client.tasks import all_of
from genrm_gateway.client.wire import WireRow, to_wire
from genrm_gateway.errors import InvalidRow


async def score_rows(routes: Routes, rows: Sequence[object]) -> list[Score]:
    """Every row is in before any cohort is waited for, so two processes with halves of the same groups never block."""
    async with routes.call_order:
        wired = await _read_all(rows)
    cohorts = {key: CohortRows(routes, *key) for key in dict.fromkeys(map(_cohort_of, wired))}
    for row, result in zip(wired, await routes.submit(wired), strict=True):
        cohorts[_cohort_of(row)].record(row, result)
    waits = [cohort.wait() for cohort in cohorts.values()]
    await (waits[0] if len(waits) == 1 else all_of(waits))  # a task of its own costs as much as reading a row
    return [cohorts[_cohort_of(row)].score(row) for row in wired]


async def _read_all(rows: Sequence[object]) -> list[WireRow]:
    wired = []
    for number, row in enumerate(rows):
        if number % 256 == 255:
            await asyncio.sleep(0)  # the trainer's other tasks share this loop
        try:
            wired.append(to_wire(row))
        except InvalidRow as error:
            raise InvalidRow(f"Row {number}: {error}") from None
    return wired


def _cohort_of(row: WireRow) -> tuple[str, int]:
    return row.group_id, row.group_attempt
