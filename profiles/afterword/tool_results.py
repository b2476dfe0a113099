"""What a tool shows a model of memory, within a bounded size. `formats.own_tools` knows results by these keys."""

from typing import Any
from urllib.parse import quote

from afterword.client.base import APPLICATION
from afterword.knowledge.item import AGENT, USER, Item
from afterword.text import to_json
from afterword.tool_definitions import MAX_TEXT_CHARS

MAX_RESULT_CHARS = 12_000
MESSAGE = "message:"  # begins a message's id, which also names its session
Row = dict[str, Any]


def shown(item: Item) -> Row:
    """Metadata and the names of the application's people are not for the model. Nor is an id that it cannot use."""
    by = item.by if item.by in (None, AGENT, USER) else APPLICATION
    is_locked = by in (APPLICATION, USER) or item.namespace is not None or item.kind == "summary"
    id = f"{MESSAGE}{quote(item.session_id or '', safe='')}/{item.id}" if item.kind == "message" else item.id
    row = {
        "id": not is_locked and id,
        "kind": item.kind,
        "text": clipped(item.text),
        "relations": [f"{link.source} {link.relation} {link.target}" for link in item.relations[:5]],
        "date": item.date or f"{item.at:%Y-%m-%d}",
        "until": item.expires_at and f"{item.expires_at:%Y-%m-%d}",
        "role": item.role,
        "by": by,
        "agent_id": by == AGENT and item.agent_id,
        "locked": is_locked,
        "stale": item.stale,
    }
    return {name: value for name, value in row.items() if value}


def fitted(name: str, rows: list[Row], beside: Row | None = None) -> Row:
    """The first rows that fit, and the number of the others."""
    kept: list[Row] = []
    room = MAX_RESULT_CHARS - len(to_json({name: [], "left_out": len(rows), **(beside or {})}))
    for row in rows:
        if (room := room - len(to_json(row)) - 1) < 0:
            break
        kept.append(row)
    return {name: kept, **(beside or {})} | ({"left_out": len(rows) - len(kept)} if len(kept) < len(rows) else {})


def clipped(text: str) -> str:
    return text if len(text) <= MAX_TEXT_CHARS else text[: MAX_TEXT_CHARS - 1] + "…"
