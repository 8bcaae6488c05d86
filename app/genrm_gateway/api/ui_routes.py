"""The status page: static files that hold no data, so they need no API key. The page reads /v1 like any client."""

from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from genrm_gateway.errors import NotFound

router = APIRouter(include_in_schema=False)

_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".json": "application/json",
    ".svg": "image/svg+xml",
}
# Read once, so that no request names a path on disk, and an upgrade under a running gateway mixes no versions.
_FILES = {
    file.name: (file.read_bytes(), _MEDIA_TYPES[file.suffix])
    for file in Path(__file__).with_name("ui").iterdir()
    if file.suffix in _MEDIA_TYPES
}
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


@router.get("/ui")
async def page() -> Response:
    return _serve("index.html")


@router.get("/ui/")
@router.get("/ui/index.html")
async def page_by_another_name() -> Response:
    """The address is relative, like all of the page's, since a proxy may have put a prefix before it."""
    return RedirectResponse("../ui")


@router.get("/ui/{name}")
async def page_file(name: str) -> Response:
    if name not in _FILES:
        raise NotFound("The status page has no such file. The page itself is at /ui.")
    return _serve(name)


def _serve(name: str) -> Response:
    content, media_type = _FILES[name]
    return Response(content, media_type=media_type, headers=_HEADERS)
