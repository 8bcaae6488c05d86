"""What can happen to a site. Each fault ends with the part back at work. The pauses are the faults' lengths."""

import asyncio
from collections import Counter

from tests.rig.http import JudgeControl


class Site:
    def __init__(self, http, redis, judges, gateways, rng):
        self.redis, self.gateways, self.rng = redis, gateways, rng
        self.judges = [JudgeControl(http, judge) for judge in judges]
        self._asked_of_the_dead = Counter()

    async def script_judges(self):
        for judge in self.judges:
            await judge.set(delay_s=0.2)

    async def pairs_asked(self):
        return sum([await _asked(judge) for judge in self.judges], self._asked_of_the_dead)

    async def kill_judges(self, judges):
        for judge in judges:
            self._asked_of_the_dead += await _asked(judge)
            judge.process.kill()
        await asyncio.sleep(self.rng.uniform(0, 1))
        for judge in judges:
            await asyncio.to_thread(judge.process.start)
            self._asked_of_the_dead += await _asked(judge)  # a new script wipes its record
            await judge.set(delay_s=0.2)


async def _asked(judge):
    return Counter((await judge.get("/pairs")).body["asked"])


async def kill_a_gateway(site):
    gateway = site.rng.choice(site.gateways)
    gateway.kill()
    await asyncio.to_thread(gateway.start)


async def restart_a_gateway(site):
    gateway = site.rng.choice(site.gateways)
    await asyncio.to_thread(gateway.stop)
    await asyncio.to_thread(gateway.start)


async def freeze_a_gateway(site):
    gateway = site.rng.choice(site.gateways)
    gateway.child.suspend()
    await asyncio.sleep(site.rng.uniform(2, 3))  # longer than its leases
    gateway.child.resume()


async def kill_redis(site):
    site.redis.kill()
    await asyncio.sleep(site.rng.uniform(0, 2))
    await asyncio.to_thread(site.redis.start)


async def kill_a_judge(site):
    await site.kill_judges([site.rng.choice(site.judges)])


async def kill_every_judge(site):
    await site.kill_judges(site.judges)


FAULTS = (kill_a_gateway, restart_a_gateway, freeze_a_gateway, kill_redis, kill_a_judge, kill_every_judge)
