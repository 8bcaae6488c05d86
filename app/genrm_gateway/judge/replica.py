"""One judge URL: its load, its health and its figures."""

import logging
import time
from urllib.parse import unquote, urlsplit

from genrm_gateway import metrics

log = logging.getLogger(__name__)

_FIRST_PROBE_S = 1.0
_LAST_PROBE_S = 15.0

ERROR_KINDS = ("unavailable", "refused", "overflow", "unusable")


class Replica:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self.url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()  # safe to show
        self.login = (unquote(parts.username or ""), unquote(parts.password or "")) if "@" in parts.netloc else None
        self.in_flight = 0
        self.last_chosen = 0
        self.trouble: str | None = None
        self.probe_at = 0.0
        self._probe_pause_s = _FIRST_PROBE_S

        self.calls = metrics.JUDGE_CALLS.labels(self.url)
        self.errors = {kind: metrics.JUDGE_ERRORS.labels(self.url, kind) for kind in ERROR_KINDS}
        self.seconds = metrics.JUDGE_TIME.labels(self.url)
        self.input_tokens = metrics.JUDGE_TOKENS.labels(self.url, "input")
        self.output_tokens = metrics.JUDGE_TOKENS.labels(self.url, "output")
        self.open_calls = metrics.JUDGE_IN_FLIGHT.labels(self.url)
        self._up = metrics.JUDGE_UP.labels(self.url)
        self._up.set(1)

    @property
    def healthy(self) -> bool:
        return self.trouble is None

    def may_be_probed(self) -> bool:
        """A failing replica gets one real call at a time, so a hung one can delay no more than that."""
        return self.in_flight == 0 and time.monotonic() >= self.probe_at

    def answered(self) -> None:
        self._up.set(1)  # every time: of all the workers, the one that heard last is believed
        if self.trouble is not None:
            self.trouble, self._probe_pause_s = None, _FIRST_PROBE_S
            log.info("The judge at %s answers again.", self.url, extra={"event": "judge_up", "judge": self.url})

    def failed(self, cause: str, retry_after_s: float) -> None:
        now = time.monotonic()
        self._up.set(0)
        if self.trouble is None:
            log.warning(cause, extra={"event": "judge_down", "judge": self.url})
        elif now >= self.probe_at:
            self._probe_pause_s = min(2 * self._probe_pause_s, _LAST_PROBE_S)
        self.trouble = cause
        self.probe_at = now + max(self._probe_pause_s, retry_after_s)
