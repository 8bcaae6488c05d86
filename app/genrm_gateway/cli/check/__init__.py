"""`genrm-gateway check`: try the store and each profile's judge before a costly run."""

import argparse
import asyncio
import os
from collections import Counter
from collections.abc import Iterable, Iterator

from genrm_gateway.cli.check.advice import Finding, Level
from genrm_gateway.cli.check.judges import examine_judges
from genrm_gateway.cli.configuration import add_settings_flags, settings_from
from genrm_gateway.cli.logs import printable
from genrm_gateway.cli.serve import store_url
from genrm_gateway.cohorts.audit import check_writable
from genrm_gateway.errors import CannotStart, StoreUnavailable
from genrm_gateway.settings import Settings
from genrm_gateway.store.preflight import inspect_store

add_arguments = add_settings_flags


def run(arguments: argparse.Namespace) -> int:
    settings, warnings = settings_from(arguments)
    levels: Counter[Level] = Counter()

    def show(part: str, findings: Iterable[Finding]) -> None:
        print(printable(part))
        for finding in findings:
            levels[finding.level] += 1
            print(f"  {finding.level:8}{printable(finding.text)}", flush=True)

    show("Settings", _examine_settings(settings, warnings))
    show("Store", _examine_store(settings))
    asyncio.run(examine_judges(settings, show))
    if levels["FAILED"]:
        print("The check failed. Mend what is marked FAILED, and check again.")
        return 1
    print("The check passed, with warnings." if levels["warning"] else "The check passed.")
    return 0


def _examine_settings(settings: Settings, warnings: list[str]) -> Iterator[Finding]:
    judge_api = settings.default.rules.judge_api
    yield Finding("ok", f"judge_api is {judge_api}, and the namespace is {settings.namespace}.")
    for name, profile in settings.profiles.items():
        yield Finding("ok", f"In the profile {name}, judge_api is {profile.rules.judge_api}.")
    yield from (Finding("warning", warning) for warning in warnings)
    if path := settings.audit_log:
        existed = os.path.lexists(path)
        try:
            check_writable(path)
        except CannotStart as error:
            yield Finding("FAILED", str(error))
        else:
            if not existed:
                path.unlink(missing_ok=True)


def _examine_store(settings: Settings) -> list[Finding]:
    try:
        with store_url(settings) as url:
            report = asyncio.run(inspect_store(url, settings.namespace))
    except (CannotStart, StoreUnavailable) as error:
        return [Finding("FAILED", str(error))]
    store = f"The store at {report.address}" if settings.redis_url else f"The embedded store in {settings.folder}"
    return [Finding("ok", f"{store} answers."), *(Finding("warning", warning) for warning in report.warnings)]
