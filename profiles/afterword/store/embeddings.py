"""Which entries lack a vector, and storing those that were made. An entry's text never changes under its id.

No user's lock is held here, so no row is waited for: that could deadlock with a transaction that holds one.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select, update

from afterword.store import fleet
from afterword.store import tables as t
from afterword.store.backlog import Scope
from afterword.store.entries import sign, spoken
from afterword.store.owners import upsert
from afterword.store.tables import FAILED, UNEMBEDDED, Now

_HELD_SECONDS, _RETRY_SECONDS = 60, 600
_entry = t.entries.c
_tag = bindparam("tag", type_=_entry.embedder.type)
# Each walks the index: new entries first and from the latest, then failed ones, then those of another embedder.
_LACKING = [
    select(_entry.id).where(which, _entry.held_until < Now()).order_by(_entry.embedder.desc(), _entry.id.desc())
    for which in (_entry.embedder == UNEMBEDDED, _entry.embedder < _tag, _entry.embedder > _tag)
]
_TEXTS = select(_entry.id, _entry.text, t.messages.c.body).outerjoin(t.messages, t.messages.c.id == _entry.message)
_HOLD = update(t.entries).where(_entry.id == bindparam("entry"))
_HOLD = _HOLD.values(held_until=Now() + bindparam("seconds", type_=_entry.held_until.type))
_NAME = select(t.state.c.value).where(t.state.c.name == "embedder")


class Embedded(NamedTuple):
    entry: int
    embedder: int
    vector: bytes | None = None
    signature: str | None = None


def publish(connection: Connection, name: str) -> None:
    new = upsert(connection.dialect.name, t.state).values(name="embedder", value=name)
    connection.execute(new.on_conflict_do_update(index_elements=["name"], set_={"value": new.excluded.value}))


def published(connection: Connection) -> str | None:
    """The embedder of the worker that started last."""
    name: str | None = connection.scalar(_NAME)
    return name


def has_any(connection: Connection) -> bool:
    return connection.scalar(select(_entry.id).where(_entry.embedder.is_not(None)).limit(1)) is not None


def lacking(connection: Connection, tag: int, size: int, *, lock: bool = False) -> Sequence[int]:
    """Without a `tag`, only new entries."""
    for query in _LACKING if tag else _LACKING[:1]:
        query = query.limit(size).with_for_update(skip_locked=True) if lock else query.limit(size)
        if ids := connection.scalars(query, {"tag": tag}).all():
            return ids
    return []


def claim(connection: Connection, tag: int, size: int) -> dict[int, str]:
    if ids := lacking(connection, tag, size, lock=True):
        connection.execute(_HOLD, [{"entry": number, "seconds": _HELD_SECONDS} for number in ids])
    return texts(connection, ids)


def texts(connection: Connection, ids: Sequence[int]) -> dict[int, str]:
    rows = connection.execute(_TEXTS.where(_entry.id.in_(ids)))
    return {number: spoken(body) if body else text or " " for number, text, body in rows}


def store(connection: Connection, made: Sequence[Embedded]) -> None:
    ids = select(_entry.id).where(_entry.id.in_([each.entry for each in made]))
    free = set(connection.scalars(ids.with_for_update(skip_locked=True)))
    made = [each for each in made if each.entry in free]
    rows = [
        {"entry": n, "embedder": tag, "vector": vector, "seconds": _RETRY_SECONDS if tag == FAILED else -1}
        for n, tag, vector, _ in made
    ]
    if rows:
        connection.execute(_HOLD, rows)
    if connection.dialect.name == "postgresql":
        sign(connection, {each.entry: each.signature for each in made if each.signature})


def awaited(connection: Connection, scope: Scope) -> bool:
    """Whether a worker is about to embed something of the scope's users."""
    of_users = Scope(scope.tenant, scope.user_id).of(t.entries)
    if connection.scalar(select(_entry.id).where(_entry.embedder == UNEMBEDDED, *of_users).limit(1)) is None:
        return False
    reports = (worker["embedder"] for worker in fleet.alive(connection))
    return any(report and not report["error"] and report["name"] == published(connection) for report in reports)
