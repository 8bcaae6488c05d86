"""One judge URL: its load and figures (`Server`), and its health for those who ask it in one way (`Replica`)."""

import logging
import math
import time
from collections.abc import Sequence

from genrm_gateway import metrics
from genrm_gateway.judge.endpoint import Endpoint

log = logging.getLogger(__name__)

_FIRST_PROBE_S = 1.0
_LAST_PROBE_S = 15.0
_FAULTS_TO_FAIL = 3
_MANY_IN_BACKOFF, _BETWEEN_RETRIES_S = 256, 0.05

ERROR_KINDS = ("unavailable", "refused", "overflow", "filtered", "unusable")


class Server:
    """What all profiles with one URL share. `url` is safe to show."""

    def __init__(self, url: str, limit: int) -> None:
        self.url = url
        self.limit = limit
        self.in_flight = 0
        self.leased_in_flight = 0  # leaves out the calls of /compare
        self.last_chosen = 0
        self.last_answer_at = -math.inf
        self.answers = 0
        self.answering_s = 0.0  # the time that those answers took, in all

        self.calls = metrics.JUDGE_CALLS.labels(url)
        self.errors = {kind: metrics.JUDGE_ERRORS.labels(url, kind) for kind in ERROR_KINDS}
        self.seconds = metrics.JUDGE_TIME.labels(url)
        self.input_tokens = metrics.JUDGE_TOKENS.labels(url, "input")
        self.output_tokens = metrics.JUDGE_TOKENS.labels(url, "output")
        self.open_calls = metrics.JUDGE_IN_FLIGHT.labels(url)
        self.up = metrics.JUDGE_UP.labels(url)
        self.up.set(1)


class Replica:
    """A server, as seen with one key, proxy, API and model.

    Health is kept here and not on the server, so that one profile's wrong key or dead proxy harms no other profile.
    """

    def __init__(self, server: Server, endpoint: Endpoint) -> None:
        self.server = server
        self.endpoint = endpoint
        self.url = server.url
        self.limit = server.limit
        self.in_flight = 0
        self.in_backoff = 0  # calls that it has failed, and that pause before their next try
        self.trouble: str | None = None
        self.heard_at = -math.inf  # when its health was last learnt
        self.last_verdict_at = -math.inf
        self.worked_at = -math.inf  # when the latest call that got a verdict from it was sent
        self.probe_at = 0.0
        self._probe_pause_s = _FIRST_PROBE_S
        self._next_retry_at = 0.0
        self._faults = 0  # calls since its last verdict that it spoilt, and that another replica then judged

    @property
    def healthy(self) -> bool:
        return self.trouble is None

    @property
    def proven(self) -> bool:
        """It has given verdicts, and nothing speaks against it. An unusable reply is then the prompt's doing."""
        return self.healthy and not self._faults and self.last_verdict_at > -math.inf

    def address(self, path: str) -> str:
        """The URL of a request, safe to show."""
        base, mark, number = self.url.partition("#")
        return base + path + mark + number

    def may_be_probed(self) -> bool:
        """A failing replica gets one real call at a time, so a hung one can delay no more than that."""
        return self.in_flight == 0 and time.monotonic() >= self.probe_at

    def admit_retry(self) -> bool:
        """Of many calls, only a few retry a dead judge. All of them would take the CPU from every other profile."""
        if self.in_backoff > _MANY_IN_BACKOFF and time.monotonic() < self._next_retry_at:
            return False
        self._next_retry_at = time.monotonic() + _BETWEEN_RETRIES_S
        return True

    def answered(self, took_s: float, *, with_verdict: bool) -> None:
        now = time.monotonic()
        if with_verdict:
            self.last_verdict_at, self._faults = now, 0
            self.worked_at = max(self.worked_at, now - took_s)
        elif self._faults >= _FAULTS_TO_FAIL:  # it has answered all along, so only a verdict shows that it is mended
            self.failed_again()
            return
        self.heard_at = self.server.last_answer_at = now
        self.server.answers += 1
        self.server.answering_s += took_s
        self.server.up.set(1)  # every time: of all the workers, the one that heard last is believed
        if self.trouble is not None:
            self.trouble, self._probe_pause_s = None, _FIRST_PROBE_S
            log.info("The judge at %s answers again.", self.url, extra={"event": "judge_up", "judge": self.url})

    def failed(self, cause: str, retry_after_s: float = 0) -> None:
        self.heard_at = now = time.monotonic()
        self.server.up.set(0)
        if self.trouble is None:
            log.warning(cause, extra={"event": "judge_down", "judge": self.url})
        elif now >= self.probe_at:
            self._probe_pause_s = min(2 * self._probe_pause_s, _LAST_PROBE_S)
        self.trouble = cause
        self.probe_at = now + max(self._probe_pause_s, retry_after_s)

    def failed_again(self) -> None:
        """A reply that proves nothing either way. If the replica is failing, its next probe is put off."""
        if self.trouble is not None:
            self.failed(self.trouble)

    def blame(self, cause: str, spoilt_at: float) -> None:
        """Another replica has judged a call that this one refused, or gave an unusable reply to."""
        if self.last_verdict_at > spoilt_at:
            return
        self._faults += 1
        if self._faults >= _FAULTS_TO_FAIL and self.healthy:
            self.failed(f"{cause} Other replicas judge the same calls.")


def preferred(replicas: Sequence[Replica]) -> Sequence[Replica]:
    """The healthy ones. While there is none, all are used."""
    return [replica for replica in replicas if replica.trouble is None] or replicas
