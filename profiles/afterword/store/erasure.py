"""Erasing users and tenants. Tables are found by their columns, so that a new one is erased without being listed."""

import json
from collections import Counter
from hashlib import sha256

from sqlalchemy import Connection, Table, delete, func, select

from afterword.store import owners
from afterword.store.owners import Space
from afterword.store.tables import Now, erasures, messages, metadata, sessions, users

_USERS_AT_ONCE = 200


def since(connection: Connection, tenant: str, user_id: str | None, moment: float | None) -> bool:
    """Whether the user or their tenant was erased at or after `moment`."""
    marks = erasures.c.hash.in_([_hash(tenant, None), _hash(tenant, user_id)])
    last = connection.scalar(select(func.max(erasures.c.at)).where(marks))
    return last is not None and moment is not None and moment <= last


def erase_user(connection: Connection, tenant: str, user_id: str) -> Counter[str]:
    is_known = owners.find(connection, tenant, user_id) is not None
    owner = owners.lock_or_create(connection, tenant, user_id).id  # so that a job that is being stored waits
    counts = _by_owner(connection, [owner]) + _by_name(connection, tenant, user_id)
    mark(connection, tenant, user_id)
    return counts if is_known else counts - Counter(users=1)


def erase_namespace(connection: Connection, space: Space) -> Counter[str]:
    owner = owners.lock_space(connection, space)
    return _by_owner(connection, [owner.id]) - Counter(users=1) if owner else Counter()


def erase_some_of(connection: Connection, tenant: str) -> Counter[str]:
    """Call it until it finds nothing."""
    some = select(users.c.id).where(users.c.tenant == tenant).order_by(users.c.user_id).limit(_USERS_AT_ONCE)
    found = list(connection.scalars(some.with_for_update()))
    return _by_owner(connection, found) if found else _by_name(connection, tenant, None)


def mark(connection: Connection, tenant: str, user_id: str | None) -> None:
    new = owners.upsert(connection.dialect.name, erasures).values(hash=_hash(tenant, user_id), at=Now())
    connection.execute(new.on_conflict_do_update(index_elements=["hash"], set_={"at": Now()}))


def _by_owner(connection: Connection, ids: list[int]) -> Counter[str]:
    of_sessions = messages.c.session.in_(select(sessions.c.id).where(sessions.c.owner.in_(ids)))  # by its index
    owned = [table for table in metadata.tables.values() if "owner" in table.c and table is not messages]
    steps = [
        (messages, of_sessions),
        *((table, table.c.owner.in_(ids)) for table in owned),
        (users, users.c.id.in_(ids)),
    ]
    return Counter({_kind(table): connection.execute(delete(table).where(which)).rowcount for table, which in steps})


def _by_name(connection: Connection, tenant: str, user_id: str | None) -> Counter[str]:
    names = {"tenant": tenant} | ({} if user_id is None else {"user_id": user_id})
    counts = Counter[str]()
    for table in metadata.tables.values():
        if all(name in table.c for name in names) and "owner" not in table.c and table is not users:
            which = (table.c[name] == value for name, value in names.items())
            counts[_kind(table)] = connection.execute(delete(table).where(*which)).rowcount
    return counts


def _kind(table: Table) -> str:
    return table.name.removeprefix("afterword_")


def _hash(tenant: str, user_id: str | None) -> str:
    return sha256(json.dumps([tenant, user_id]).encode()).hexdigest()
