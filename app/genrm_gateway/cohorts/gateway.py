"""The parts of one gateway process, wired together, and their background tasks."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable

from genrm_gateway.cohorts.audit import AuditLog
from genrm_gateway.cohorts.desk import Desk
from genrm_gateway.cohorts.dispatch import Dispatcher
from genrm_gateway.cohorts.intake import Intake
from genrm_gateway.cohorts.journal import note_finished
from genrm_gateway.cohorts.waiting import Waiting
from genrm_gateway.judge.fingerprint import scoring_fingerprint
from genrm_gateway.judge.judge import Judge
from genrm_gateway.settings import Settings
from genrm_gateway.store.connection import connect
from genrm_gateway.store.events import listen
from genrm_gateway.store.groups import Groups
from genrm_gateway.store.link import Link, Reply
from genrm_gateway.store.records import parse_dossier
from genrm_gateway.store.scripts import key_prefix

log = logging.getLogger(__name__)


class Gateway:
    def __init__(self, settings: Settings, redis_url: str) -> None:
        self.settings = settings
        self.rules = settings.rules
        self._audit = AuditLog(settings.audit_log) if settings.audit_log else None
        self.link = Link(
            connect(redis_url), key_prefix(settings.namespace), with_texts=bool(self._audit), on_finished=self._finished
        )
        self.store = Groups(self.link, settings)
        self.judge = Judge(settings)
        self._waiting = Waiting(self.store)
        self._dispatcher = Dispatcher(settings, self.link, self.judge)
        self.intake = Intake(settings, self.store, self._waiting, self.judge)
        self.desk = Desk(self.store, self._waiting)

    async def scoring_fingerprint(self) -> str:
        return scoring_fingerprint(self.rules, await self.judge.look_up_model())

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self.judge.look_up_model()
        jobs: list[Callable[[], Awaitable[None]]] = [
            self.link.run,
            lambda: listen(self.link, self._on_event, self._on_gap),
            self._waiting.recheck_slowly,
            self._dispatcher.claim_for_ever,
            self._dispatcher.sweep_for_ever,
        ]
        tasks = [asyncio.create_task(_keep_running(job)) for job in jobs]
        try:
            yield
        finally:
            await self._dispatcher.hand_back()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=2)
            await self.judge.close()
            await self.link.connection.close()
            if self._audit:
                await asyncio.to_thread(self._audit.close)

    def _on_event(self, event: str, group_id: str) -> None:
        if event == "work":
            self._dispatcher.note_work()
        else:
            self._dispatcher.refresh(group_id)
        if event == "finished":
            self._waiting.recheck(group_id)

    def _on_gap(self) -> None:
        self._waiting.recheck_all()
        self._dispatcher.refresh_all()

    def _finished(self, reply: Reply) -> None:
        dossier = parse_dossier(*reply)
        self._waiting.deliver(dossier.cohort)
        note_finished(dossier.cohort)
        if self._audit:
            self._audit.add(dossier, self._dispatcher.replies_for(dossier.cohort))


async def _keep_running(job: Callable[[], Awaitable[None]]) -> None:
    """A background task that died in silence would hang every row."""
    while True:
        try:
            await job()
        except Exception:
            log.exception("A background task failed, and starts again.")
            await asyncio.sleep(0.1)
