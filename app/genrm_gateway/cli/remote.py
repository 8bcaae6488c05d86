"""Asking a running gateway, for the subcommands that do."""

import argparse
import os
from typing import Any

import httpx

from genrm_gateway.client.endpoint import DEFAULT_URL, Endpoint
from genrm_gateway.errors import CannotStart, GatewayError

_TIMEOUT_S = 150  # a reset may wait for store_outage_timeout_s


def default_url() -> str:
    port = os.environ.get("GENRM_PORT")
    return f"{DEFAULT_URL.rpartition(':')[0]}:{port}" if port else DEFAULT_URL


def add_url_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--url",
        default=default_url(),
        help="the gateway (default: %(default)s); its API key is read from GENRM_API_KEY",
    )


def endpoint_at(url: str) -> Endpoint:
    try:
        return Endpoint(url, os.environ.get("GENRM_API_KEY"))
    except ValueError as error:
        raise CannotStart(str(error)) from None


def ask(method: str, url: str, path: str, **query: Any) -> Any:
    """The reply's JSON, if it has any. Raises GatewayError with a line fit for a terminal."""
    endpoint = endpoint_at(url)
    try:
        with endpoint.connect(httpx.Client) as http:
            reply = http.request(method, path, params=query, timeout=_TIMEOUT_S)
        body = reply.json() if reply.content else None
        if reply.is_success:
            return body
        advice = " This command reads it from GENRM_API_KEY." if reply.status_code == httpx.codes.UNAUTHORIZED else ""
        raise GatewayError(f"{body['detail']}{advice}", body["code"])  # type: ignore[index]
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        advice = "Start one, or pass --url http://HOST:PORT."
        detail = f"Cannot reach a gateway at {endpoint.shown} ({type(error).__name__}). {advice}"
        raise GatewayError(detail, "unreachable") from None
    except (ValueError, KeyError, TypeError):
        raise GatewayError(f"What answers at {endpoint.shown} is not a gateway. Check --url.", "unreachable") from None
