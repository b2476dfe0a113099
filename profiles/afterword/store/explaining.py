"""Where each value came from, and how a profile came to be."""

from dataclasses import dataclass, field
from datetime import datetime
from math import inf
from typing import Any

from sqlalchemy import Connection, select

from afterword.messages import local_time
from afterword.profile import edits
from afterword.profile.fold import State, nest
from afterword.spec import Published
from afterword.store import editing, owners, profiles
from afterword.store.owners import Space
from afterword.store.profiles import Profile
from afterword.store.tables import LIVE, AnyRow, changes

_LATEST_DROPPED = 100
_ROWS = select(changes).order_by(changes.c.id)
_EXPLAINED = _ROWS.where(profiles.IS_OWN, changes.c.item.is_(None) | changes.c.dropped.is_not(None))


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


@dataclass(frozen=True)
class Value(Entry):
    """A current value, or one item of a list, with the change that taught it."""

    confirmed_at: datetime
    expires_at: datetime | None
    pinned: bool
    stale: bool


@dataclass(frozen=True)
class DynamicField:
    """`version` is the version of the user's schema that added the field."""

    name: str
    type: str
    description: str
    version: int


@dataclass(frozen=True)
class Explanation:
    values: list[Value] = field(default_factory=list)
    dropped: list[Entry] = field(default_factory=list)
    fields: list[DynamicField] = field(default_factory=list)
    pins: list[str] = field(default_factory=list)


def explain(connection: Connection, tenant: str, user_id: str, spec: Published) -> Explanation:
    if not (user := owners.find(connection, tenant, user_id)):
        return Explanation()
    profile = Profile(user.id, spec)
    rows = {row.id: row for row in connection.execute(_EXPLAINED, profile.key)}
    state = profiles.folded(rows.values() if spec.profile else (), user.now, spec.mode)
    values = [
        Value(
            **vars(_entry(rows[value.origin or value.id])) | {"value": value.value},
            confirmed_at=local_time(value.at),
            expires_at=None if end == inf else local_time(end),
            pinned=state.is_pinned(value.path),
            stale=profile.stale_at(state, value) <= user.now,
        )
        for value, end in profile.live(state, user.now)
    ]
    dropped = [row for row in rows.values() if row.dropped][-_LATEST_DROPPED:]
    fields = [DynamicField(change.path[0], **change.value) for change in state.fields]
    return Explanation(values, list(map(_entry, dropped)), fields, [".".join(path) for path in state.pins])


def history(connection: Connection, space: Space, spec: Published, name: str | None, item: str | None) -> list[Entry]:
    if not (owner := owners.find_space(connection, space)):
        return []
    query = _ROWS.where(changes.c.owner == owner.id, changes.c.spec.in_([spec.name, ""]), changes.c.generation == LIVE)
    entries = map(
        _entry, connection.execute(query if name is None and item is None else query.where(changes.c.item == item))
    )
    chosen = [entry for entry in entries if name is None or f"{entry.field}.".startswith(f"{name}.")]
    if name and not chosen:
        edits.locate(name, spec.schema, State())  # a misspelt field is an error, not an empty history
    return sorted(chosen, key=lambda entry: entry.version)


def earlier(
    connection: Connection, tenant: str, user_id: str, spec: Published, moment: float | None, version: int | None
) -> dict[str, Any]:
    """The profile from what had been said by `moment`, or recorded by `version`."""
    user = owners.find(connection, tenant, user_id)
    profile, now = Profile(user.id if user else 0, spec), user.now if user else 0
    if version is not None:
        state = editing.at_version(connection, profile, version, user.version if user else 0, now)
        now = state.last[0] if state.last else now
    else:
        now = now if moment is None else moment
        state = profiles.refold(connection, profile, now, *[changes.c.at <= now] * (moment is not None))
    return nest(value for value, _ in profile.live(state, now))


def _entry(row: AnyRow) -> Entry:
    same = ("version", "op", "value", "quote", "basis", "session_id", "message_id", "agent_id", "metadata", "model")
    return Entry(
        **{name: getattr(row, name) for name in (*same, "prompt_version")},
        field=".".join(row.path),
        at=local_time(row.at or row.recorded_at),
        by=row.author,
        reason=row.dropped,
        item_id=row.item or None,
    )
