"""A fact, an entity or a relation is a fold over its changes, as a profile is.

`add` states it, confirms it or says more of it, and `remove` ends it. The time of the evidence gives the order.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from afterword.profile.fold import identity
from afterword.profile.lines import shown
from afterword.search.terms import label, metadata_labels

_SOURCES = 50  # the latest messages that an item lists
_MONTH = 30 * 86400


@dataclass(frozen=True)
class Entry:
    """Something that can be found. `labels` answer filters, and `data` has the rest of an `Item`."""

    key: str
    kind: str
    text: str
    at: float
    data: dict[str, Any] | None = None
    labels: list[str] = field(default_factory=list)
    columns: dict[str, Any] = field(default_factory=dict)


def fold(changes: Sequence[Any]) -> Entry | None:
    """`changes` are the rows of one item. None if nothing states it any more."""
    ordered = sorted(changes, key=lambda row: (row.at, row.message, row.op == "add", row.id))
    adds = [row for row in ordered if row.op == "add"]
    if not any(row.value.keys() & {"text", "name"} for row in adds):
        return None
    last, kind = adds[-1], adds[-1].path[0]
    data = _entity(adds) if kind == "entity" else _statement(adds)
    source = next((row for row in reversed(adds) if not row.value.get("edit")), last)
    text = data.pop("text")
    until = data.pop("until", None)
    data |= {"session_id": source.session_id, "agent_id": source.agent_id, "by": last.author, "quote": source.quote}
    said = list(dict.fromkeys(row.message_id for row in adds if row.message_id))
    data |= {"message_ids": said[-_SOURCES:], "confirmations": max(len(said), 1)}

    labels = [label("topic", topic) for topic in data.get("topics", ())]
    labels += [label("about", name) for name in data.get("entities", ())]
    labels += [label("name", name) for name in (data.get("name"), *data.get("aliases", ())) if name]
    for row in adds:
        labels += [label(name, value) for name in ("session", "agent") if (value := getattr(row, f"{name}_id"))]
        labels += metadata_labels(row.metadata) if row.message and not data.get("by") else ()
    labels += metadata_labels(data["metadata"])
    columns = {
        "first_at": adds[0].at,
        "about": period(data["date"])[0].timestamp() if data.get("date") else last.at,
        "ends_at": until and datetime.fromisoformat(until).timestamp(),
        "current": next((row.op == "add" for row in reversed(ordered) if not (row.value or {}).get("edit")), True),
        "learned": all(row.author is None for row in adds),
        "session_id": source.session_id,
        # What is said again and again, or was put there on purpose, is worth as much as something newer.
        "rank": last.at + _MONTH * (math.log2(data["confirmations"]) + (last.author is not None)),
    }
    return Entry(last.item, kind, text, last.at, {k: v for k, v in data.items() if v}, labels, columns)


def period(date: str) -> tuple[datetime, datetime]:
    """The start and the end of a year, a month or a day in ISO form, in UTC. Raises ValueError for anything else."""
    start = datetime.fromisoformat(date + {4: "-01-01", 7: "-01"}.get(len(date), "") + "T00:00+00:00")
    if not 1000 <= start.year < 9000 or not start.isoformat().startswith(date):
        raise ValueError(date)
    if len(date) == 10:
        return start, start + timedelta(days=1)
    months = start.month + (12 if len(date) == 4 else 1) - 1
    return start, start.replace(year=start.year + months // 12, month=months % 12 + 1)


def _statement(adds: Sequence[Any]) -> dict[str, Any]:
    """A repeat keeps what it leaves out, unless that has ended. An edit has only what it changes, and that holds."""
    data: dict[str, Any] = {}
    edits: dict[str, Any] = {}
    for row in adds:
        if row.value.get("edit"):
            edits |= row.value | ({} if row.metadata is None else {"metadata": row.metadata})
            continue
        earlier, edits = ({}, {}) if row.author else (data, edits)
        if earlier.get("until") and datetime.fromisoformat(earlier["until"]).timestamp() <= row.at:
            earlier = earlier | {"until": None, "date": None}
        data = earlier | {key: value for key, value in row.value.items() if value}
        data["topics"] = _union(earlier.get("topics", []), data.get("topics", []))
        data["metadata"] = row.metadata or earlier.get("metadata")
    data = {"metadata": None} | data | {"date": data.get("date") or data.get("day")} | edits
    return {key: value for key, value in data.items() if key not in ("day", "edit", "borrowed")}


def _entity(adds: Sequence[Any]) -> dict[str, Any]:
    """It goes by its first name, or by the one that a merge chose. What was merged into it yields to its own."""
    chosen = [row for row in adds if row.value.get("chosen")][-1:] or adds
    data: dict[str, Any] = {"name": chosen[0].value["name"], "aliases": [], "attributes": {}, "metadata": {}}
    for row in sorted(adds, key=lambda row: not row.value.get("merged")):
        data |= {key: row.value[key] for key in ("type", "description") if row.value.get(key)}
        names = [row.value["name"], *row.value.get("aliases", [])]
        data["aliases"] = _union([data["name"], *data["aliases"]], names)[1:]
        data["attributes"] |= row.value.get("attributes", {})
        data["metadata"] |= row.metadata or {}
    data["attributes"] = {key: value for key, value in data["attributes"].items() if value is not None}
    aside = ", ".join(filter(None, [data.get("type"), *(f"also called {alias}" for alias in data["aliases"])]))
    told = "; ".join(
        filter(None, [data.get("description"), *(f"{k}: {shown(v)}" for k, v in data["attributes"].items())])
    )
    return data | {"text": data["name"] + f" ({aside})" * bool(aside) + f": {told}" * bool(told)}


def _union(first: list[str], second: list[str]) -> list[str]:
    names: dict[Any, str] = {}
    for name in (*first, *second):
        names.setdefault(identity(name), name)
    return list(names.values())
