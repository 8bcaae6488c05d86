"""Talking to the processes under test, and waiting on what they report."""

import asyncio
import inspect
import json
from typing import Any, NamedTuple
from urllib.parse import quote

from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from tests.rig.rows import new_id, plain


class Reply(NamedTuple):
    status: int
    body: Any


async def until(condition, timeout_s=30):
    """Wait for a plain or async function to return something true, and return that."""
    async with asyncio.timeout(timeout_s):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.01)


def rewards(replies):
    assert [(reply.status, reply.body.get("mask_sample")) for reply in replies] == [(200, False)] * len(replies), (
        replies
    )
    return [reply.body["reward"] for reply in replies]


def cohort_path(group, attempt=0):
    return f"/v1/cohorts/{quote(group, safe='')}/{attempt}"


class Server:
    def __init__(self, http, process):
        self.http, self.process, self.url = http, process, process.url

    async def call(self, method, path, body=None, **options):
        data = json.dumps(body).encode() if isinstance(body, dict | list) else body
        async with self.http.request(method, URL(self.url + path, encoded=True), data=data, **options) as reply:
            text = await reply.text()
        return Reply(reply.status, json.loads(text) if "json" in reply.content_type and text else text)

    async def get(self, path, **options):
        return await self.call("GET", path, **options)

    async def post(self, path, body=None, **options):
        return await self.call("POST", path, body, **options)


class Api(Server):
    async def verify(self, row):
        return await self.post("/verify", row)

    async def verify_all(self, rows):
        return await asyncio.gather(*map(self.verify, rows))

    async def park(self, *rows):
        """Post rows to /verify, and return their tasks once they all wait."""
        before = await self.metric("genrm_waiters")
        tasks = [asyncio.create_task(self.verify(row)) for row in rows]

        async def all_wait():
            assert not any(task.done() for task in tasks), [task.result() for task in tasks if task.done()]
            return await self.metric("genrm_waiters") >= before + len(rows)

        await until(all_wait)
        return tasks

    async def submit(self, rows):
        status, body = await self.post("/v1/rollouts", {"rows": rows})
        assert status == 200, body
        return body["results"]

    async def cohort(self, group, attempt=0, wait=0):
        return (await self.get(f"{cohort_path(group, attempt)}?wait={wait}")).body

    async def scored(self, texts, **fields):
        """The finished cohort of these answers."""
        await self.submit(plain(group := new_id(), list(texts), **fields))
        return await self.cohort(group, wait=30)

    async def stats(self):
        return (await self.get("/v1/stats")).body

    async def metric(self, name, **labels):
        families = text_string_to_metric_families((await self.get("/metrics")).body)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


class JudgeControl(Server):
    async def set(self, **script):
        assert (await self.post("/control", script)).status == 200

    async def seen(self):
        return (await self.get("/control")).body

    async def calls(self):
        return (await self.seen())["calls"]

    async def release(self):
        await self.post("/release")

    async def until(self, **wanted):
        """Wait until it reports these figures, such as `calls=4` or `in_flight=0`."""

        async def reached():
            return wanted.items() <= (await self.seen()).items()

        await until(reached)
