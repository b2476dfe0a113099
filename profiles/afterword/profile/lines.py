"""A profile as lines of text within a token budget, for the context block and for the prompt."""

from collections.abc import Callable, Iterator
from typing import Any

from afterword import tokens
from afterword.text import one_line, to_json


def profile_lines(
    profile: dict[str, Any], budget: int | None, style: Callable[[str], str] = lambda line: f"- {one_line(line)}"
) -> list[str]:
    """Over budget, long lists lose their first items; then whole lines go. No value is cut short."""
    fields = list(_leaves(profile, ""))
    items = max((len(value) for _, value in fields if isinstance(value, list)), default=1)
    items = items if budget is None else max(min(items, budget // 2), 1)
    while True:
        lines = [style(f"{name}: {shown(value, items)}") for name, value in fields]
        if budget is None or (used := tokens.count("\n".join(lines)) + 1) <= budget:
            return lines
        if items <= 1:
            break
        items = max(min(items * 9 // 10, items * budget // used), 1)
    kept = []
    for line in lines:
        if tokens.fits(line, budget - 1):
            kept.append(line)
            budget -= tokens.count(line) + 1
    return kept


def _leaves(node: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, value


def shown(value: Any, items: int = 0) -> str:
    """Of a list the last `items`, or all."""
    if isinstance(value, list):
        return "; ".join(map(shown, value[-items:]))
    return value if isinstance(value, str) else to_json(value)
