"""Time `compute_grouped_advantages`, and watch memory over many finished chains: python -m benchmarks.ngu_speed"""

import argparse
import gc
import statistics
import sys
import time
import timeit

import numpy as np
import psutil

from genrm_gateway import NeverGiveUp, compute_grouped_advantages

IN_FLIGHT = 512
# A chain is accepted after a retry, solved at once, or retried until it is given up.
HISTORIES = ([[0, 0, 0, 0], [0, 1, 0, 0]], [[1, 1, 1, 1]], [[0, 0, 0, 0]])


def median_ms(reward_count: int, group_size: int, *, as_list: bool) -> float:
    """The slowest path: graded rewards, chain baselines and `standard`."""
    rng = np.random.default_rng(0)
    groups = reward_count // group_size
    arrays = [
        rng.integers(2, 11, reward_count) / 2,
        np.full(groups, group_size),
        np.full(groups, 2 * group_size),
        rng.uniform(1, 5, groups) * 2 * group_size,
    ]
    arguments = [array.tolist() for array in arrays] if as_list else arrays
    timer = timeit.Timer(lambda: compute_grouped_advantages(*arguments, advantage_normalization_type="standard"))
    return 1000 * statistics.median(timer.repeat(repeat=21, number=1))


def report_speed() -> None:
    print("| Input | Group size | 8,192 rewards | 81,920 rewards | Ratio |\n|---|---|---|---|---|")
    for kind in ("array", "list"):
        for group_size in (16, 2):
            small, large = (median_ms(count, group_size, as_list=kind == "list") for count in (8192, 81920))
            print(f"| {kind} | {group_size} | {small:.1f} ms | {large:.1f} ms | {large / small:.1f} |")


def finish_chains(ngu: NeverGiveUp, indices: range) -> None:
    waiting = dict.fromkeys(indices, 0)
    while waiting:
        for index, round in list(waiting.items()):
            history = HISTORIES[index % len(HISTORIES)]
            rewards = history[min(round, len(history) - 1)]
            outcome = ngu.observe(f"0_{index}", round, rewards, payloads=[bytes(1024) for _ in rewards])
            if outcome.decision == "retry":
                waiting[index] += 1
            else:
                del waiting[index]


def report_memory(chain_count: int) -> None:
    print("\n| Finished chains | Resident memory | Live Python allocations |\n|---|---|---|")
    ngu = NeverGiveUp(0.5, max_possible_score=1)
    started, finished = time.process_time(), 0
    for milestone in (chain_count // 100, chain_count // 10, chain_count // 2, chain_count):
        for start in range(finished, milestone, IN_FLIGHT):
            finish_chains(ngu, range(start, min(start + IN_FLIGHT, milestone)))
        finished = milestone
        gc.collect()
        resident_mb = psutil.Process().memory_info().rss / 1e6
        print(f"| {finished:,} | {resident_mb:.1f} MB | {sys.getallocatedblocks():,} |", flush=True)
    rounds = chain_count + ngu.counts()["retried"]
    print(f"\n{1e6 * (time.process_time() - started) / rounds:.0f} µs of CPU a round. {ngu.counts()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chains", type=int, default=1_000_000)
    chain_count = parser.parse_args().chains
    report_speed()
    report_memory(chain_count)


if __name__ == "__main__":
    main()
