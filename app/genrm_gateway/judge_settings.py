"""How a profile's judge is reached. None of this changes a reward, and none of it is stored."""

import json
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, field_validator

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
        return json.loads(value) if value.startswith("[") else value.replace(",", " ").split()

    @field_validator("judge_urls")
    @classmethod
    def _base_urls(cls, urls: list[str]) -> list[str]:
        urls = [url.strip().rstrip("/") for url in urls]
        for number, url in enumerate(urls, 1):
            if not _is_judge_url(url):
                raise ValueError(f"URL {number} must look like http://HOST:PORT/v1, with /v1 at its end")
        return list(dict.fromkeys(urls))


def _is_judge_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        reachable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:  # its text may quote a password
        return False
    return reachable and url.endswith("/v1") and not parts.query and not parts.fragment
