"""Where a gateway is, and how long to put up with its absence."""

from dataclasses import dataclass, field

import httpx

DEFAULT_URL = "http://127.0.0.1:8400"
DEFAULT_OUTAGE_TIMEOUT_S = 120.0


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: str = field(repr=False)
    api_key: str | None = field(repr=False)
    outage_timeout_s: float

    def __post_init__(self) -> None:
        try:
            url = httpx.URL(self.url)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise ValueError(f"{self.shown!r} is not a gateway's URL. Give one like {DEFAULT_URL}.")
        if self.api_key and not self.api_key.strip().isprintable():
            raise ValueError("api_key holds a line break or another control character. Pass the key alone.")
        if not self.outage_timeout_s >= 0:
            raise ValueError(f"outage_timeout_s must be at least 0, not {self.outage_timeout_s}.")

    @property
    def shown(self) -> str:
        """The URL without its password."""
        scheme, slashes, rest = str(self.url).rpartition("://")
        return scheme + slashes + rest.rpartition("@")[2]

    @property
    def headers(self) -> dict[bytes, bytes]:
        key = (self.api_key or "").strip()
        return {b"content-type": b"application/json"} | ({b"authorization": f"Bearer {key}".encode()} if key else {})
