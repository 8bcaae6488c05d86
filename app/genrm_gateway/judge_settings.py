"""How a profile's judge is reached. None of this changes a reward, and none of it is stored."""

import json
import re
from typing import Annotated, Any, Literal
from urllib.parse import SplitResult, unquote, urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, field_validator
from yarl import URL

# Commas and spaces part URLs. A comma inside a query does so only if another URL follows it.
_URL_IN_A_LIST = re.compile(r"[^\s,?]+(?:\?(?:(?!,\w+://)\S)*)?")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_FRAMING_HEADERS = ("content-length", "transfer-encoding")
_YEAR_S = 366 * 24 * 3600
Seconds = Annotated[float, Field(gt=0, le=_YEAR_S)]
SecondsOrZero = Annotated[float, Field(ge=0, le=_YEAR_S)]


def _usable_in_a_header(value: SecretStr) -> SecretStr:
    if not ((text := value.get_secret_value()).isascii() and text.isprintable()):
        raise ValueError("use printable ASCII characters, since it travels in an HTTP header")
    return value


HeaderSecret = Annotated[SecretStr, AfterValidator(_usable_in_a_header)]


class JudgeSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    judge_urls: list[str] = Field(default=[], description="The base URLs of the judge's replicas. Required.")
    judge_api_key: HeaderSecret | None = Field(default=None, description="A bearer token for the judge.")
    judge_headers: dict[str, HeaderSecret] = Field(default={}, description="More headers for the judge. Secret.")
    judge_proxy: SecretStr | None = Field(default=None, description="An HTTP proxy's URL for the judge. Secret.")
    judge_start: Literal["complete", "eager"] = Field(
        default="complete", description="Judge a cohort once it is complete, or make each call once its rows exist."
    )
    judge_max_concurrency: int = Field(
        default=1024, ge=1, description="Calls in flight to each judge URL, divided among the workers."
    )
    judge_request_timeout_s: Seconds = Field(default=900, description="The longest that one judge call may take.")
    judge_outage_timeout_s: SecondsOrZero = Field(default=600, description="How long a failing call is tried again.")
    genrm_parse_retry_sleep_s: SecondsOrZero = Field(
        default=0.2, description="The first pause before a call is repeated."
    )

    @field_validator("judge_urls", mode="before")
    @classmethod
    def _list_from_text(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if value.lstrip().startswith("["):
            return json.loads(value)
        return [url.rstrip(",") for url in _URL_IN_A_LIST.findall(value)]

    @field_validator("judge_urls")
    @classmethod
    def _base_urls(cls, urls: list[str]) -> list[str]:
        return list(dict.fromkeys(_base_url(url.strip(), number) for number, url in enumerate(urls, 1)))

    @field_validator("judge_headers", mode="before")
    @classmethod
    def _mapping_from_text(cls, value: Any) -> Any:
        if isinstance(value, str):
            try:
                value = json.loads(value.strip() or "{}")
            except ValueError:
                raise ValueError('write a mapping, or JSON such as {"api-key": "KEY"}') from None
        if isinstance(value, dict) and not all(isinstance(each, str | SecretStr) for each in value.values()):
            raise ValueError("each header's value must be text, so put numbers and dates in quotes")
        return value

    @field_validator("judge_headers")
    @classmethod
    def _usable_header_names(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for number, name in enumerate(headers, 1):
            if not _HEADER_NAME.fullmatch(name):  # not quoted, since it may be a whole "name: secret" line
                raise ValueError(f"the name of header {number} must look like api-key, with no colon or space")
            if name.lower() in _FRAMING_HEADERS:
                raise ValueError(f"leave out {name}, which the gateway sets for each request")
        if len({name.lower() for name in headers}) < len(headers):
            raise ValueError("a header is given twice, in different letter case")
        return headers

    @field_validator("judge_proxy")
    @classmethod
    def _proxy_url(cls, proxy: SecretStr | None) -> SecretStr | None:
        if proxy is None or not (url := proxy.get_secret_value().strip()):
            return None
        parts = _http_url(url)
        if parts is None or parts.path.strip("/") or parts.query or not unquote(url).isascii():
            raise ValueError("it must look like http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, in ASCII")
        return SecretStr(url)


def _base_url(url: str, number: int) -> str:
    """Messages give the URL's number and never the URL, which may hold a password or a key."""
    if (parts := _http_url(url)) is None:
        raise ValueError(f"URL {number} must look like http://HOST:PORT/v1")
    if not parts.query.isascii():
        raise ValueError(f"URL {number} must have its query percent-encoded")
    return parts._replace(path=parts.path.rstrip("/") or "/v1").geturl()


def _http_url(url: str) -> SplitResult | None:
    if not url.isprintable() or " " in url or "#" in url:
        return None
    try:
        parts = urlsplit(url)
        reachable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        (parts.hostname or "").encode("idna")
        URL(url)
    except ValueError:  # its text may quote a password
        return None
    return parts if reachable else None
