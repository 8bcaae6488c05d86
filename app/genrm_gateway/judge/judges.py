"""The judges of all profiles. Those that name the same URL share its limit, its load and its waiting calls."""

import asyncio
from collections.abc import Hashable, Sequence

from genrm_gateway.judge.endpoint import Endpoint, safe_names
from genrm_gateway.judge.judge import Judge
from genrm_gateway.judge.models import Models
from genrm_gateway.judge.pool import Pool
from genrm_gateway.judge.replica import Replica, Server
from genrm_gateway.judge.transport import Transport
from genrm_gateway.settings import Profile

_LISTING_PERIOD_S = 4.0  # with the 5 s that a listing may take, a new name is known within 10 s


class Judges:
    def __init__(self, profiles: Sequence[Profile], workers: int, transport: Transport) -> None:
        replicas, pool = replicas_by_profile(profiles, workers), Pool()
        self._all = list(dict.fromkeys(replica for each in replicas.values() for replica in each))
        self._models = Models(self._all, transport, pool)
        self._judges = {
            profile.name: Judge(profile, replicas[profile.name], pool, self._models, transport) for profile in profiles
        }
        followed = (judge.replicas for judge in self._judges.values() if judge.needs_listings)
        self._followed = list(dict.fromkeys(replica for each in followed for replica in each))

    def __getitem__(self, profile: str | None) -> Judge:
        return self._judges[profile]

    @property
    def replicas(self) -> list[Replica]:
        """Each URL once, with the health that was learnt last, by whichever profile."""
        latest: dict[Server, Replica] = {}
        for replica in self._all:
            if replica.heard_at > latest.setdefault(replica.server, replica).heard_at:
                latest[replica.server] = replica
        return list(latest.values())

    async def start(self) -> None:
        """Take a brief first look at /models. A judge that is down does not hold up the start."""
        if self._followed:
            await self._models.glance(self._followed)

    async def follow_models(self) -> None:
        """Keep the listings up to date, until cancelled."""
        try:
            async with asyncio.TaskGroup() as followers:
                for replica in self._followed:
                    followers.create_task(self._follow(replica))
                await asyncio.Event().wait()
        finally:
            self._models.cancel_requests()

    async def _follow(self, replica: Replica) -> None:
        while True:
            await asyncio.sleep(_LISTING_PERIOD_S)
            await self._models.refresh([replica])


def replicas_by_profile(profiles: Sequence[Profile], workers: int) -> dict[str | None, list[Replica]]:
    """Profiles that ask a URL in the same way get the same `Replica`, and so learn of its health together."""
    names = safe_names(url for profile in profiles for url in profile.judge.judge_urls)
    servers: dict[str, Server] = {}
    shared: dict[Hashable, Replica] = {}

    def replica_at(url: str, profile: Profile) -> Replica:
        if url not in servers:
            servers[url] = Server(names[url], profile.judge.judge_max_concurrency // workers)
        endpoint, rules = Endpoint(url, profile.judge), profile.rules
        way = (url, frozenset(endpoint.headers.items()), endpoint.proxy, rules.judge_api, rules.judge_model)
        return shared.setdefault(way, Replica(servers[url], endpoint))

    return {profile.name: [replica_at(url, profile) for url in profile.judge.judge_urls] for profile in profiles}
