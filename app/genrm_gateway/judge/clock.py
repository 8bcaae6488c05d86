"""When a cohort's evaluation deadline runs."""

from collections.abc import Callable


class EvaluationClock:
    """Runs from the first call that the judge takes on.

    A call that was turned away does not count. During a short outage every queued cohort gets to make one, and
    would then spend its deadline back in our own queue.
    """

    def __init__(self, start: Callable[[], None], stop: Callable[[], None], *, running: bool = False) -> None:
        self._start = start
        self._stop = stop
        self._calls = int(running)

    @property
    def running(self) -> bool:
        return self._calls > 0

    def call_sent(self) -> None:
        self._calls += 1
        if self._calls == 1:
            self._start()

    def call_turned_away(self) -> None:
        self._calls -= 1
        if not self._calls:
            self._stop()
