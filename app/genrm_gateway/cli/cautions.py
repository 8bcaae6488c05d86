"""Settings that are allowed, and seldom meant."""

import ipaddress
from collections.abc import Iterator

from genrm_gateway.settings import Settings


def cautions(settings: Settings) -> Iterator[str]:
    if settings.api_key is None and not _is_loopback(settings.host):
        yield (
            f"The gateway listens on {settings.host} with no api_key, so whoever can reach it can send rows and reset "
            "the run. Set api_key, or guard the port."
        )
    if settings.use_principle and settings.default_principle is None:
        yield (
            "default_principle is unset, so rows without a principle get our own wording, which is not Gym's. "
            "Set default_principle to keep the rewards of an earlier run."
        )
    if settings.comparison_mode == "fixed_baseline" and settings.num_judges_per_comparison % 2:
        yield (
            "With fixed_baseline and an odd num_judges_per_comparison, even slots come first more often than odd "
            "ones, so a judge's taste for one position becomes reward. Use an even number."
        )
    request_timeout_is_chosen = "judge_request_timeout_s" in settings.model_fields_set
    if request_timeout_is_chosen and settings.judge_request_timeout_s >= settings.cohort_evaluation_timeout_s:
        yield (
            "judge_request_timeout_s is not below cohort_evaluation_timeout_s, so a hung judge call cannot be tried "
            "again in time. Halve it."
        )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
