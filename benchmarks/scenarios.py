"""What is measured. A process's CPU and memory include its children: for the gateway, its Redis."""

import asyncio
import random
import statistics
import time

from benchmarks.workload import SIZE, TRAINING_TOKENS, Bench, Cohorts, in_lanes
from tests.rig.judge import pair_key
from tests.rig.rows import new_id, row

Figures = dict[str, float]

LANES = 32  # cohorts in flight
HISTORY = 4096
STEP = 512  # cohorts in a large training step: 8,192 rows


async def cpu_ms_a_row(on: Bench, cohorts: int, *, tokens: int = 0, history: int = 0, lanes: int = LANES) -> float:
    work = Cohorts(on, tokens)
    await in_lanes(LANES, lambda _: work.verify(), range(4))
    await in_lanes(LANES, lambda _: _leave_a_record(on), range(history))
    before = on.server.process.cpu_s()
    await in_lanes(lanes, lambda _: work.verify(), range(cohorts))
    return (on.server.process.cpu_s() - before) / (cohorts * SIZE) * 1e3


async def _leave_a_record(on: Bench) -> None:
    """The cheapest way to a finished cohort that both servers know: a newer attempt replaces it."""
    group = new_id()
    replaced = asyncio.create_task(on.server.verify(row(group, 0)))
    await asyncio.sleep(0.01)
    newer = asyncio.create_task(on.server.verify(row(group, 0, attempt=1)))
    await replaced
    newer.cancel()


async def until_idle(on: Bench) -> None:
    """The one sign, common to both servers, that they have read all that was sent."""
    used = -1.0
    while on.server.process.cpu_s() - used > 0.1:
        used = on.server.process.cpu_s()
        await asyncio.sleep(1)


async def text_rows(on: Bench) -> Figures:
    return {"CPU a 3 KB row, ms": await cpu_ms_a_row(on, 256)}


async def training_rows(on: Bench) -> Figures:
    return {"CPU a 265 KB row, ms": await cpu_ms_a_row(on, 64, tokens=TRAINING_TOKENS)}


async def long_run(on: Bench) -> Figures:
    return {"CPU a 3 KB row after 4,096 groups, ms": await cpu_ms_a_row(on, 128, history=HISTORY)}


async def waiting_memory(on: Bench) -> Figures:
    work, cohorts, waiting = Cohorts(on, TRAINING_TOKENS), 64, []
    await work.verify()
    await on.judge.set(hold=True)
    before = on.server.process.rss()
    for _ in range(cohorts):
        waiting.append(asyncio.create_task(work.verify()))
        await asyncio.sleep(0.05)
    await until_idle(on)
    grown = on.server.process.rss() - before
    await on.judge.release()
    await asyncio.gather(*waiting)
    return {"Memory a waiting 265 KB row, KB": grown / (cohorts * SIZE) / 1e3}


async def step_tail(on: Bench) -> Figures:
    """32 cohorts, with log-normal generation times that one rollout in eight caps at 8 s."""
    work, rng = Cohorts(on), random.Random(2)
    await work.verify()
    await on.judge.set(delay_s=0.5, slots=64)
    delays_s = [[min(8.0, rng.lognormvariate(1.15, 0.8)) for _ in range(SIZE)] for _ in range(32)]
    started_at = time.time()
    ended_at = max(await asyncio.gather(*(work.verify(delays_s=delays) for delays in delays_s)))
    return {"Last rollout to last reward, s": ended_at - started_at - max(map(max, delays_s))}


async def reply_delay(on: Bench) -> Figures:
    """A whole step waits, and then the judge gives 512 verdicts a second."""
    work, tags, waiting = Cohorts(on), [new_id() for _ in range(STEP)], []
    await on.judge.set(hold=True, delay_s=0.125, slots=64)
    for tag in tags:
        waiting.append(asyncio.create_task(work.verify(tag)))
        await asyncio.sleep(0.01)
    await until_idle(on)
    await on.judge.release()
    ends = await asyncio.gather(*waiting)
    answered_at = (await on.judge.get("/pairs")).body["answered_at"]
    delays_ms = []
    for texts, ended_at in zip(map(work.texts, tags), ends, strict=True):
        last_verdict = max(answered_at[pair_key(texts[slot - 1], texts[slot])] for slot in range(SIZE))
        delays_ms.append((ended_at - last_verdict) * 1e3)
    cuts = statistics.quantiles(delays_ms, n=100)
    return {f"Last verdict to last reply, 8,192 waiters, p{p}, ms": cuts[p - 1] for p in (50, 99)}


async def verify_rate(on: Bench) -> Figures:
    work, started = Cohorts(on), time.monotonic()
    await in_lanes(LANES, lambda _: work.verify(), range(STEP))
    return {"3 KB rows a second through /verify": STEP * SIZE / (time.monotonic() - started)}


async def batch_rate(on: Bench) -> Figures:
    """From the first request to the last reward, in requests of 256 rows."""
    work, started = Cohorts(on), time.monotonic()

    async def score(_: int) -> None:
        await work.submit(tags := [new_id() for _ in range(16)])
        await asyncio.gather(*map(work.collect, tags))

    await in_lanes(4, score, range(STEP // 16))
    return {"3 KB rows a second through /v1/rollouts": STEP * SIZE / (time.monotonic() - started)}
