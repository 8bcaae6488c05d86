"""Concurrent calls on one client share requests, and spoil nothing for each other."""

import asyncio
import json

import pytest
from aiohttp import web

from genrm_gateway import AsyncClient, Client, GatewayError, make_groups
from tests.rig.http import until
from tests.rig.rows import expected, new_id, plain


def one_call_a_row(client, rows):
    return [asyncio.create_task(client.score([row])) for row in rows]


async def rewards(calls):
    return [score.reward for scores in await asyncio.gather(*calls) for score in scores]


def polls(relay):
    return [path for path, _ in relay.requests if path.startswith("/v1/cohorts/")]


def hold_requests(relay, prefix, hook="before"):
    """Returns two events: that such a request has come, and the one that lets it go on."""
    arrived, released = asyncio.Event(), asyncio.Event()

    async def hold(request):
        if request.path.startswith(prefix):
            arrived.set()
            await released.wait()

    setattr(relay, hook, hold)
    return arrived, released


async def test_one_row_calls_share_one_submission_and_one_poll_a_cohort(relay, relayed):
    groups = [plain(new_id(), "abcd") for _ in range(8)]
    calls = one_call_a_row(relayed, [row for rows in groups for row in rows])
    assert await rewards(calls) == expected(groups[0]) * 8
    assert len(relay.bodies()) == 1 and len(polls(relay)) < 16


async def test_groups_that_run_together_share_their_submissions(relay, relayed):
    async def generate(row):
        return f"answer {row['_ng_rollout_index']}"

    await asyncio.gather(*(relayed.run_group(group, generate) for group in make_groups([{"prompt": "p"}] * 40, 2)))
    assert len(relay.bodies()) <= 2


@pytest.mark.parametrize("during", ["/v1/stats", "/v1/rollouts", "/v1/cohorts/"])
async def test_cancelling_the_caller_that_started_a_request_spoils_no_other(relay, relayed, during):
    arrived, released = hold_requests(relay, during)
    rows = plain("g", "ab")
    cancelled, *others = one_call_a_row(relayed, [rows[0], *rows])
    await arrived.wait()
    cancelled.cancel()
    await asyncio.wait([cancelled])
    released.set()
    assert await rewards(others) == expected(rows)


async def test_the_queued_rows_of_a_cancelled_caller_are_not_sent(relay, relayed):
    arrived, released = hold_requests(relay, "/v1/stats")
    cancelled, *others = one_call_a_row(relayed, plain("unwanted", "ab")[:1] + plain("g", "ab"))
    await arrived.wait()
    cancelled.cancel()
    released.set()
    await rewards(others)
    assert b"unwanted" not in b"".join(relay.bodies())


@pytest.mark.parametrize("during", ["/v1/rollouts", "/v1/cohorts/"])
async def test_a_caller_that_comes_as_the_last_one_leaves_gets_a_request_of_its_own(relay, relayed, during):
    arrived, released = hold_requests(relay, during)
    leaving = asyncio.create_task(relayed.score(rows := plain("g", "ab")))
    await arrived.wait()
    leaving.cancel()
    coming = asyncio.create_task(relayed.score(rows))
    released.set()
    assert await rewards([coming]) == expected(rows)


@pytest.mark.parametrize(("status", "code"), [(413, "body_too_large"), (422, "invalid_request"), (500, "bug")])
async def test_a_row_that_gets_its_whole_batch_refused_fails_only_its_caller(relay, relayed, status, code):
    async def refuse(request):
        if b"poison" in await request.read():
            return web.json_response({"detail": "No.", "code": code}, status=status)
        return None

    relay.before, rows = refuse, plain("g", "abcd")
    calls = one_call_a_row(relayed, [*rows[:3], *plain("h", ["poison"]), rows[3]])
    refused = calls.pop(3)
    assert await rewards(calls) == expected(rows)
    assert refused.exception().code == code


async def test_a_conflicting_row_fails_only_its_caller(client):
    rows = plain("g", "ab")
    first, conflicting, second = one_call_a_row(client, [rows[0], rows[0] | {"response": "z"}, rows[1]])
    assert await rewards([first, second]) == expected(rows)
    assert conflicting.exception().code == "slot_conflict"


async def test_a_later_attempt_does_not_overtake_an_earlier_call_with_many_rows(client):
    earlier = asyncio.create_task(client.score(plain("filler", "ab") * 400 + plain("g", "ab")[:1]))
    later = asyncio.create_task(client.score(rows := plain("g", "cd", group_attempt=1)))
    assert await rewards([later]) == expected(rows)
    assert (await earlier)[-1].failure == "superseded"  # had it come second, it would have been refused as stale


async def test_a_poll_from_before_a_row_was_accepted_does_not_make_it_look_lost(api, relay, relayed, monkeypatch):
    monkeypatch.setattr("genrm_gateway.client.routes._POLL_ROUND_S", 0.1)
    answered, released = hold_requests(relay, "/v1/cohorts/", hook="after")
    rows = plain("g", "ab")
    calls = one_call_a_row(relayed, rows[:1])
    await answered.wait()
    calls += one_call_a_row(relayed, rows[1:])
    await until(lambda: len(relayed._routes()._shared_polls["g", 0]._waiters) == 2)
    released.set()
    assert await rewards(calls) == expected(rows)
    assert len(relay.bodies()) == 2


async def test_batches_keep_to_the_number_of_rows_that_the_gateway_reports(api, relay, relayed):
    async def report(request):
        return web.json_response(await api.stats() | {"max_batch_rows": 3}) if request.path == "/v1/stats" else None

    relay.before, rows = report, plain("g", "abcdefg")
    assert await rewards(one_call_a_row(relayed, rows)) == expected(rows)
    assert [len(json.loads(body)["rows"]) for body in relay.bodies()] == [3, 3, 1]


async def test_all_callers_give_up_on_a_cohort_that_cannot_be_read(relay):
    async def refuse(request):
        if request.path.startswith("/v1/cohorts/"):
            return web.json_response({"detail": "Redis refuses writes.", "code": "store_unavailable"}, status=503)
        return None

    relay.before = refuse
    async with AsyncClient(relay.url, outage_timeout_s=0.2) as client:
        calls = one_call_a_row(client, [row for _ in range(50) for row in plain(new_id(), "abc")[:2]])
        errors = await asyncio.gather(*calls, return_exceptions=True)
    assert {(isinstance(error, GatewayError), error.code) for error in errors} == {(True, "store_unavailable")}


async def test_both_clients_give_the_gateways_stats(api, client):
    fingerprint = (await api.stats())["scoring_fingerprint"]
    assert (
        (await client.stats())["scoring_fingerprint"] == Client(api.url).stats()["scoring_fingerprint"] == fingerprint
    )
