"""The command line's log: text for people or JSON for machines."""

import json
import logging
from datetime import UTC, datetime

from afterword.logs import event_of, fields_of, line, trace_of


class Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        event, fields = event_of(record), fields_of(record)
        if record.exc_info and record.exc_info[1]:
            fields["error"] = trace_of(record.exc_info[1])
        at, level = datetime.fromtimestamp(record.created, UTC), record.levelname.lower()
        if self._as_json:
            head = {"time": at.isoformat(timespec="milliseconds"), "level": level, "event": event}
            return json.dumps(head | fields, default=str)
        return f"{at.astimezone():%H:%M:%S} {level:<7} {line(event, fields)}"
