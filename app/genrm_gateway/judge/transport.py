"""HTTP to a judge, and what each kind of failure means. Not httpx: its pool slows badly past a few hundred calls."""

import asyncio
import base64
import contextlib
import math
import time
from email.utils import parsedate_to_datetime
from typing import Any

import aiohttp
import msgspec

from genrm_gateway.errors import InvalidRow, JudgeFailed
from genrm_gateway.judge.apis import says_overflow
from genrm_gateway.judge.replica import Replica
from genrm_gateway.rollouts.codec import decode, whole_text
from genrm_gateway.settings import Settings

# What follows this in a reason is the judge's own text. It may quote the prompt, so logs leave it out.
QUOTE_MARK = " It said: "

_QUOTE_LENGTH = 400
_CONNECT_TIMEOUT_S = 10
_KEEP_ALIVE_S = 4  # vLLM closes an idle connection after 5 s, and a call sent just then would fail
_ADVICE = {
    401: "Check judge_api_key.",
    403: "Check judge_api_key.",
    404: "Check judge_urls, judge_api and judge_model.",
}


class JudgeUnavailable(Exception):
    """Trouble that may pass."""

    def __init__(self, reason: str, retry_after_s: float = 0) -> None:
        super().__init__(reason)
        self.retry_after_s = retry_after_s


class JudgeSilent(JudgeUnavailable):
    """It took the call, and gave no reply in time."""


class JudgeRefused(JudgeFailed):
    """Trouble that asking again will not mend."""


class ContextOverflow(Exception):
    pass


class Transport:
    def __init__(self, settings: Settings) -> None:
        self._api_key = settings.judge_api_key.get_secret_value() if settings.judge_api_key else None
        self._timeout_s = settings.judge_request_timeout_s
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_S),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_TIMEOUT_S),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(self, replica: Replica, path: str, body: dict[str, Any] | None = None) -> Any:
        """POST `body`, or GET without one. Returns the reply's JSON, or None if it is not JSON."""
        url = replica.url + path
        headers = {"content-type": "application/json"}
        if credential := self._credential(replica):
            headers["authorization"] = credential
        method, data = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        try:
            async with (
                asyncio.timeout(self._timeout_s),
                self._session.request(method, url, data=data, headers=headers, allow_redirects=False) as reply,
            ):
                content = await reply.read()
        except (aiohttp.ClientError, OSError) as error:
            raise self._no_reply(url, error) from None
        if reply.status != 200:
            raise self._trouble(replica, url, reply, content.decode(errors="replace"))
        with contextlib.suppress(InvalidRow):
            return decode(content)

    def _credential(self, replica: Replica) -> str | None:
        if replica.login:
            return f"Basic {base64.b64encode(':'.join(replica.login).encode()).decode()}"
        return self._api_key and f"Bearer {self._api_key}"

    def _no_reply(self, url: str, error: Exception) -> JudgeUnavailable:
        if type(error) is TimeoutError:
            limit = f"judge_request_timeout_s ({self._timeout_s:g} s)"
            return JudgeSilent(f"The judge at {url} timed out: no reply within {limit}.")
        # Only an OS error's text is shown: aiohttp's others may print the request's headers.
        cause = error if isinstance(error, OSError) else type(error).__name__
        return JudgeUnavailable(f"The judge at {url} could not be reached ({cause}).")

    def _trouble(self, replica: Replica, url: str, reply: aiohttp.ClientResponse, text: str) -> Exception:
        status, headline = reply.status, f"The judge at {url} answered HTTP {reply.status}."
        quote = self._quote(replica, text)
        if status in (408, 429) or status >= 500:
            return JudgeUnavailable(headline + quote, _seconds_from_now(reply.headers.get("retry-after")))
        if says_overflow(status, text):
            return ContextOverflow(quote)
        return JudgeRefused(f"{headline} {_ADVICE.get(status, 'Check judge_api and the sampling settings.')}{quote}")

    def _quote(self, replica: Replica, text: str) -> str:
        credential = (self._credential(replica) or "").partition(" ")[2]
        for secret in filter(None, (credential, self._api_key, replica.login and replica.login[1])):
            text = text.replace(secret, "***")
        text = " ".join(whole_text(text[:_QUOTE_LENGTH]).split())
        return text and QUOTE_MARK + text


def _seconds_from_now(retry_after: str | None) -> float:
    if retry_after is None:
        return 0
    try:
        seconds = float(retry_after)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(retry_after).timestamp() - time.time()
        except (ValueError, OverflowError):
            return 0
    return max(seconds, 0) if math.isfinite(seconds) else 0
