"""The store's own classes on a real Redis, with no gateway around them."""

import asyncio
import contextlib

from genrm_gateway.rollouts.rollout import RowLimits, read_rollout
from genrm_gateway.scoring.comparison import Comparison
from genrm_gateway.scoring.verdict import Verdict
from genrm_gateway.settings import Settings
from genrm_gateway.store.connection import connect
from genrm_gateway.store.groups import Groups
from genrm_gateway.store.leases import Leases
from genrm_gateway.store.link import Link
from genrm_gateway.store.records import Result
from genrm_gateway.store.scripts import key_prefix
from tests.rig.rows import new_id, plain

GOOD = Comparison(Verdict(4, 2, 2))


def result_of(rewards):
    return Result(rewards, rewards, rewards)


class Store:
    def __init__(self, url, **settings):
        self.settings = Settings(judge_urls=["http://127.0.0.1:1/v1"], **{"namespace": new_id()} | settings)
        self.finished = []
        prefix = key_prefix(self.settings.namespace)
        self.link = Link(connect(url), prefix, with_texts=False, on_finished=self.finished.append)
        self.redis = self.link.connection.redis
        self.groups = Groups(self.link, self.settings)
        self.leases = Leases(self.link, self.settings.lease_s)

    async def __aenter__(self):
        self._task = asyncio.create_task(self.link.run())
        return self

    async def __aexit__(self, *_):
        self._task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await self._task
        await self.link.connection.close()

    async def submit(self, row):
        return await self.groups.submit(read_rollout(row, RowLimits(4, 256)), None)

    async def fill(self, group, texts="ab", **fields):
        return [(await self.submit(row)).outcome for row in plain(group, texts, **fields)]

    async def claim(self, room=1000):
        return (await self.leases.claim(room))[0]

    async def dossier(self, group, attempt=0):
        return (await self.groups.read(group, attempt, with_comparisons=True)).dossier

    async def keys(self):
        """The namespace's keys without their prefix, and the time left to each in milliseconds."""
        names = [name for name in await self.redis.keys() if name.startswith(self.link.prefix)]
        return {name.removeprefix(self.link.prefix): await self.redis.pttl(name) for name in names}
