"""Which entries lack a vector, and storing those that were made. An entry's text never changes under its id.

No user's lock is held here, so no row is waited for: that could deadlock with a transaction that holds one.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, func, select, update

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
_TO_CLAIM = [query.limit(bindparam("size")).with_for_update(skip_locked=True) for query in _LACKING]
_THESE = _entry.id.in_(bindparam("ids", expanding=True))
_TEXTS = select(_entry.id, _entry.text, t.messages.c.body).outerjoin(t.messages, t.messages.c.id == _entry.message)
_TEXTS = _TEXTS.where(_THESE)
_FREE = select(_entry.id).where(_THESE).with_for_update(skip_locked=True)
_HOLD = update(t.entries).where(_entry.id == bindparam("entry"))
_HOLD = _HOLD.values(held_until=Now() + bindparam("seconds", type_=_entry.held_until.type))
_NAME = select(t.state.c.value).where(t.state.c.name == "embedder")
_NEED = select(func.coalesce(*(query.limit(1).scalar_subquery() for query in _LACKING)), _NAME.scalar_subquery())


class Embedded(NamedTuple):
    entry: int
    embedder: int
    vector: bytes | None = None


def publish(connection: Connection, name: str) -> None:
    new = upsert(connection.dialect.name, t.state).values(name="embedder", value=name)
    connection.execute(new.on_conflict_do_update(index_elements=["name"], set_={"value": new.excluded.value}))


def published(connection: Connection) -> str | None:
    """The embedder of the worker that started last."""
    name: str | None = connection.scalar(_NAME)
    return name


def has_any(connection: Connection) -> bool:
    return connection.scalar(select(_entry.id).where(_entry.embedder.is_not(None)).limit(1)) is not None


def need(connection: Connection, tag: int) -> tuple[bool, str | None]:
    """Whether any entry lacks a vector under `tag`, and the `published` embedder."""
    lacking, name = connection.execute(_NEED, {"tag": tag}).one()
    return lacking is not None, name


def lacking(connection: Connection, tag: int, size: int) -> Sequence[int]:
    """Without a `tag`, only new entries."""
    for query in _TO_CLAIM if tag else _TO_CLAIM[:1]:
        if ids := connection.scalars(query, {"tag": tag, "size": size}).all():
            return ids
    return []


def claim(connection: Connection, tag: int, size: int) -> dict[int, str]:
    if ids := lacking(connection, tag, size):
        connection.execute(_HOLD, [{"entry": number, "seconds": _HELD_SECONDS} for number in ids])
    return texts(connection, ids)


def texts(connection: Connection, ids: Sequence[int]) -> dict[int, str]:
    rows = connection.execute(_TEXTS, {"ids": ids})
    return {number: spoken(body) if body else text or " " for number, text, body in rows}


def store(connection: Connection, made: Sequence[Embedded]) -> None:
    free = set(connection.scalars(_FREE, {"ids": [each.entry for each in made]}))
    made = [each for each in made if each.entry in free]
    rows = [
        {"entry": n, "embedder": tag, "vector": vector, "seconds": _RETRY_SECONDS if tag == FAILED else -1}
        for n, tag, vector in made
    ]
    if rows:
        connection.execute(_HOLD, rows)
    sign(connection, {each.entry: each.vector for each in made if each.vector})


def awaited(connection: Connection, scope: Scope) -> bool:
    """Whether a worker is about to embed something of the scope's users."""
    if Scope(scope.tenant, scope.user_id).execute(connection, _unembedded).first() is None:
        return False
    reports, name = [worker["embedder"] for worker in fleet.alive(connection)], published(connection)
    return any(report and not report["error"] and report["name"] == name for report in reports)


def _unembedded(scope: Scope) -> Any:
    return select(_entry.id).where(_entry.embedder == UNEMBEDDED, *scope.of(t.entries)).limit(1)
