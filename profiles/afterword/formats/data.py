"""Taking apart dicts and SDK objects alike. A fault is reported with its place."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from afterword.errors import InvalidInput, choices
from afterword.messages import read_time

MAX_MESSAGES = 100_000
TIME_KEYS = ("at", "created_at", "createdAt", "timestamp")
_STORED_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
ROLES = {role: role for role in _STORED_ROLES} | {"human": "user"} | dict.fromkeys(("ai", "gpt", "model"), "assistant")

Data = Mapping[str, Any]


def as_data(raw: object) -> Data | None:
    """An SDK object's own fields. Nothing is copied, so inline media and foreign objects in it cost nothing."""
    if type(raw) is list:
        return None
    if isinstance(raw, (dict, Mapping)):
        return raw
    if isinstance(raw, BaseModel):
        return vars(raw) | (raw.model_extra or {})
    if is_dataclass(raw) and not isinstance(raw, type):
        return {name: getattr(raw, name, None) for name in raw.__dataclass_fields__}
    return None


def data_of(raw: object, place: str, wanted: str = "an object") -> Data:
    if (data := as_data(raw)) is None:
        raise InvalidInput(f"{place} must be {wanted}, not {type(raw).__name__}")
    return data


def each(raw: object, place: str) -> Iterator[tuple[Any, str]]:
    """The items of a list that may be null, each with its place."""
    if raw is not None and not isinstance(raw, list | tuple):
        raise InvalidInput(f"{place} must be a list, not {type(raw).__name__}")
    if len(raw or ()) > MAX_MESSAGES:
        raise too_many(place)
    return ((item, f"{place}[{index}]") for index, item in enumerate(raw or ()))


def objects(raw: object, place: str, wanted: str = "an object") -> Iterator[tuple[Data, str]]:
    return ((data_of(item, where, wanted), where) for item, where in each(raw, place))


def too_many(place: str) -> InvalidInput:
    return InvalidInput(f"{place} has more than {MAX_MESSAGES:,} items; send them in several calls")


def role_of(given: object, place: str) -> str:
    name = given.strip().lower() if isinstance(given, str) else ""
    if name not in ROLES:
        raise InvalidInput(f"{place} has the unknown role {str(given)[:40]!r}; {choices(name, _STORED_ROLES)}")
    return ROLES[name]


def time_of(data: Data, place: str, keys: Iterable[str] = TIME_KEYS) -> datetime | None:
    """The first of these times that is set. Providers and exports write 0 for none."""
    for key in keys:
        if value := data.get(key):
            return read_time(value, f"{place}.{key}")
    return None


def text_of(part: Data, key: str, place: str) -> str:
    if not isinstance(text := part.get(key), str):
        raise InvalidInput(f"{place} is a text part without text")
    return text


def as_text(value: object, what: str) -> str:
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_plain)
    except (TypeError, ValueError, RecursionError):
        raise InvalidInput(f"{what} must hold a string or JSON data") from None


def json_in(text: str) -> Any:
    """The data that `text` spells, or the text itself if it is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _plain(value: object) -> Any:
    if isinstance(value, bytes):
        return "[file]"
    return dict(data) if (data := as_data(value)) is not None else to_jsonable_python(value)


def placeholder(media_type: object) -> str:
    kind = str(media_type).partition("/")[0]
    return f"[{kind}]" if kind in ("image", "audio", "video") else "[file]"
