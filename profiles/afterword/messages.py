"""The one message model. `afterword.formats` reads every format into it."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from typing import Any
from uuid import UUID

from pydantic_core import SchemaValidator, ValidationError, core_schema

from afterword.errors import InvalidInput
from afterword.text import clean, to_json

MAX_ID_CHARS = 255
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIME = SchemaValidator(core_schema.datetime_schema())

ChatMessage = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Message:
    """`body` is an OpenAI chat dict whose content is a string, or None beside tool calls."""

    body: ChatMessage
    id: str | None = None
    at: datetime | None = None

    @property
    def role(self) -> str:
        """system, user, assistant or tool: the newer and the legacy role count as their equals."""
        role: str = self.body["role"]
        return {"developer": "system", "function": "tool"}.get(role, role)

    @property
    def text(self) -> str:
        return self.body["content"] or ""

    @property
    def calls(self) -> list[dict[str, Any]]:
        legacy = self.body.get("function_call")
        return self.body.get("tool_calls") or ([{"function": legacy}] if legacy else [])

    @property
    def identity(self) -> str:
        """What stays the same when a client sends this message again, with or without its tool calls."""
        said = self.text.strip() or to_json(self.calls)
        return f"{self.role}\n{self.body.get('tool_call_id', '')}\n{said}"


def read_id(value: object, name: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | UUID):
        raise InvalidInput(f"{name} must be a string, not {type(value).__name__}")
    text = str(value)
    if not text.strip():
        raise InvalidInput(f"{name} is empty")
    if len(text) > MAX_ID_CHARS:
        raise InvalidInput(f"{name} has {len(text):,} characters; the limit is {MAX_ID_CHARS}")
    if clean(text) != text:  # replacing them could make two people's ids the same
        raise InvalidInput(f"{name} contains a NUL or a lone surrogate")
    return text


def read_time(value: object, name: str) -> datetime:
    """A datetime, ISO 8601 text, or epoch seconds or milliseconds. Without an offset it is UTC."""
    try:
        at = value if isinstance(value, datetime) else _TIME.validate_python(value)
    except ValidationError:
        raise InvalidInput(f"{name} is not a time: use ISO 8601, as in 2026-03-01T09:30:00+01:00") from None
    if re.fullmatch(r"\d{1,8}", str(value)):
        raise InvalidInput(f"{name} is {value}, which could be a date or an epoch time; write it as 2026-03-01")
    if not 1900 <= at.year < 9000:
        raise InvalidInput(f"{name} is in the year {at.year}; leave it out if the time is not known")
    return at if at.tzinfo else at.replace(tzinfo=UTC)


def local_time(at: float, utc_offset: int = 0) -> datetime:
    """A stored time, on the clock of whoever wrote the message."""
    moment = _EPOCH + timedelta(0, at)
    return moment.astimezone(timezone(timedelta(0, utc_offset))) if utc_offset else moment
