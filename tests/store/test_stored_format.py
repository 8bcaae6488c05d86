"""What a release stored opens whole in every later one. format_1.json came from a real store: never regenerate it."""

import json
import re
from pathlib import Path

from tests.rig.http import cohort_path, rewards
from tests.rig.redis_variants import client
from tests.rig.rows import cohort, expected, row


def restore(redis, name):
    """As if its gateway had been killed a minute ago."""
    text, store = Path(__file__).with_name(name).read_text(), client(redis)
    shift = (store.time()[0] - 60) * 10**6 - json.loads(text)["time_us"]
    dump = json.loads(re.sub(r"\b\d{16}\b", lambda time: str(int(time[0]) + shift), text))
    write = {"string": store.set, "zset": store.zadd, "hash": lambda key, value: store.hset(key, mapping=value)}
    for key, entry in dump["keys"].items():
        write[entry["type"]](key, entry["value"])
        if entry["ttl_ms"] > 0:
            store.pexpire(key, entry["ttl_ms"])


async def test_format_1_opens_in_every_state_and_no_stored_verdict_is_asked_again(own_gateway, redis, judge):
    restore(redis, "format_1.json")
    api = own_gateway(redis)
    without_ids = [row(None, slot, extra={"_ng_task_index": 7}) for slot in range(4)]
    assert (await api.post(f"{cohort_path('failed')}/retry")).status == 200
    for rows in (cohort("done", attempt=1), without_ids, cohort("failed"), cohort("judging"), cohort("collecting")):
        assert rewards(await api.verify_all(rows)) == expected(rows)
    assert await judge.calls() == 1 + 1 + 4

    replaced, masked = await api.cohort("done"), await api.cohort("masked")
    assert (replaced["state"], replaced["missing"]) == ("superseded", [2, 3])
    assert [reward is None for reward in masked["rewards"]] == [True, False, False, False]
    assert [pair["trouble"] for pair in masked["troubles"]] == ["overflow"] * 2
    assert len((await api.get("/v1/cohorts")).body["cohorts"]) == 7
