"""Log lines: an event and its fields. Never message text, never secrets."""

import json
import logging
import traceback
from pathlib import Path
from typing import Any

_STANDARD = set(vars(logging.makeLogRecord({}))) | {"message", "asctime", "taskName", "event"}


def logger(name: str) -> logging.Logger:
    """One whose messages end with what was given as `extra`, which an application's formatter would not show."""
    log = logging.getLogger(name)
    log.addFilter(_spell_out)
    return log


def trace_of(error: BaseException) -> str:
    """An exception's type and where it came from. Its message is left out, since it can quote a user."""
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    return f"{type(error).__name__} at " + " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)


def event_of(record: logging.LogRecord) -> str:
    return getattr(record, "event", None) or record.getMessage()


def fields_of(record: logging.LogRecord) -> dict[str, Any]:
    return {key: value for key, value in vars(record).items() if key not in _STANDARD}


def line(event: str, fields: dict[str, Any]) -> str:
    return f"{event}  {' '.join(f'{key}={_plain(value)}' for key, value in fields.items())}".rstrip()


def _spell_out(record: logging.LogRecord) -> bool:
    if fields := fields_of(record):
        record.event = event = event_of(record)
        record.msg, record.args = line(event, fields), ()
    return True


def _plain(value: object) -> str:
    text = str(value)
    return text if text.isprintable() and " " not in text else json.dumps(text)
