"""`relay` stands between a client and a real gateway, to see the requests and to spoil some."""

import pytest
from aiohttp import ClientConnectionError, web
from yarl import URL

from genrm_gateway import AsyncClient


class Relay:
    def __init__(self, http, target):
        self.http, self.target = http, target
        self.requests, self.connections = [], set()
        self.before = self.after = None  # async functions of the request; a reply that they return is sent instead

    def bodies(self):
        return [body for path, body in self.requests if path == "/v1/rollouts"]

    async def handle(self, request):
        body = await request.read()
        self.requests.append((request.path, body))
        self.connections.add(request.transport)
        if self.before and (reply := await self.before(request)) is not None:
            return reply
        try:
            url = URL(self.target + request.raw_path, encoded=True)
            async with self.http.request(request.method, url, data=body) as answer:
                reply = web.Response(status=answer.status, body=await answer.read(), content_type="application/json")
        except ClientConnectionError:
            return web.Response(status=502)
        spoiled = await self.after(request) if self.after else None
        return reply if spoiled is None else spoiled


@pytest.fixture
async def relay(http, api):
    relay = Relay(http, api.url)
    app = web.Application(client_max_size=2**26)
    app.router.add_route("*", "/{path:.*}", relay.handle)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    relay.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield relay
    await runner.cleanup()


@pytest.fixture
async def client(api):
    async with AsyncClient(api.url) as client:
        yield client


@pytest.fixture
async def relayed(relay):
    async with AsyncClient(relay.url) as client:
        yield client
