"""The audit log: one JSON line for each finished cohort. A slow or full disk costs lines, and never a reward."""

import contextlib
import fcntl
import logging
import os
import queue
import threading
from pathlib import Path
from typing import Any

from genrm_gateway import metrics
from genrm_gateway.cohorts.views import detail
from genrm_gateway.errors import CannotStart
from genrm_gateway.rollouts.codec import encode
from genrm_gateway.store.records import Dossier

log = logging.getLogger(__name__)

_MAX_BACKLOG = 2048
_FLUSH_TIMEOUT_S = 5


def check_writable(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(_open(path))
    except OSError as error:
        raise CannotStart(f"audit_log is wrong: cannot write to {path} ({error.strerror}).") from None


class AuditLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._backlog: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._failing = False
        self._writer = threading.Thread(target=self._write_for_ever, name="audit-log", daemon=True)
        self._writer.start()

    def add(self, dossier: Dossier, replies: list[dict[str, Any]]) -> None:
        if self._backlog.qsize() >= _MAX_BACKLOG:
            self._lose("the disk is too slow")
            return
        entry = detail(dossier) | {"model": dossier.cohort.model}
        if texts := dossier.texts:
            answers = (texts.answers.get(slot) for slot in range(dossier.cohort.size))
            entry |= {
                "prompt": texts.prompt.conversation,
                "principle": texts.prompt.principle,
                "baseline_response": texts.prompt.baseline,
                "answers": [answer and answer.text for answer in answers],
            }
        self._backlog.put(entry | {"judge_replies": list(replies)})

    def close(self) -> None:
        self._backlog.put(None)
        self._writer.join(_FLUSH_TIMEOUT_S)

    def _write_for_ever(self) -> None:
        while (entry := self._backlog.get()) is not None:
            try:
                self._append(encode(entry) + b"\n")
                self._failing = False
            except OSError as error:
                self._lose(error.strerror or str(error))

    def _append(self, line: bytes) -> None:
        """The file is opened for each line, so it may be rotated at any time. The lock keeps workers' lines apart."""
        file = _open(self._path)
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            size = os.fstat(file).st_size
            try:
                while line:
                    line = line[os.write(file, line) :]
            except OSError:
                with contextlib.suppress(OSError):
                    os.ftruncate(file, size)  # half a line would spoil the next one too
                raise
        finally:
            os.close(file)

    def _lose(self, cause: str) -> None:
        metrics.AUDIT_LINES_LOST.inc()
        if not self._failing:
            self._failing = True
            log.error("Lines of the audit log %s are being lost: %s.", self._path, cause, extra={"event": "audit_lost"})


def _open(path: Path) -> int:
    return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
