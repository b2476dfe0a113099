"""The facts, notes and shared texts that `load` and a prompt get when nothing is asked for: the most useful first."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, literal, select

from afterword.knowledge.item import Item
from afterword.spec import Published
from afterword.store import reading
from afterword.store import tables as t
from afterword.store.tables import LIVE, AnyRow

FACTS, NOTES, SHARED = 15, 100, 10

_entry = t.entries.c
_MOST_USEFUL = (
    select(*reading.COLUMNS)
    .where(_entry.owner == bindparam("owner"), _entry.kind == bindparam("kind"), _entry.generation == bindparam("era"))
    .where((_entry.spec == bindparam("spec")) | (_entry.spec == bindparam("other")))
    .where(*reading.lasting(bindparam("now"), bindparam("oldest")))
    .order_by(_entry.rank.desc(), _entry.id.desc())
    .limit(bindparam("size"))
)
_OF_SESSION = _MOST_USEFUL.where(_entry.session_id == bindparam("session_id"))
_SHARERS = select(t.users.c.id, t.users.c.namespace).where(
    t.users.c.tenant == bindparam("tenant"), t.users.c.namespace.in_(bindparam("namespaces", expanding=True))
)


def has(kind: str) -> Any:
    """A column, for a statement on `users`."""
    return select(_entry.rank).where(_entry.owner == t.users.c.id, _entry.kind == literal(kind)).exists()


def rows(connection: Connection, owner: int, kind: str, spec: Published, now: float, **more: Any) -> Sequence[AnyRow]:
    given = {"owner": owner, "kind": kind, "spec": spec.name, "other": "", "era": LIVE, "size": FACTS, "now": now}
    query = _OF_SESSION if "session_id" in more else _MOST_USEFUL
    return connection.execute(query, given | {"oldest": spec.oldest(now)} | more).all()


def own(connection: Connection, owner: int, kind: str, spec: Published, now: float, **more: Any) -> list[Item]:
    return [reading.item(row, None, spec, now) for row in rows(connection, owner, kind, spec, now, **more)]


def shared(connection: Connection, tenant: str, namespaces: Sequence[str], spec: Published, now: float) -> list[Item]:
    """A namespace's before the tenant's."""
    sharers = connection.execute(_SHARERS, {"tenant": tenant, "namespaces": namespaces}).all()
    return [
        reading.item(row, namespace, spec, now)
        for owner, namespace in sorted(sharers, key=lambda row: (not row.namespace, row.namespace))
        for row in rows(connection, owner, "shared", spec, now, size=SHARED)
    ]
