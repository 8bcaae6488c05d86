"""Rows that arrive together share a call to Redis, and must fare exactly as if each had come alone."""

import asyncio
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genrm_gateway.errors import StoreUnavailable
from tests.rig.http import until
from tests.rig.redis_variants import client, refuse_writes
from tests.rig.rows import plain
from tests.rig.store import BareStore


@pytest.fixture
def calls(store, monkeypatch):
    """How many rows each of the store's calls has carried."""
    sizes, call = [], store.store.call

    def counted(script, traffic, wait_s, items=(), /, **arguments):
        sizes.append(len(items))
        return call(script, traffic, wait_s, items, **arguments)

    monkeypatch.setattr(store.store, "call", counted)
    return sizes


async def outcomes(store, rows):
    return [receipt.outcome for receipt in await asyncio.gather(*map(store.submit, rows))]


async def test_siblings_share_a_call_only_while_no_other_row_comes_between_them(store, calls):
    first, second = plain("first", "abcd"), plain("second", "ab")
    assert await outcomes(store, [*first[:3], *second, first[3]]) == ["accepted"] * 6
    assert calls == [3, 2, 1]


@pytest.mark.parametrize(("texts", "sizes"), [(["short"] * 70, [64, 6]), (["x" * 150_000] * 5, [2, 2, 1])])
async def test_a_call_is_kept_short(store, calls, texts, sizes):
    assert await outcomes(store, plain("g", texts)) == ["accepted"] * len(texts)
    assert calls == sizes


async def test_a_sibling_that_comes_after_the_call_has_gone_gets_another(store, calls):
    assert await store.fill("g") == ["accepted"] * 2
    assert calls == [1, 1]


async def test_a_row_that_opens_the_next_run_of_a_task_brings_its_own_tools(store_with):
    store = await store_with(keep_texts_mb=1)
    rows = [row for text in "ab" for row in plain(None, [text], tools=[{"name": f"tool_{text}"}])]
    receipts = await asyncio.gather(*map(store.submit, rows))
    shown = [await store.groups.read_kept_texts(receipt.cohort) for receipt in receipts]
    assert ["tool_a" in str(texts) for texts in shown] == [True, False]
    assert ["tool_b" in str(texts) for texts in shown] == [False, True]


@pytest.mark.parametrize("turns", [1, 2], ids=["before the call has gone", "after"])
async def test_a_cancelled_row_takes_no_sibling_with_it(store, turns):
    first, second = (asyncio.ensure_future(store.submit(row)) for row in plain("g", "ab"))
    for _ in range(turns):
        await asyncio.sleep(0)
    first.cancel()
    assert (await asyncio.wait_for(second, 10)).outcome == "accepted"


async def test_rows_whose_senders_have_all_gone_are_not_sent_again_after_an_outage(redis, caplog):
    def refusals():
        return client(redis).info("commandstats").get("cmdstat_set", {}).get("rejected_calls", 0)

    async with BareStore(redis.url) as store:
        with refuse_writes(redis):
            gone = [asyncio.ensure_future(store.submit(row)) for row in plain("gone", "ab")]
            await until(refusals)
            for row in gone:
                row.cancel()
            await asyncio.wait(gone)
            before, later = refusals(), asyncio.ensure_future(store.fill("later"))
            await until(lambda: refusals() >= before + 2)  # by now, a try that was on its way has been refused too
        assert await later == ["accepted"] * 2
        assert await store.cohort("gone") is None
    assert "asyncio" not in {record.name for record in caplog.records}


async def test_every_row_of_a_call_hears_of_an_outage(redis):
    async with BareStore(redis.url, store_outage_timeout_s=0.01) as store:
        with refuse_writes(redis):
            errors = await asyncio.gather(*map(store.submit, plain("g", "ab")), return_exceptions=True)
    assert list(map(type, errors)) == [StoreUnavailable] * 2


async def test_every_row_hears_of_a_fault_in_making_the_call(store, monkeypatch):
    monkeypatch.setattr(store.store, "call", None)
    rows = asyncio.gather(*map(store.submit, plain("g", "ab")), return_exceptions=True)
    assert list(map(type, await asyncio.wait_for(rows, 10))) == [TypeError] * 2


@st.composite
def bursts(draw):
    """Runs of siblings, with repeats and conflicts among them."""
    shared = {
        "group_id": draw(st.sampled_from([None, None, "g"])),
        "group_attempt": draw(st.sampled_from([0, 0, 0, 1])),
        "group_size": (size := draw(st.sampled_from([2, 2, 1, 3]))),
        "prompt": "p",
    }
    own = st.tuples(st.integers(0, size - 1), st.sampled_from("abc"))
    return [shared | {"rollout_index": i, "response": text} for i, text in draw(st.lists(own, min_size=2, max_size=10))]


async def contents(store):
    """All that a store holds, with each time blanked."""
    read = {"hash": store.redis.hgetall, "string": store.redis.get, "zset": lambda k: store.redis.zrange(k, 0, -1)}
    held = {}
    for name in await store.keys():
        value = await read[await store.redis.type(key := store.prefix + name)](key)
        held[name] = re.sub(r"\b\d{16}\b", "TIME", str(sorted(value.items()) if isinstance(value, dict) else value))
    return held


@settings(max_examples=60)
@given(st.lists(bursts(), min_size=1, max_size=3), st.sampled_from(["complete", "eager"]))
def test_rows_together_leave_the_same_receipts_and_the_same_store_as_rows_alone(shared_redis, runs, judge_start):
    async def submit(together):
        rows = [row for run in runs for row in run]
        async with BareStore(shared_redis.url, judge_start=judge_start, keep_texts_mb=1) as store:
            got = await asyncio.gather(*map(store.submit, rows)) if together else [await store.submit(r) for r in rows]
            told = [(r.outcome, r.group_attempt, r.cohort and (r.cohort.state, r.cohort.slots)) for r in got]
            return told, await contents(store), [record.cohort.state for record in store.finished]

    assert asyncio.run(submit(together=True)) == asyncio.run(submit(together=False))
