"""Changing the text inside messages and JSON data without breaking their form."""

import json
from collections.abc import Callable
from typing import Any

from afterword.text import clean

Rewrite = Callable[[str], str]


def replace_spans(text: str, spans: list[tuple[int, int, str]]) -> str:
    parts, done = [], 0
    for start, end, marker in sorted(spans):
        if start >= done:
            parts += [text[done:start], marker]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def as_json(text: str, rewrite: Callable[[Any], Any]) -> str | None:
    """If `text` is a JSON object or array, as tool traffic often is, the text of its rewritten data."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        data = json.loads(text)
        return text if (changed := rewrite(data)) == data else clean(json.dumps(changed, ensure_ascii=False))
    except (ValueError, RecursionError):
        return None


def each_text(value: Any, rewrite: Rewrite) -> Any:
    """JSON data with `rewrite` applied to each key, string and number in it, and within strings that are JSON."""
    if isinstance(value, dict):
        return {rewrite(key): each_text(item, rewrite) for key, item in value.items()}
    if isinstance(value, list):
        return [each_text(item, rewrite) for item in value]
    if isinstance(value, str):
        return as_json(value, lambda data: each_text(data, rewrite)) or rewrite(value)
    return changed if type(value) in (int, float) and (changed := rewrite(str(value))) != str(value) else value


def in_body(body: dict[str, Any], rewrite: Rewrite) -> dict[str, Any]:
    """A chat message with `rewrite` applied to what it says, and not to its roles, names and ids."""

    def target(call: dict[str, Any]) -> dict[str, Any]:
        return {key: rewrite(item) if key in ("arguments", "input") else item for key, item in call.items()}

    body = body | {"content": body["content"] and rewrite(body["content"])}
    if "function_call" in body:
        body["function_call"] = target(body["function_call"])
    if "tool_calls" in body:
        body["tool_calls"] = [call | {call["type"]: target(call[call["type"]])} for call in body["tool_calls"]]
    return body
