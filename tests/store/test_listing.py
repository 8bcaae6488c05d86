import asyncio

from tests.rig.rows import plain
from tests.rig.store import conclude


async def pages(store, order="oldest", **query):
    cursor, found = "", []
    while cursor is not None:
        pieces = [piece async for piece in store.groups.page("", order, cursor, **query)]
        found.append([cohort.group_id for some, _ in pieces for cohort in some])
        cursor = pieces[-1][1]
    return found


async def test_a_search_takes_plain_text_and_looks_at_a_bounded_number_of_cohorts(store):
    groups = ["a.*b", *(f"axb {number}" for number in range(4100)), "x a.*b %d"]
    await asyncio.gather(*(store.submit(plain(group, "ab")[0]) for group in groups))
    assert await pages(store, limit=10, search="a.*b") == [["a.*b"], [], ["x a.*b %d"]]
    assert (await pages(store, limit=2, search="b 40"))[:2] == [["axb 40", "axb 400"], ["axb 401", "axb 402"]]


async def test_a_page_of_large_cohorts_is_read_in_pieces(store):
    for number in range(40):
        await store.submit(plain(str(number), "ab", group_size=256)[0])
    pieces = [len(some) async for some, _ in store.groups.page("", "oldest", "", 39)]
    assert pieces == [16, 16, 7]
    assert await pages(store, limit=39) == [list(map(str, range(39))), ["39"]]


async def test_failures_can_be_listed_by_when_they_failed(store):
    for group in ("old", "new"):
        await store.fill(group)
    for claim in reversed(await store.claim()):
        await conclude(claim, "The judge is down.")
    assert [await store.listed("failed", order) for order in ("newest", "failed_last")] == [
        ["new", "old"],
        ["old", "new"],
    ]


async def test_cohorts_that_fail_in_one_step_are_each_listed_once(store):
    for group in "abc":
        await store.submit(plain(group, "xy")[0])
        await store.make_due("deadlines", group)
    await store.sweep()
    assert sorted(await pages(store, "failed_last", limit=1)) == [["a"], ["b"], ["c"]]
