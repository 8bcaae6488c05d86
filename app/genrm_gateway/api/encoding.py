"""JSON replies of any size, written without holding up other requests."""

import asyncio
from collections.abc import Callable
from typing import Any

import msgspec
from fastapi import Response

_ITEMS_AT_ONCE = 1000

Build = Callable[[], dict[str, Any]]


def json_response(body: bytes) -> Response:
    return Response(body, media_type="application/json")


async def encoded(build: Build, items: int) -> bytes:
    """The JSON of what `build` returns. `items` is about how many entries that has."""
    if items <= _ITEMS_AT_ONCE:
        return msgspec.json.encode(build())
    return await asyncio.to_thread(_in_pieces, build)


def _in_pieces(build: Build) -> bytes:
    """The event loop gets no turn during one call of the encoder, so each list item has a call of its own."""
    fields = {
        name: [msgspec.Raw(msgspec.json.encode(item)) for item in value] if isinstance(value, list) else value
        for name, value in build().items()
    }
    return msgspec.json.encode(fields)
