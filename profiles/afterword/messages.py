"""The one message model, and the reader of OpenAI chat messages."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from typing import Any
from uuid import UUID

from pydantic_core import SchemaValidator, ValidationError, core_schema

from afterword.errors import InvalidInput, choices
from afterword.text import clean, clean_json, to_json, without_context

MAX_ID_CHARS = 255
ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_PLACEHOLDERS = {"image_url": "image", "input_audio": "audio"}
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
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=at)
    return moment.astimezone(timezone(timedelta(seconds=utc_offset)))


def read_message(raw: object, place: str) -> Message | None:
    """None for a message that says nothing."""
    data = _mapping(raw, place, "a message with a role and content")
    if data.get("role") is None:
        raise InvalidInput(f"{place} has no role; an OpenAI chat message has a role and content")
    role = str(data["role"]).strip().lower()
    if role not in ROLES:
        raise InvalidInput(f"{place} has the unknown role {str(data['role'])[:40]!r}; {choices(role, ROLES)}")
    if "content" not in data and (other := next((key for key in ("parts", "text", "message") if key in data), None)):
        raise InvalidInput(f"{place} has {other!r} but no 'content'; an OpenAI chat message keeps its text in content")

    text = without_context(clean(_text(data, place)))
    body: ChatMessage = {"role": role, "content": text}
    body |= {key: clean(str(data[key])) for key in ("name", "tool_call_id") if data.get(key)}
    if role == "assistant" and (calls := _calls(data, place)):
        body |= calls | {"content": text or None}
    elif not text.strip() and role not in ("tool", "function"):
        return None
    return Message(
        body,
        id=None if data.get("id") in (None, "") else read_id(data["id"], f"{place}.id"),
        at=None if data.get("at") in (None, "") else read_time(data["at"], f"{place}.at"),
    )


def _mapping(raw: object, place: str, wanted: str) -> Mapping[str, Any]:
    data = raw.model_dump(warnings=False) if hasattr(raw, "model_dump") else raw
    if not isinstance(data, Mapping):
        raise InvalidInput(f"{place} must be {wanted}, not {type(raw).__name__}")
    return data


def _text(data: Mapping[str, Any], place: str) -> str:
    content = data.get("content")
    if content is None or content == "":
        audio = data.get("audio")
        spoken = audio and (_mapping(audio, f"{place}.audio", "an object").get("transcript") or "[audio]")
        return str(data.get("refusal") or spoken or "")
    if isinstance(content, str):
        return content
    if isinstance(content, list | tuple):
        return "\n".join(_part(part, f"{place}.content[{index}]") for index, part in enumerate(content))
    raise InvalidInput(f"{place}.content must be a string, a list of parts or null, not {type(content).__name__}")


def _part(raw: object, place: str) -> str:
    if isinstance(raw, str):
        return raw
    part = _mapping(raw, place, "a content part")
    kind = str(part.get("type", "text"))
    if kind not in ("text", "input_text", "output_text", "refusal"):
        return f"[{_PLACEHOLDERS.get(kind, kind[:40])}]"
    text = part.get("refusal" if kind == "refusal" else "text")
    if not isinstance(text, str):
        raise InvalidInput(f"{place} is a {kind} part without text")
    return text


def _calls(data: Mapping[str, Any], place: str) -> ChatMessage:
    if data.get("function_call"):
        return {"function_call": _target(data["function_call"], f"{place}.function_call", "arguments")}
    if not isinstance(listed := data.get("tool_calls") or [], list | tuple):
        raise InvalidInput(f"{place}.tool_calls must be a list, not {type(listed).__name__}")
    calls = []
    for index, raw in enumerate(listed):
        where = f"{place}.tool_calls[{index}]"
        call = _mapping(raw, where, "a tool call")
        kind, key = ("custom", "input") if call.get("type") == "custom" else ("function", "arguments")
        target = _target(call.get(kind), f"{where}.{kind}", key)
        calls.append({"id": clean(str(call.get("id") or "")), "type": kind, kind: target})
    return {"tool_calls": calls} if calls else {}


def _target(raw: object, place: str, key: str) -> Any:
    target = _mapping(raw, place, f"an object with a name and {key}")
    given = target.get(key)
    try:
        text = given if isinstance(given, str) else to_json(given or {})
    except (TypeError, ValueError, RecursionError):
        raise InvalidInput(f"{place}.{key} must be a string or JSON data") from None
    return clean_json({"name": str(target.get("name") or ""), key: text})
