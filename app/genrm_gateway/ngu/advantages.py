"""Advantages for a flat batch of groups: the public function and its checks. The arithmetic is in `batch`."""

import math
from collections.abc import Iterable, Sized
from typing import SupportsFloat, SupportsIndex

from genrm_gateway.ngu.batch import Batch, Floats
from genrm_gateway.ngu.inputs import (
    Normalization,
    Rewards,
    check_normalization,
    check_same_length,
    read_integer,
    read_number,
    read_numbers,
    read_rewards,
)


def compute_grouped_advantages(
    rewards: Rewards,
    sample_counts: Iterable[SupportsIndex],
    baseline_sample_counts: Iterable[SupportsIndex] | None = None,
    baseline_reward_sums: Iterable[SupportsFloat] | None = None,
    *,
    advantage_normalization_type: Normalization = "centered",
) -> Floats:
    """Return a float64 array with one advantage for each reward.

    `sample_counts` cuts `rewards` into consecutive groups. A None reward takes up a place in its group, enters no
    statistic and gets 0. A group's baseline is its own mean, unless the two `baseline_` arguments give one:
    then the samples at the max reward keep reward - baseline, and the others are moved so that the sum is 0.
    """
    check_normalization(advantage_normalization_type)
    values = read_rewards("rewards", rewards)
    sizes = _read_counts("sample_counts", sample_counts)
    if sum(sizes) != len(values):
        raise ValueError(
            f"sample_counts add up to {sum(sizes)} but rewards has length {len(values)}. "
            "Count every sample, masked ones too."
        )
    baselines = _read_baselines(baseline_sample_counts, baseline_reward_sums, sizes)
    return Batch(values, sizes).advantages(baselines, divide_by_std=advantage_normalization_type == "standard")


def _read_counts(name: str, counts: Iterable[SupportsIndex]) -> list[int]:
    return [
        count if type(count) is int and count >= 1 else read_integer(f"{name}[{i}]", count, minimum=1)
        for i, count in enumerate(read_numbers(name, counts))
    ]


def _read_baselines(
    sample_counts: Iterable[SupportsIndex] | None, reward_sums: Iterable[SupportsFloat] | None, groups: Sized
) -> list[float] | None:
    if sample_counts is None and reward_sums is None:
        return None
    if sample_counts is None or reward_sums is None:
        raise ValueError("baseline_sample_counts and baseline_reward_sums go together. Give both, or neither.")
    counts = _read_counts("baseline_sample_counts", sample_counts)
    sums = [
        total if type(total) is float and math.isfinite(total) else read_number(f"baseline_reward_sums[{i}]", total)
        for i, total in enumerate(read_numbers("baseline_reward_sums", reward_sums))
    ]
    check_same_length("baseline_sample_counts", counts, "sample_counts", groups)
    check_same_length("baseline_reward_sums", sums, "sample_counts", groups)
    return [total / count for total, count in zip(sums, counts, strict=True)]
