"""POST /verify, in plain ASGI. Every row passes here, and needs none of what FastAPI's routing does for its cost."""

import asyncio
import contextlib

from starlette.types import Receive, Scope, Send

from genrm_gateway.api.echo import echo
from genrm_gateway.api.requests import UntilDisconnect, body_chunks
from genrm_gateway.api.spool import HeldBody, Spool
from genrm_gateway.cohorts.gateway import Gateway

_SLOW_READER_S = 1


class Verify:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gateway: Gateway = scope["state"]["gateway"]
        spool: Spool = scope["state"]["spool"]
        body = HeldBody(spool)
        try:
            async for chunk in body_chunks(scope, receive, gateway.settings.max_body_mb):
                body.add(chunk)
                del chunk
            with UntilDisconnect(receive):
                cohort, slot = await gateway.intake.verify(body.row)
            if not body.spilled:
                return await _reply(send, echo(body.fields(), cohort, slot), more=False)
            # A whole step's rows may wake at once. Only a few at a time come back from the files, and each keeps
            # its turn until its socket has taken it, so that the replies do not pile up in memory.
            async with spool.readers:
                await _reply(send, echo(body.fields(), cohort, slot), more=True)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_SLOW_READER_S):
                        await send({"type": "http.response.body", "more_body": True})
            await send({"type": "http.response.body"})
        finally:
            body.release()


async def _reply(send: Send, content: bytes, *, more: bool) -> None:
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(content))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": content, "more_body": more})
