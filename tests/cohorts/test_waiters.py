"""Each way in which a notification, a read and a waiter can overtake one another, on a real store."""

import asyncio

import msgspec
import pytest

from genrm_gateway.cohorts.queries import CohortQueries
from genrm_gateway.cohorts.waiters import Waiters
from genrm_gateway.errors import GatewayError, StoreUnavailable
from tests.rig.http import until
from tests.rig.rows import plain
from tests.rig.store import conclude

pytestmark = pytest.mark.timeout(30)


class SlowReads:
    """The store's reads, whose replies can be held back after Redis has given them."""

    def __init__(self, groups):
        self._groups, self.may_reply, self.count = groups, asyncio.Event(), 0
        self.may_reply.set()

    async def read(self, *arguments, **options):
        reading = await self._groups.read(*arguments, **options)
        self.count += 1
        await self.may_reply.wait()
        return reading


@pytest.fixture
def reads(store):
    return SlowReads(store.groups)


@pytest.fixture
def waiters(store, reads):
    """No notification and no timer reaches them, but for those that a test gives."""
    return Waiters(reads, store.store.availability, outage_timeout_s=0)


@pytest.fixture
def wait_with(store, waiters):
    """Submit a row, and give a task that waits for its cohort."""

    async def wait_with(row, meanwhile=None):
        submitted = asyncio.Event()

        async def wait():
            with waiters.watch() as watch:
                watch.follow("g")
                receipt = await store.submit(row)
                slot = row["rollout_index"], (await store.cohort("g")).slots[row["rollout_index"]]
                if meanwhile:
                    await meanwhile()
                submitted.set()
                return await watch.until_finished(0, receipt.at, slot)

        task = asyncio.create_task(wait())
        await submitted.wait()
        return task

    return wait_with


async def finish(store, texts="ab", end=(1.0, 2.0)):
    await store.fill("g", texts)
    await conclude((await store.claim())[0], end)
    return await store.cohort("g")


@pytest.mark.parametrize("finished_here", [False, True])
async def test_a_cohort_may_finish_before_its_waiter_has_heard_that_the_row_was_taken(
    store, waiters, wait_with, finished_here
):
    async def overtake():
        cohort = await finish(store)
        waiters.deliver(cohort) if finished_here else waiters.recheck("g")

    assert (await (await wait_with(plain("g", "ab")[0], overtake))).state == "completed"


async def test_a_notification_that_comes_during_a_read_brings_another_read(store, reads, waiters, wait_with):
    waiting = await wait_with(plain("g", "ab")[0])
    reads.may_reply.clear()
    waiters.recheck("g")
    await until(lambda: reads.count)
    await finish(store)
    waiters.recheck("g")
    reads.may_reply.set()
    assert (await waiting).state == "completed"
    assert reads.count == 2


async def test_a_read_that_began_before_a_row_came_does_not_report_that_row_lost(store, reads, waiters, wait_with):
    rows = plain("g", "abc")
    first = await wait_with(rows[0])
    reads.may_reply.clear()
    waiters.recheck("g")
    await until(lambda: reads.count)
    second = await wait_with(rows[1])
    reads.may_reply.set()
    waiters.deliver(await finish(store, "abc", (1.0, 2.0, 3.0)))
    assert [cohort.state for cohort in await asyncio.gather(first, second)] == ["completed"] * 2


async def test_a_waiter_of_a_deleted_group_never_takes_the_end_of_its_successor(store, waiters, wait_with):
    waiting = await wait_with(plain("g", "ab")[0])
    await store.groups.delete("g")
    waiters.deliver(await finish(store))
    waiters.recheck("g")
    with pytest.raises(GatewayError, match="deleted"):
        await waiting


async def test_a_waiter_of_a_retry_never_takes_the_failure_from_before_it(store, waiters, wait_with):
    failed = await finish(store, end="The judge is down.")
    await store.groups.change("retry", "g", 0)
    waiting = await wait_with(plain("g", "ab")[0])
    waiters.deliver(failed)
    waiters.deliver(await finish(store))
    assert (await waiting).state == "completed"


