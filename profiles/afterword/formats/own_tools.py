"""Traffic of Afterword's own tools is a copy of memory that `forget` would not reach, so it is not stored.

A result is told by its shape alone: names are shared and prefixed, and it must read the same with or without its call.
"""

import json
import re
from contextlib import suppress
from typing import Any

from afterword.text import to_json

NOT_KEPT = "[memory, not kept in the history]"
_OPENING = re.compile(r'\s*\{\s*"(results|notes|profile|remembered|summary|left_out)"')
_ITEM = {"kind", "text", "date"}, {"id", "relations", "until", "role", "by", "agent_id", "locked", "stale"}
_VALUE = {"field", "value", "date"}, {"locked", "stale"}
_ROWS = {"results": _ITEM, "notes": _ITEM, "remembered": _ITEM, "profile": _VALUE}
_CALLS = {"remember": ("text", {"text"}, {"days", "scope"}), "forget": ("value", {"field", "value"}, {"id"})}


def result(text: str) -> str:
    data = _object(text) if _OPENING.match(text) else {}
    for name, shape in _ROWS.items():
        if _fits(data, {name}, {"left_out", "summary"} if name == "notes" else {"left_out"}):
            rows = data[name] if isinstance(data[name], list) else [data[name]]
            if (rows or "summary" in data) and all(_fits(row, *shape) for row in rows):
                return NOT_KEPT
    return text


def arguments(name: str, text: str) -> str:
    """A call may be stored before its result exists, so its name and parameters must do."""
    if call := _CALLS.get(name.rpartition("__")[2]):  # as in mcp__memory__remember
        key, required, optional = call
        if _fits(data := _object(text), required, optional) and data[key]:
            return to_json(data | {key: NOT_KEPT})
    return text


def _object(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(data := json.loads(text), dict):
            return data
    return {}


def _fits(data: object, required: set[str], optional: set[str]) -> bool:
    return isinstance(data, dict) and required <= data.keys() <= required | optional
