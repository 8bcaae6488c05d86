"""POST /verify, in plain ASGI. Every row passes here, and needs none of what FastAPI's routing does for its cost."""

import asyncio
from typing import Any

from starlette.types import Message, Receive, Scope, Send

from genrm_gateway.api.echo import echo
from genrm_gateway.api.protocol import GatewayProtocol
from genrm_gateway.api.replies import PIECE_BYTES, LargeReply, find
from genrm_gateway.api.requests import body_chunks
from genrm_gateway.api.spool import HeldBytes
from genrm_gateway.cohorts.gateway import Gateway
from genrm_gateway.errors import InvalidRow
from genrm_gateway.rollouts.codec import decode_row, split_around
from genrm_gateway.store.records import Cohort


class Verify:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gateway: Gateway = scope["state"]["gateway"]
        connection: GatewayProtocol = scope["state"]["connection"]
        body = _HeldRow(scope["state"]["spool"])
        try:
            async for chunk in body_chunks(scope, receive, gateway.settings.max_body_mb):
                body.add(chunk)
                del chunk
            connection.cancel_when_lost(asyncio.current_task())
            cohort, slot = await gateway.intake.verify(body.row)
            if body.in_files:
                await body.spool.turn_to_read()
            start, reply = body.reply(cohort, slot)
            if isinstance(reply, LargeReply):
                await reply.send(start, send, connection)
            else:
                await send(start)
                await send({"type": "http.response.body", "body": reply})
        except asyncio.CancelledError:
            if not connection.is_lost():
                raise
        finally:
            connection.cancel_when_lost(None)  # a pipelined request's handler starts only after this
            body.release()


class _HeldRow(HeldBytes):
    """A row's bytes. It is parsed whenever it is needed, since the parsed form is several times as large."""

    __slots__ = ("_names",)

    def row(self) -> dict[str, Any]:
        row = decode_row(self.read())
        for name in ("responses_create_params", "response"):
            if not isinstance(row.get(name), dict):
                raise InvalidRow(f"{name} must be a JSON object, as Gym sends it. Plain rows go to POST /v1/rollouts.")
        self._names = tuple(row)
        return row

    def reply(self, cohort: Cohort, slot: int) -> tuple[Message, bytes | LargeReply]:
        data = self.read()
        fields = split_around(data, "response", self._names)
        content = echo(fields, cohort, slot)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(content))]
        start = {"type": "http.response.start", "status": 200, "headers": headers}
        if len(content) <= PIECE_BYTES:
            return start, content
        echoed = ((field, find(data, field)) for field in fields.values() if len(field) > PIECE_BYTES)
        return start, LargeReply(content, self, echoed)
