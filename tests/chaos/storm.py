"""Load over two gateways while their parts die: `python -m tests.chaos.storm [--seconds 60] [--seed 1]`.

The seed fixes the groups and the order of the faults. Their timing against each other is the machine's.
"""

import argparse
import asyncio
import contextlib
import itertools
import random
import sys
import time
from collections import Counter

import aiohttp

from tests.chaos.faults import FAULTS, Site
from tests.rig import processes
from tests.rig.http import Api
from tests.rig.rows import cohort, expected

LANES = 24
HUNG_AFTER_S = 60  # counted from the end of the last fault
HARMS = ("wrong", "hung", "failed")


class Trainer:
    """Sends rows as Gym does: a dropped connection is tried again for ever, and a status is final."""

    def __init__(self, gateways, seed):
        self.gateways = gateways
        self.seed = seed
        self.counts = Counter()
        self.stopping = False
        self._numbers = itertools.count()

    async def send_groups(self):
        while not self.stopping:
            group = f"storm-{self.seed}-{next(self._numbers)}"
            await self._send_group(group, random.Random(group))

    async def _send_group(self, group, rng):
        size, attempts = rng.randint(2, 8), rng.choice([1, 1, 1, 2, 3])
        sends = []
        for attempt in range(attempts):
            rows = cohort(group, size, attempt=attempt, tokens=rng.choice([0, 500]), extra={"_ng_group_size": size})
            final = attempt == attempts - 1
            slots = [slot for slot in range(size) if final or rng.random() < 0.8]
            duplicates = [slot for slot in slots if rng.random() < 0.2]
            for slot in slots + duplicates:
                delay_s, first_try = 0.3 * attempt + rng.uniform(0, 0.4), rng.randrange(len(self.gateways))
                sends.append(self._check(rows[slot], expected(rows)[slot], final, delay_s, first_try))
            self.counts["duplicates"] += len(duplicates)
        self.counts.update({"groups": 1, "retried groups": attempts > 1})
        await asyncio.gather(*sends)

    async def _check(self, row, reward, final, delay_s, first_try):
        self.counts["hung"] += 1  # until it is answered
        await asyncio.sleep(delay_s)
        status, body = await self._verify(row, first_try)
        self.counts["hung"] -= 1
        if status == 200 and not body["mask_sample"]:
            outcome = "right" if (body["reward"], body["response"]) == (reward, row["response"]) else "wrong"
        else:
            outcome = "replaced" if not final and body.get("code") in ("superseded", "stale_attempt") else "failed"
        self.counts[outcome] += 1
        if outcome in HARMS:
            print(f"{outcome}: {row['_ng_group_id']}, expected {reward}: {status} {str(body)[-400:]}", flush=True)

    async def _verify(self, row, turn):
        while True:
            with contextlib.suppress(aiohttp.ClientError):
                return await self.gateways[turn % len(self.gateways)].verify(row)
            turn += 1
            self.counts["dropped connections"] += 1
            await asyncio.sleep(0.1)


async def storm(seconds, seed):
    """Every kind of fault strikes at least once, however few the seconds."""
    with contextlib.ExitStack() as stack:
        redis, *judges = map(stack.enter_context, (processes.redis(), processes.judge(), processes.judge()))
        shared = {"judge_urls": [f"{judge.url}/v1" for judge in judges], "lease_s": 1.5}
        kinds = ({}, {"judge_start": "eager", "waiting_memory_mb": 0.1})
        gateways = [stack.enter_context(processes.gateway(None, redis, **shared | kind)) for kind in kinds]
        connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=None)
        async with aiohttp.ClientSession(connector=connector, timeout=timeout) as http:
            site = Site(http, redis, judges, gateways, random.Random(seed))
            await site.script_judges()
            trainer = Trainer([Api(http, gateway) for gateway in gateways], seed)
            lanes = [asyncio.create_task(trainer.send_groups()) for _ in range(LANES)]
            struck = await _strike(site, seconds)
            trainer.stopping = True
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*lanes), HUNG_AFTER_S)
            asked = await site.pairs_asked()
        tracebacks = sum(gateway.log().count("Traceback") for gateway in gateways)
    calls = {"judge calls": asked.total(), "judge calls repeated": asked.total() - len(asked)}
    return (
        dict(trainer.counts)
        | {harm: trainer.counts[harm] for harm in HARMS}
        | calls
        | {
            "tracebacks": tracebacks,
            "faults": dict(struck),
        }
    )


async def _strike(site, seconds):
    struck, ends_at = Counter(), time.monotonic() + seconds
    while True:
        for fault in site.rng.sample(FAULTS, len(FAULTS)):
            await asyncio.sleep(site.rng.uniform(0.5, 1.5))
            await fault(site)
            struck[fault.__name__] += 1
            if time.monotonic() >= ends_at and len(struck) == len(FAULTS):
                return struck


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    report = asyncio.run(storm(arguments.seconds, arguments.seed))
    for name, count in report.pop("faults").items():
        print(f"{count:>7}  {name.replace('_', ' ')}")
    print()
    for name, count in sorted(report.items(), key=lambda item: -item[1]):
        print(f"{count:>7}  {name}")
    return int(any(report[harm] for harm in (*HARMS, "tracebacks")))


if __name__ == "__main__":
    sys.exit(main())
