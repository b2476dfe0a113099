"""Traffic of Afterword's own tools is a copy of memory that `forget` would not reach, so it is not stored.

A result is told by its shape alone: names are shared and prefixed, and it must read the same with or without its call.
"""

import re

from afterword.formats.data import as_text, json_in

NOT_KEPT = "[memory, not kept in the history]"
_OPENING = re.compile(r'\s*\{\s*"(results|notes|profile|remembered|summary|left_out)"')
_ITEM = {"kind", "text", "date"}, {"id", "relations", "until", "role", "by", "agent_id", "locked", "stale"}
_VALUE = {"field", "value", "date"}, {"locked", "stale"}
_ROWS = {"results": _ITEM, "notes": _ITEM, "remembered": _ITEM, "profile": _VALUE}
_CALLS = {  # the parameter that may quote memory, the required ones, and the others
    "search_memory": ("query", {"query"}, {"kind", "since", "until", "limit"}),
    "remember": ("text", {"text"}, {"days", "scope"}),
    "forget": ("value", {"field", "value"}, {"id"}),
}


def result(text: str) -> str:
    if not _OPENING.match(text):
        return text
    data = json_in(text)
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
        if _fits(data := json_in(text), required, optional) and data[key]:
            return as_text(data | {key: NOT_KEPT}, f"a call of {name}")
    return text


def _fits(data: object, required: set[str], optional: set[str]) -> bool:
    return isinstance(data, dict) and required <= data.keys() <= required | optional
