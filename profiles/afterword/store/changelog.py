"""The changes of a user or a namespace as a list: oldest version first in `history`, and latest in `timeline`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from typing import Any

from sqlalchemy import Connection, Select, select, tuple_

from afterword.messages import local_time
from afterword.profile import edits
from afterword.profile.fold import State, within
from afterword.spec import Published
from afterword.store import owners
from afterword.store.owners import Space
from afterword.store.paging import Listing, read_cursor
from afterword.store.tables import LIVE, AnyRow, changes, entries

_CURSOR = r"(\d{1,9})~(\d{1,18})"
_AS_STORED = ("session_id", "message_id", "agent_id", "metadata", "model", "prompt_version", "dropped")
ROWS = select(
    *changes.c["version", "op", "path", "value", "quote", "basis", "at", "recorded_at", "item", "author", *_AS_STORED],
    *changes.c["id", "message"],
)


@dataclass(frozen=True)
class Entry:
    """One change. `at` is when it was said or made, `by` is None for the model, and `reason` is why it was dropped."""

    version: int
    op: str
    field: str
    value: Any
    quote: str | None
    basis: str | None
    at: datetime
    by: str | None
    session_id: str | None
    message_id: str | None
    agent_id: str | None
    metadata: dict[str, Any] | None
    model: str | None
    prompt_version: str | None
    reason: str | None
    item_id: str | None


def entry_of(row: AnyRow) -> Entry:
    """Of one of `ROWS`, by position: a row's names take several times as long."""
    version, op, path, value, quote, basis, at, recorded_at, item, by, *rest = row
    rest[len(_AS_STORED) :] = [item or None]
    return Entry(version, op, ".".join(path), value, quote, basis, local_time(at or recorded_at), by, *rest)


def history(
    connection: Connection,
    space: Space,
    spec: Published,
    name: str | None,
    item: str | None,
    cursor: str | None,
    size: int | None,
) -> Listing[Entry]:
    after, order = read_cursor(_CURSOR, cursor), (changes.c.version, changes.c.id)
    if not (owner := owners.find_space(connection, space)):
        return Listing()
    query, most = _of(owner, spec).order_by(*order), size and size + 1
    query = query.where(tuple_(*order) > tuple(map(int, after))) if after else query
    query = query if name is None and item is None else query.where(changes.c.item == item)
    with connection.execute(query if name else query.limit(most)) as found:
        rows = list(islice((row for row in found if name is None or within(".".join(row.path), name)), most))
    if name and not rows and not after:
        edits.locate(name, spec.schema, State())  # a misspelt field is an error, not an empty history
    return Listing(list(map(entry_of, rows[:size])), _next(rows, size))


def timeline(connection: Connection, space: Space, spec: Published, cursor: str | None, size: int) -> Listing[Entry]:
    """The change that ends an item holds no value, so it is given the item's text."""
    before = read_cursor(_CURSOR, cursor)
    if not (owner := owners.find_space(connection, space)):
        return Listing()
    change, entry = changes.c, entries.c
    is_its = (entry.owner == change.owner) & (entry.key == change.item) & (entry.spec == change.spec)
    text = select(entry.text).where(is_its, entry.generation == LIVE).scalar_subquery()
    query = _of(owner, spec).add_columns(text.label("text"))
    if before:
        version, number = map(int, before)
        query = query.where((change.version < version) | (change.version == version) & (change.id > number))
    rows = connection.execute(query.order_by(change.version.desc(), change.id).limit(size + 1)).all()
    found = [
        replace(entry_of(row), value={"text": row.text}) if row.text and not row.value else entry_of(row)
        for row in rows[:size]
    ]
    return Listing(found, _next(rows, size))


def _of(owner: AnyRow, spec: Published) -> Select[*tuple[Any, ...]]:
    return ROWS.where(changes.c.owner == owner.id, changes.c.spec.in_([spec.name, ""]), changes.c.generation == LIVE)


def _next(rows: Sequence[AnyRow], size: int | None) -> str | None:
    return f"{rows[size - 1].version}~{rows[size - 1].id}" if size and len(rows) > size else None