async def test_a_waiter_takes_no_other_attempts_end(store, waiters, wait_with):
    waiting = await wait_with(plain("g", "ab")[0])
    await store.fill("g", group_attempt=1)
    await conclude((await store.claim())[0], (1.0, 2.0))
    newer, own = await store.cohort("g", 1), await store.cohort("g")
    waiters.deliver(msgspec.structs.replace(newer, created=own.created))  # as if the clock had stepped back
    waiters.deliver(own)
    assert (await waiting).state == "superseded"


async def test_a_delete_from_before_a_row_does_not_cancel_it_when_redis_loses_it(store, waiters, wait_with):
    await store.groups.delete("g")
    waiting = await wait_with(plain("g", "ab")[0])
    await store.redis.delete(f"{store.prefix}cohort:g")
    waiters.recheck("g")
    assert await waiting is None


async def test_after_the_clock_stepped_back_a_row_that_follows_a_delete_still_gets_its_cohort(
    store, waiters, wait_with
):
    await store.submit(plain("from before the step", "ab")[0])
    await store.redis.zadd(f"{store.prefix}cohorts", {"0:from before the step": 4 * 10**15})
    await store.groups.delete("g")
    waiting = await wait_with(plain("g", "ab")[0])
    await finish(store)
    waiters.recheck("g")
    assert (await waiting).state == "completed"


async def test_after_the_clock_stepped_back_a_waiter_still_hears_of_a_delete(store, waiters, wait_with):
    await store.submit(plain("from before the step", "ab")[0])
    await store.redis.zadd(f"{store.prefix}cohorts", {"0:from before the step": 4 * 10**15})
    waiting = await wait_with(plain("g", "ab")[0])
    await store.groups.delete("g")
    waiters.recheck("g")
    with pytest.raises(GatewayError, match="deleted"):
        await waiting


async def test_a_waiter_may_be_told_twice(store, waiters, wait_with):
    waiting, cohort = await wait_with(plain("g", "ab")[0]), await finish(store)
    for _ in range(2):
        waiters.deliver(cohort)
    assert await waiting == cohort


async def test_a_waiter_whose_slot_holds_another_answer_gets_no_cohort(store, waiters, wait_with):
    waiting = await wait_with(plain("g", "ab")[0])
    await store.redis.delete(f"{store.prefix}cohort:g")
    await finish(store, "xy")
    waiters.recheck("g")
    assert await waiting is None


async def test_a_read_that_fails_in_any_way_is_passed_on(store, waiters, wait_with):
    waiting = await wait_with(plain("g", "ab")[0])
    await store.redis.hset(f"{store.prefix}cohort:g", "created", "soon")
    waiters.recheck("g")
    with pytest.raises(ValueError, match="soon"):
        await waiting


async def test_a_long_poll_gets_the_rewards_of_a_cohort_that_was_deleted_as_it_finished(store, reads, waiters):
    await store.fill("g")
    polling = asyncio.create_task(CohortQueries(reads, waiters).cohort("g", 0, wait_s=20))
    await until(lambda: reads.count)
    cohort = await finish(store)
    await store.groups.delete("g")
    waiters.deliver(cohort)
    assert (await polling).cohort.result.rewards == [1.0, 2.0]


async def test_past_an_outages_limit_only_finished_cohorts_can_be_polled(store, waiters):
    await finish(store)
    await store.fill("unfinished")
    store.store.availability.note_failure("It refuses writes.", refuses_writes=True)
    queries = CohortQueries(store.groups, waiters)
    assert (await queries.cohort("g", 0, wait_s=0)).cohort.state == "completed"
    with pytest.raises(StoreUnavailable, match="refuses writes"):
        await queries.cohort("unfinished", 0, wait_s=0)
