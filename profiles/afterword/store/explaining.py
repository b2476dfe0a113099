"""Where each value came from, and what a profile was earlier."""

from dataclasses import dataclass, field
from datetime import datetime
from math import inf
from typing import Any

from sqlalchemy import Connection

from afterword.messages import local_time
from afterword.profile.fold import nest
from afterword.spec import Published
from afterword.store import editing, owners, profiles
from afterword.store.changelog import ROWS, Entry, entry_of
from afterword.store.profiles import Profile
from afterword.store.tables import changes

_LATEST_DROPPED = 100
_EXPLAINED = ROWS.order_by(changes.c.id).where(
    profiles.IS_OWN, changes.c.item.is_(None) | changes.c.dropped.is_not(None)
)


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
            **vars(entry_of(rows[value.origin or value.id])) | {"value": value.value},
            confirmed_at=local_time(value.at),
            expires_at=None if end == inf else local_time(end),
            pinned=state.is_pinned(value.path),
            stale=profile.stale_at(state, value) <= user.now,
        )
        for value, end in profile.live(state, user.now)
    ]
    dropped = [row for row in rows.values() if row.dropped][-_LATEST_DROPPED:]
    fields = [DynamicField(change.path[0], **change.value) for change in state.fields]
    return Explanation(values, list(map(entry_of, dropped)), fields, [".".join(path) for path in state.pins])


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
