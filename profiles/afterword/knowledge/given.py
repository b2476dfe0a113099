"""What the application gives to `remember`, `add_entity` and their kin, checked before anything is stored."""

import math
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from afterword.errors import InvalidInput
from afterword.knowledge.item import USER
from afterword.text import clean, one_line

MAX_TEXT_CHARS = 20_000
MAX_NAME_CHARS = 255
MAX_NAMES = 100
_LONGEST_TTL = 1000 * 365 * 86400


def read_text(given: object, name: str = "text", most: int = MAX_TEXT_CHARS) -> str:
    if not isinstance(given, str) or not given.strip():
        raise InvalidInput(f"{name} is empty" if isinstance(given, str) else f"{name} must be a string")
    if len(given) > most:
        raise InvalidInput(f"{name} has {len(given):,} characters; the limit is {most:,}")
    return clean(given)


def read_name(given: object, name: str) -> str:
    text = one_line(read_text(given, name, MAX_NAME_CHARS))
    return USER if text.lower() == USER else text


def read_names(given: object, name: str) -> list[str]:
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes | dict) else [given]
    if len(listed) > MAX_NAMES:
        raise InvalidInput(f"{name} has {len(listed):,} items; the limit is {MAX_NAMES}")
    return [read_name(item, f"an item of {name}") for item in listed]


def read_ttl(given: Any) -> float | None:
    """In seconds; None for ever."""
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    if type(seconds) not in (int, float) or not seconds > 0 or _LONGEST_TTL < seconds < math.inf:
        raise InvalidInput("ttl must be a timedelta or a number of seconds, above 0 and under 1,000 years")
    return None if seconds == math.inf else float(seconds)


def read_count(given: object, name: str, most: int) -> int:
    if type(given) is not int or not 1 <= given <= most:
        raise InvalidInput(f"{name} must be a whole number from 1 to {most:,}, not {given!r}")
    return given
