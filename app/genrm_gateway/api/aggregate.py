"""Gym's summary of a run's verified rows."""

import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from genrm_gateway.rollouts.codec import whole_text
from genrm_gateway.rollouts.identity import read_task_index

_LARGEST = sys.float_info.max**0.25  # leaves out NaN, the infinities, and numbers whose statistics would overflow


def aggregate(rows: list[dict[str, Any]]) -> dict[str, Any]:
    measured = [row for row in rows if not row.get("mask_sample")]
    tasks: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for row in measured:
        tasks[read_task_index(row) or 0].append(row)
    overall = _statistics(measured)
    return {
        "agent_metrics": overall,
        "group_level_metrics": [{"_ng_task_index": task} | _statistics(tasks[task]) for task in sorted(tasks)],
        "key_metrics": {name: value for name, value in overall.items() if name.startswith("mean/")},
    }


def _statistics(rows: Iterable[dict[str, Any]]) -> dict[str, float]:
    columns: dict[str, list[float]] = defaultdict(list)
    for row in rows:
        for name, value in _numbers(row):
            columns[name].append(value)
    summaries: dict[str, Callable[[list[float]], float]] = {
        "mean": statistics.fmean,
        "max": max,
        "min": min,
        "median": statistics.median,
        "std": _sample_std,
    }
    return {
        f"{kind}/{name}": summary(values) for kind, summary in summaries.items() for name, values in columns.items()
    }


def _numbers(row: dict[str, Any]) -> Iterator[tuple[str, float]]:
    """As in Gym, a response's token counts are fields of its row, and true and false count as 1 and 0."""
    match row:
        case {"response": {"usage": dict(usage)}}:
            row = row | usage
    for name, value in row.items():
        is_figure = isinstance(value, int | float) and abs(value) < _LARGEST
        if is_figure and not name.startswith("_") and name != "mask_sample":
            yield whole_text(name), float(value)


def _sample_std(values: list[float]) -> float:
    return statistics.stdev(values) if len(values) > 1 else 0.0
