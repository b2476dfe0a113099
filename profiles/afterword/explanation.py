"""A profile's values, each beside the words it rests on."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from afterword.messages import local_time
from afterword.profile.fold import Change
from afterword.spec import Published
from afterword.store import owners, profiles


@dataclass(frozen=True)
class Value:
    """One value, or one item of a list. `basis` is "stated" or "inferred", and `at` is when it was last said."""

    field: str
    value: Any
    quote: str | None
    basis: str | None
    session_id: str | None
    message_id: str | None
    at: datetime


@dataclass(frozen=True)
class DroppedValue:
    field: str
    value: Any
    quote: str | None
    session_id: str | None
    reason: str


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
    dropped: list[DroppedValue] = field(default_factory=list)
    fields: list[DynamicField] = field(default_factory=list)


def explain(connection: Connection, tenant: str, user_id: str, spec: Published) -> Explanation:
    if not spec.profile or not (user := owners.find(connection, tenant, user_id)):
        return Explanation()
    state = profiles.current(connection, user.id, spec, user.now)
    return Explanation(
        [_value(change) for change in spec.schema.visible(state.values, state.fields)],
        [
            DroppedValue(".".join(change.path), change.value, change.quote, change.session_id, reason)
            for change, reason in profiles.dropped(connection, user.id, spec.name)
        ],
        [DynamicField(change.path[0], **change.value) for change in state.fields],
    )


def _value(change: Change) -> Value:
    source = (change.quote, change.basis, change.session_id, change.message_id, local_time(change.at))
    return Value(".".join(change.path), change.value, *source)
