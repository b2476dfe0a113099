"""Users' text, made storable and changed no further."""

import json
import re
from typing import Any

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")

BLOCK_OPEN, BLOCK_CLOSE = "<afterword-memory>", "</afterword-memory>"


def clean(text: str) -> str:
    """Replace NUL and lone surrogates, which PostgreSQL and UTF-8 cannot hold."""
    if text.isascii() and "\x00" not in text:  # many times quicker than the search
        return text
    return _UNSTORABLE.sub("\ufffd", text)


def clean_json(value: Any) -> Any:
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, dict):
        return {clean(str(key)): clean_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [clean_json(item) for item in value]
    return value


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def one_line(text: str) -> str:
    return " ".join(text.split())


def without_context(text: str) -> str:
    """Remove pasted memory blocks, so that memory is never learned from itself."""
    first, *rest = text.split(BLOCK_OPEN)
    if not rest or BLOCK_CLOSE not in text:
        return text
    tails = (part.partition(BLOCK_CLOSE)[2] if BLOCK_CLOSE in part else BLOCK_OPEN + part for part in rest)
    return (first + "".join(tails)).strip()


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
