"""Asking a running gateway, for the subcommands that do."""

import argparse
import os
from typing import Any

import httpx

from genrm_gateway.errors import GatewayError

_TIMEOUT_S = 150  # a reset may wait for store_outage_timeout_s


def add_url_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--url",
        default=f"http://127.0.0.1:{os.environ.get('GENRM_PORT') or 8400}",
        help="the gateway (default: %(default)s); its API key is read from GENRM_API_KEY",
    )


def api_key() -> str | None:
    return os.environ.get("GENRM_API_KEY", "").strip() or None


def ask(method: str, url: str, path: str, **query: Any) -> Any:
    """The reply's JSON, if it has any. Raises GatewayError with a line fit for a terminal."""
    scheme, slashes, rest = url.rpartition("://")
    shown = scheme + slashes + rest.rpartition("@")[2]
    headers = {"authorization": f"Bearer {key}"} if (key := api_key()) else {}
    try:
        reply = httpx.request(method, url.rstrip("/") + path, params=query, headers=headers, timeout=_TIMEOUT_S)
        body = reply.json() if reply.content else None
        if reply.is_success:
            return body
        advice = " This command reads it from GENRM_API_KEY." if reply.status_code == httpx.codes.UNAUTHORIZED else ""
        raise GatewayError(f"{body['detail']}{advice}", body["code"])  # type: ignore[index]
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        detail = (
            f"Cannot reach a gateway at {shown} ({type(error).__name__}). Start one, or pass --url http://HOST:PORT."
        )
        raise GatewayError(detail, "unreachable") from None
    except (ValueError, KeyError, TypeError):
        raise GatewayError(f"What answers at {shown} is not a gateway. Check --url.", "unreachable") from None
