"""One profile's speed while another's judge is dead: `make bench-profiles`. Exits with 1 if it slows down."""

import asyncio
import functools
import statistics
import sys
import time

from benchmarks.scale import report
from benchmarks.workload import SIZE, Bench, bench, check, in_lanes
from tests.rig import processes
from tests.rig.http import JudgeControl
from tests.rig.judge import ring_rewards
from tests.rig.rows import new_id, plain

BACKLOG = 500  # cohorts of the profile whose judge is dead
TIMED, LANES, CALL_S = 64, 4, 0.5  # cohorts of the other profile, how many at once, and its judge's time for a call
MOST_SLOWDOWN = 1.1


def answers(group: str) -> list[str]:
    return [f"{group} answer {slot}" + " word" * 400 for slot in range(SIZE)]


async def submit(on: Bench, profile: str, group: str) -> None:
    await on.server.submit(plain(group, answers(group), judge_profile=profile))


async def collect(on: Bench, group: str) -> None:
    check("rewards", (await on.server.cohort(group, wait=300))["rewards"], ring_rewards(answers(group)))


async def cohort_time_s(on: Bench, title: str) -> float:
    """The median time from a cohort's submission to its rewards, under the sound profile."""
    times: list[float] = []

    async def time_one(group: str) -> None:
        started = time.monotonic()
        await submit(on, "sound", group)
        await collect(on, group)
        times.append(time.monotonic() - started)

    cpu_s = on.server.process.cpu_s()
    await in_lanes(LANES, time_one, [new_id() for _ in range(TIMED)])
    print(title)
    report("Median cohort, ms", statistics.median(times) * 1e3)
    report("Slowest cohort, ms", max(times) * 1e3)
    report("Gateway and Redis: CPU a cohort, ms", (on.server.process.cpu_s() - cpu_s) / TIMED * 1e3)
    return statistics.median(times)


async def beside_a_backlog(on: Bench, title: str) -> tuple[float, list[str]]:
    backlog = [new_id() for _ in range(BACKLOG)]
    await in_lanes(4, functools.partial(submit, on, "troubled"), backlog)
    time_s = await cohort_time_s(on, title)
    check("number of cohorts that still wait", (await on.server.stats())["cohorts"]["evaluating"], BACKLOG)
    return time_s, backlog


async def compare(on: Bench, troubled: JudgeControl) -> bool:
    await on.judge.set(delay_s=CALL_S)
    await in_lanes(LANES, functools.partial(submit, on, "troubled"), warm_up := [new_id() for _ in range(LANES)])
    await in_lanes(LANES, functools.partial(collect, on), warm_up)
    before_s = await cohort_time_s(on, "Both judges are sound")

    troubled.process.kill()
    killed_s, backlog = await beside_a_backlog(on, f"The other judge is killed, with {BACKLOG} cohorts waiting")
    within = report("Ratio to before", killed_s / before_s, MOST_SLOWDOWN)
    await asyncio.to_thread(troubled.process.start)
    await in_lanes(32, functools.partial(collect, on), backlog)

    await troubled.set(hold=True)
    hung_s, backlog = await beside_a_backlog(on, f"The other judge hangs, with {BACKLOG} cohorts waiting")
    within &= report("Ratio to before", hung_s / before_s, MOST_SLOWDOWN)
    await troubled.release()
    await in_lanes(32, functools.partial(collect, on), backlog)
    print("Every reward was right, those of the cohorts that waited included.")
    return within


async def main() -> int:
    with processes.judge() as troubled:
        profiles = {"sound": {}, "troubled": {"judge_urls": [f"{troubled.url}/v1"], "judge_outage_timeout_s": 900}}
        async with bench(functools.partial(processes.gateway, profiles=profiles)) as on:
            return int(not await compare(on, JudgeControl(on.server.http, troubled)))


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
