"""Log lines on standard error, as text or JSON. Users' text can neither break a line nor steer a terminal."""

import json
import logging
from datetime import UTC, datetime
from typing import Any

_BUILT_IN = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime", "color_message"}


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def configure_logs(level: str = "info", form: str = "text") -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if form == "json" else _Text())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("genrm_gateway").setLevel(level.upper())


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = (
            f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in _fields(record) if name != "event"
        )
        line = printable(" ".join((_time(record), record.levelname, record.getMessage().strip(), *fields)))
        if record.exc_info:
            return "\n    ".join((line, *map(printable, self.formatException(record.exc_info).splitlines())))
        return line


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {"time": _time(record), "level": record.levelname.lower(), "message": record.getMessage()}
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry | dict(_fields(record)), default=str)


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _fields(record: logging.LogRecord) -> list[tuple[str, Any]]:
    return [(name, value) for name, value in vars(record).items() if name not in _BUILT_IN]
