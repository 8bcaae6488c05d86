"""A gateway started for one run. Its store outlasts it, so that the next run finds what this one paid for."""

import asyncio
import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from genrm_gateway.cli.configuration import load_settings
from genrm_gateway.cli.local import local_gateway
from genrm_gateway.cli.score.gateway import ChosenGateway, read_stats
from genrm_gateway.errors import CannotStart
from genrm_gateway.judge.apis import APIS
from genrm_gateway.judge.fingerprint import scoring_fingerprint
from genrm_gateway.judge.models import ModelName
from genrm_gateway.judge.replica import Replica
from genrm_gateway.judge.transport import Transport
from genrm_gateway.rollouts.codec import fingerprint
from genrm_gateway.settings import Settings

_OWN_DEFAULTS = {"log_level": "warning", "cohort_result_ttl_s": 7 * 24 * 3600}  # a rerun may come after a weekend


def own_gateway(judge_urls: list[str] | None, config: Path | None) -> contextlib.AbstractContextManager[ChosenGateway]:
    """The settings are checked now, and the gateway starts when the result is entered."""
    settings, _ = load_settings(config, {"judge_urls": judge_urls})  # `serve` will show the warnings
    return _started(settings, config)


@contextlib.contextmanager
def _started(settings: Settings, config: Path | None) -> Iterator[ChosenGateway]:
    model = settings.judge_model
    if model is None and APIS[settings.judge_api].needs_model:
        model = asyncio.run(_find_model(settings))
    scoring = scoring_fingerprint(settings.rules, model)
    own = {name: value for name, value in _OWN_DEFAULTS.items() if name not in settings.model_fields_set} | {
        "judge_urls": settings.judge_urls,
        "judge_model": model or "",
        "data_dir": settings.folder if settings.data_dir else settings.folder.with_name("score"),
        # A gateway judges all that waits in its namespace, so this one must not find another judge's cohorts there.
        "namespace": f"{settings.namespace}-score-{fingerprint([scoring, model or settings.judge_urls])}",
    }
    # The child and our own requests both read it. It keeps others on this machine out.
    os.environ["GENRM_API_KEY"] = secrets.token_hex()
    with local_gateway(own, [f"--config={config}"] if config else []) as url:
        yield ChosenGateway(url, read_stats(url), needs_baseline=settings.comparison_mode == "fixed_baseline")


async def _find_model(settings: Settings) -> str:
    transport = Transport(settings)
    name = ModelName(transport, None)
    try:
        troubles = await asyncio.gather(*map(name.find, map(Replica, settings.judge_urls)), return_exceptions=True)
    finally:
        await transport.close()
    if name.known is None:
        raise CannotStart(f"Nothing was scored, as the judge's model is not known. {troubles[0]}")
    return name.known
