"""Log lines: an event and its fields, as text for people or JSON for machines. Never message text, never secrets."""

import json
import logging
import traceback
from datetime import UTC, datetime
from pathlib import Path

_STANDARD = set(vars(logging.makeLogRecord({}))) | {"message", "asctime", "taskName"}


def trace_of(error: BaseException) -> str:
    """An exception's type and where it came from. Its message is left out, since it can quote a user."""
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    return f"{type(error).__name__} at " + " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)


class Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = {key: value for key, value in vars(record).items() if key not in _STANDARD}
        if record.exc_info and record.exc_info[1]:
            fields["error"] = trace_of(record.exc_info[1])
        at, level = datetime.fromtimestamp(record.created, UTC), record.levelname.lower()
        if self._as_json:
            head = {"time": at.isoformat(timespec="milliseconds"), "level": level, "event": record.getMessage()}
            return json.dumps(head | fields, default=str)
        pairs = " ".join(f"{key}={_plain(value)}" for key, value in fields.items())
        return f"{at.astimezone():%H:%M:%S} {level:<7} {record.getMessage()}  {pairs}".rstrip()


def _plain(value: object) -> str:
    text = str(value)
    return text if text.isprintable() and " " not in text else json.dumps(text)
