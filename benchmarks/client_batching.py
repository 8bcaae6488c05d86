"""The trainer's CPU for scoring rows one call at a time, beside one call with all of them: make bench-client"""

import argparse
import asyncio
import statistics
import sys
import time

from genrm_gateway import AsyncClient, make_groups
from tests.rig import processes
from tests.rig.judge import ring_rewards

LIMIT = 3


def new_groups(rows, size):
    groups = make_groups([{"prompt": "Name a prime. " * 40}] * rows, size)
    return [(group, [f"{group.group_id} {slot} " + "word " * 400 for slot in range(size)]) for group in groups]


def answered(groups):
    return [row | {"response": text} for group, texts in groups for row, text in zip(group.rows, texts, strict=True)]


async def one_call(client, groups):
    return await client.score(answered(groups))


async def a_call_a_row(client, groups):
    return [score for [score] in await asyncio.gather(*(client.score([row]) for row in answered(groups)))]


async def run_group(client, groups):
    texts = {group.group_id: texts for group, texts in groups}

    async def generate(row):
        return texts[row["_ng_group_id"]][row["_ng_rollout_index"]]

    finished = await asyncio.gather(*(client.run_group(group, generate) for group, _ in groups))
    return [score for scored in finished for score in scored.scores]


async def cpu_seconds(url, way, groups):
    async with AsyncClient(url) as client:
        started = time.process_time()
        scores = await way(client, groups)
        spent = time.process_time() - started
    if [score.reward for score in scores] != [reward for _, texts in groups for reward in ring_rewards(texts)]:
        sys.exit(f"{way.__name__} returned a wrong reward.")
    return spent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4096)
    parser.add_argument("--group-size", type=int, default=16)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    spent = {one_call: [], a_call_a_row: [], run_group: []}
    with processes.judge() as judge, processes.gateway(judge) as gateway:
        asyncio.run(cpu_seconds(gateway.url, one_call, new_groups(2, 2)))  # pays for the imports
        for _ in range(options.repeats):
            for way, times in spent.items():
                times.append(asyncio.run(cpu_seconds(gateway.url, way, new_groups(options.rows, options.group_size))))
    medians = {way: statistics.median(times) for way, times in spent.items()}
    print(f"{options.rows} rows in groups of {options.group_size}; the client's CPU, median of {options.repeats}")
    for way, median in medians.items():
        print(f"{way.__name__:14}{median:6.2f} s {median / medians[one_call]:6.2f} x")
    if medians[a_call_a_row] > LIMIT * medians[one_call]:
        sys.exit(f"A call for each row costs more than {LIMIT} times the CPU of one call.")


if __name__ == "__main__":
    main()
