import asyncio

from genrm_gateway.judge.pool import Pool, Seat


def pool_of(replicas, limit):
    return Pool([f"http://replica-{number}/v1" for number in range(replicas)], limit)


async def test_a_cohort_keeps_to_one_replica_and_spills_over_when_it_is_full():
    pool, seat = pool_of(2, limit=3), Seat(0)
    home, other = pool.replicas
    assert [await pool.acquire(seat) for _ in range(4)] == [home, home, home, other]
    pool.release(home)
    assert await pool.acquire(seat) is home


async def test_cohorts_take_turns_on_idle_replicas():
    pool, chosen = pool_of(3, limit=9), []
    for created in range(6):
        chosen.append(await pool.acquire(Seat(created)))
        pool.release(chosen[-1])
    assert chosen == pool.replicas * 2


async def test_older_cohorts_go_first_and_a_cancelled_call_gives_up_its_turn():
    pool, order = pool_of(1, limit=1), []
    busy = await pool.acquire(Seat(9))

    async def call(created):
        replica = await pool.acquire(Seat(created))
        order.append(created)
        pool.release(replica)

    calls = {created: asyncio.create_task(call(created)) for created in (5, 1, 4, 2, 3)}
    await asyncio.sleep(0)
    calls[2].cancel()
    pool.release(busy)
    calls[1].cancel()  # after its slot was granted, and before it could use it
    await asyncio.wait(calls.values())
    assert (order, pool.room()) == ([3, 4, 5], 1)


async def test_an_urgent_cohort_goes_before_older_ones_with_the_calls_that_stand_in_line_too():
    pool, order, young = pool_of(1, limit=1), [], Seat(9)
    busy = await pool.acquire(young)

    async def call(seat):
        replica = await pool.acquire(seat)
        order.append(seat.created)
        pool.release(replica)

    calls = [asyncio.create_task(call(seat)) for seat in (Seat(1), young, Seat(2))]
    await asyncio.sleep(0)
    pool.set_urgent(young, True)
    calls.append(asyncio.create_task(call(young)))
    await asyncio.sleep(0)
    assert pool.room() == -4
    pool.release(busy)
    await asyncio.wait(calls)
    assert (order, pool.room()) == ([9, 9, 1, 2], 1)


async def test_a_failing_replica_is_avoided_then_probed_with_one_call():
    pool = pool_of(2, limit=9)
    failing, sound = pool.replicas
    failing.failed("Down.", retry_after_s=600)
    assert [await pool.acquire(Seat(0, failing)) for _ in range(2)] == [sound, sound]
    failing.probe_at = 0
    assert [await pool.acquire(Seat(1)) for _ in range(2)] == [failing, sound]
    failing.answered()
    assert await pool.acquire(Seat(2)) is failing


async def test_the_last_replica_is_used_even_while_it_fails():
    pool = pool_of(1, limit=2)
    pool.replicas[0].failed("Down.", retry_after_s=600)
    assert [await pool.acquire(Seat(0), avoid=pool.replicas) for _ in range(2)] == pool.replicas * 2
