"""Where a replica's requests go, which secrets they carry, and how those are kept out of messages."""

import base64
import json
from collections.abc import Iterable, Iterator
from urllib.parse import SplitResult, quote, unquote, unquote_plus, urlsplit

from yarl import URL

from genrm_gateway.judge_settings import JudgeSettings

_QUOTE_LENGTH = 400
_SHORTEST_SECRET = 4  # of header and query values: hiding a value such as "1" would only garble the quote


class Endpoint:
    """One judge URL, with the headers and the proxy of one profile."""

    def __init__(self, url: str, settings: JudgeSettings) -> None:
        self.headers = _headers(urlsplit(url), settings)
        self.proxy = settings.judge_proxy.get_secret_value() if settings.judge_proxy else None
        self._base = _bare(url)
        self._query = urlsplit(url).query
        self._addresses: dict[str, URL] = {}
        spellings = {spelling for secret in _secrets(urlsplit(url), settings) for spelling in _spellings(secret)}
        self._secrets = sorted(filter(None, spellings), key=len, reverse=True)  # one may contain another

    def address(self, path: str) -> URL:
        """The URL to request. It holds the query exactly as given, so it must never be shown."""
        if path not in self._addresses:
            query = self._query and f"?{self._query}"
            self._addresses[path] = URL(f"{URL(self._base + path)}{query}", encoded=True)
        return self._addresses[path]

    def quote(self, text: str) -> str:
        """The start of what the judge said, on one line, without any secret that it may have echoed."""
        start = self.without_secrets(text).lstrip()[:_QUOTE_LENGTH]  # cut last, or half a secret could remain
        return " ".join("".join(each if each.isprintable() else " " for each in start).split())

    def without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text


def safe_names(urls: Iterable[str]) -> dict[str, str]:
    """A name for each URL that is safe to show. URLs that differ only in login or query are numbered."""
    names: dict[str, str] = {}
    for url in dict.fromkeys(urls):
        name = _bare(url)
        earlier = sum(_bare(other) == name for other in names)
        names[url] = f"{name}#{earlier + 1}" if earlier else name
    return names


def _bare(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _headers(url: SplitResult, settings: JudgeSettings) -> dict[str, str]:
    headers = {"content-type": "application/json"}
    if login := _login(url):
        headers["authorization"] = f"Basic {login}"
    elif settings.judge_api_key:
        headers["authorization"] = f"Bearer {settings.judge_api_key.get_secret_value()}"
    return headers | {name.lower(): value.get_secret_value() for name, value in settings.judge_headers.items()}


def _login(url: SplitResult) -> str:
    if "@" not in url.netloc:
        return ""
    return base64.b64encode(f"{unquote(url.username or '')}:{unquote(url.password or '')}".encode()).decode()


def _secrets(url: SplitResult, settings: JudgeSettings) -> Iterator[str]:
    proxy = urlsplit(settings.judge_proxy.get_secret_value() if settings.judge_proxy else "")
    for each in (url, proxy):
        password = each.password or each.username or ""  # a token may stand alone, in the place of the user
        yield from (_login(each), password, unquote(password))
    if settings.judge_api_key:
        yield settings.judge_api_key.get_secret_value()
    values = [value.get_secret_value() for value in settings.judge_headers.values()]
    values += [value.partition(" ")[2] for value in values]  # the token of "Bearer TOKEN"
    in_query = [pair.split("=", 1)[-1] for pair in url.query.split("&")]
    values += [*in_query, *map(unquote_plus, in_query)]
    yield from (value for value in values if len(value) >= _SHORTEST_SECRET)


def _spellings(secret: str) -> tuple[str, ...]:
    in_json = json.dumps(secret)[1:-1]
    return secret, in_json, in_json.replace("/", "\\/"), quote(secret, safe="")
