"""The settings of `serve`. Their descriptions are the source of the settings page in the docs."""

import json
import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, SecretStr, field_validator, model_validator

from genrm_gateway.scoring.rules import ScoringRules

_YEAR_S = 366 * 24 * 3600
Seconds = Annotated[float, Field(gt=0, le=_YEAR_S)]
Patience = Annotated[float, Field(ge=0, le=_YEAR_S)]

_DEFAULT_SAMPLING: dict[str, Any] = ScoringRules.model_fields["genrm_responses_create_params"].default


class Settings(ScoringRules):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    host: str = Field(default="127.0.0.1", min_length=1, description="The address to listen on.")
    port: int = Field(default=8400, ge=1, le=65535, description="The port to listen on.")
    workers: int = Field(default=1, ge=1, le=256, description="Processes that serve the port.")
    api_key: SecretStr | None = Field(
        default=None, description="A bearer token for all but `/`, `/health`, `/ready` and the static page."
    )

    redis_url: SecretStr | None = Field(
        default=None, description="Your Redis or Valkey. Unset: `serve` runs one of its own under `data_dir`."
    )
    data_dir: Path | None = Field(
        default=None,
        description="Holds the embedded store and spilled bodies. Unset: `$XDG_STATE_HOME/genrm-gateway/PORT`.",
    )
    namespace: str = Field(default="default", description="Keeps runs apart on one Redis. Any name without braces.")
    store_outage_timeout_s: Patience = Field(default=120, description="How long a row waits for Redis to come back.")
    lease_s: Seconds = Field(default=15, description="How long a silent gateway keeps the cohorts that it judges.")

    judge_urls: list[str] = Field(default=[], description="The judge's replicas, each ending in `/v1`. Required.")
    judge_api_key: SecretStr | None = Field(default=None, description="A bearer token for the judge.")
    judge_start: Literal["complete", "eager"] = Field(
        default="complete", description="Judge a cohort once it is complete, or each pair once both its rows exist."
    )
    judge_max_concurrency: int = Field(
        default=1024, ge=1, description="Calls in flight to each judge URL, divided among the workers."
    )
    judge_request_timeout_s: Seconds = Field(default=900, description="The longest that one judge call may take.")
    judge_outage_timeout_s: Patience = Field(default=600, description="How long a failing call is tried again.")
    genrm_parse_retry_sleep_s: Patience = Field(default=0.2, description="The first pause before a call is repeated.")

    num_rollouts_per_prompt: int = Field(default=16, ge=1, description="The size of a group whose rows give none.")
    cohort_collection_timeout_s: Seconds = Field(default=1800, description="From a cohort's first row to its last.")
    cohort_evaluation_timeout_s: Seconds = Field(
        default=1800, description="From a complete cohort's first judge call to its rewards."
    )
    cohort_result_ttl_s: Seconds = Field(default=21600, description="How long a finished group is remembered.")

    max_group_size: int = Field(default=256, ge=1, le=4096, description="The largest group that is accepted.")
    max_body_mb: float = Field(default=64, gt=0, description="The largest request body, in MiB.")
    waiting_memory_mb: float = Field(
        default=1024,
        ge=0,
        description="MiB of waiting rows in memory, divided among the workers. The rest go to files.",
    )

    log_level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="`debug` adds a line for each row."
    )
    log_format: Literal["text", "json"] = Field(default="text", description="The form of the lines on standard error.")
    audit_log: Path | None = Field(
        default=None, description="A file that gets one JSON line for each finished cohort, with all its texts."
    )

    @property
    def rules(self) -> ScoringRules:
        return ScoringRules(**{name: getattr(self, name) for name in ScoringRules.model_fields})

    @property
    def folder(self) -> Path:
        state_home = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
        return (self.data_dir or state_home / "genrm-gateway" / str(self.port)).expanduser().absolute()

    @field_validator("judge_urls", mode="before")
    @classmethod
    def _list_from_text(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return json.loads(value) if value.startswith("[") else value.replace(",", " ").split()

    @field_validator("judge_urls")
    @classmethod
    def _openai_style_urls(cls, urls: list[str]) -> list[str]:
        urls = [url.strip().rstrip("/") for url in urls]
        for number, url in enumerate(urls, 1):
            if not _is_judge_url(url):
                raise ValueError(f"URL {number} must look like http://HOST:PORT/v1, with /v1 at its end")
        return list(dict.fromkeys(urls))

    @field_validator("genrm_responses_create_params", mode="before")
    @classmethod
    def _over_default_sampling(cls, value: Any) -> Any:
        given = json.loads(value) if isinstance(value, str) else value
        if not isinstance(given, dict):
            return given
        merged = json.loads(json.dumps(_DEFAULT_SAMPLING | given, default=str))  # YAML has dates, and JSON has none
        return {key: setting for key, setting in merged.items() if setting is not None and key != "input"}

    @field_validator("judge_template")
    @classmethod
    def _template_text(cls, value: str | None) -> str | None:
        if value is None or "{{" in value:
            return value
        try:
            return Path(value).expanduser().read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise ValueError(f"it holds no {{{{ variable }}}}, and cannot be read as a UTF-8 file ({error})") from None

    @field_validator("namespace")
    @classmethod
    def _usable_as_a_hash_tag(cls, value: str) -> str:
        if not value or not value.isprintable() or {"{", "}"} & set(value):
            raise ValueError("use printable text without braces")
        return value

    @field_validator("api_key", "judge_api_key")
    @classmethod
    def _usable_in_a_header(cls, value: SecretStr | None) -> SecretStr | None:
        if value is not None and not ((key := value.get_secret_value()).isascii() and key.isprintable()):
            raise ValueError("use printable ASCII characters, since it travels in an HTTP header")
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.judge_urls:
            raise ValueError(
                "No judge is set. Pass --judge-url http://HOST:PORT/v1, or set judge_urls. "
                "To try the gateway without a judge, run `genrm-gateway demo`"
            )
        if self.num_rollouts_per_prompt > self.max_group_size:
            raise ValueError("num_rollouts_per_prompt is above max_group_size. Raise max_group_size")
        if self.workers > self.judge_max_concurrency:
            raise ValueError("judge_max_concurrency is divided among the workers, so it must be at least workers")
        return self


def _is_judge_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        reachable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:  # its text may quote a password
        return False
    return reachable and url.endswith("/v1") and not parts.query and not parts.fragment
