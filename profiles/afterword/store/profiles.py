"""Changes, and the cached fold of them that is a user's profile."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from sqlalchemy import Connection, bindparam, insert, select, update

from afterword.profile.fold import Change, Dropped, State, fold, nest
from afterword.profile.schema import Schema
from afterword.spec import Published
from afterword.store.tables import LIVE, changes, profiles

_FIELDS = tuple(field.name for field in fields(Change))
_ALL = (
    select(*changes.c[_FIELDS], changes.c.dropped)
    .where(changes.c.owner == bindparam("owner"), changes.c.spec == bindparam("spec"), changes.c.generation == LIVE)
    .order_by(changes.c.id)
)
_APPLIED = _ALL.where(changes.c.dropped.is_(None))
_OF_SESSION = _APPLIED.where((changes.c.session_id == bindparam("session_id")) | (changes.c.op == "define"))
_DROPPED = _ALL.where(changes.c.dropped.is_not(None)).order_by(None).order_by(changes.c.id.desc()).limit(100)
_IS_CACHE = (profiles.c.owner == bindparam("of")) & (profiles.c.spec == bindparam("under"))
_CACHED = select(profiles.c.state, profiles.c.mode).where(_IS_CACHE, profiles.c.generation == LIVE)
_REPLACE = update(profiles).where(_IS_CACHE, profiles.c.generation == LIVE)
_NEW_CACHE, _NEW_CHANGE = insert(profiles), insert(changes)


def current(connection: Connection, owner: int, spec: Published, now: float) -> State:
    cached = connection.execute(_CACHED, {"of": owner, "under": spec.name}).first()
    if cached is None:
        return State()
    state = _state(cached.state)
    return state if cached.mode == spec.mode and state.holds_at(now) else refold(connection, owner, spec, now)


def shown_to(connection: Connection, owner: int, spec: Published, session_id: str, now: float) -> State:
    """What the model may see while it digests a session. In replace mode that is the session's own values."""
    state = current(connection, owner, spec, now)
    if spec.mode == "update" or state.session_id in (None, session_id):
        return state
    rows = connection.execute(_OF_SESSION, {"owner": owner, "spec": spec.name, "session_id": session_id})
    return fold(map(_change, rows), now)


def refold(connection: Connection, owner: int, spec: Published, now: float) -> State:
    return fold(map(_change, connection.execute(_APPLIED, {"owner": owner, "spec": spec.name})), now, spec.mode)


def dropped(connection: Connection, owner: int, spec: str) -> list[Dropped]:
    """The latest hundred, oldest first."""
    rows = connection.execute(_DROPPED, {"owner": owner, "spec": spec}).all()
    return [Dropped(_change(row), row.dropped) for row in reversed(rows)]


def record(
    connection: Connection,
    owner: int,
    spec: Published,
    schema: Schema,
    accepted: Sequence[Change],
    refused: Sequence[Dropped],
    source: dict[str, Any],
    now: float,
    trace: str | None,
) -> None:
    """Append changes and bring the cache up to date. The caller holds the user's lock."""
    common = source | {"owner": owner, "spec": spec.name, "generation": LIVE, "recorded_at": now}
    entries = [(change, None) for change in accepted] + list(refused)
    if not entries:
        return
    state = current(connection, owner, spec, now) if accepted else State()
    rows = [dict(zip(_FIELDS, _cells(change), strict=True)) | common | {"dropped": why} for change, why in entries]
    connection.execute(_NEW_CHANGE, rows)
    if not accepted:
        return
    if state.continues_with(accepted, now, spec.mode):
        state = fold(accepted, now, spec.mode, state)
    else:
        state = refold(connection, owner, spec, now)
    cache = {
        "profile": nest(schema.visible(state.values, state.fields)),
        "state": vars(state) | {key: list(map(_cells, getattr(state, key))) for key in ("values", "fields")},
        "mode": spec.mode,
        "spec_version": spec.version,
        "holds_until": state.holds_until,
        "updated_at": now,
        "trace": trace,
    }
    if not connection.execute(_REPLACE, cache | {"of": owner, "under": spec.name}).rowcount:
        connection.execute(_NEW_CACHE, cache | {"owner": owner, "spec": spec.name, "generation": LIVE})


def _cells(change: Change) -> list[Any]:
    return [getattr(change, name) for name in _FIELDS]


def _change(cells: Sequence[Any]) -> Change:
    return Change(cells[0], tuple(cells[1]), *cells[2 : len(_FIELDS)])


def _state(data: dict[str, Any]) -> State:
    values, definitions = (list(map(_change, data[key])) for key in ("values", "fields"))
    return State(values, definitions, data["session_id"], data["last"] and tuple(data["last"]), data["holds_until"])
