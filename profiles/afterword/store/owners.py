"""Users and their sessions, and the lock that every write to a user's rows takes first."""

import secrets
from functools import cache
from importlib import import_module
from typing import Any

from sqlalchemy import Connection, Table, bindparam, insert, select

from afterword.store.tables import AnyRow, Now, sessions, users

IS_NAMED = (users.c.tenant == bindparam("tenant")) & (users.c.user_id == bindparam("user_id"))

_USER = select(users.c.id, users.c.secret, users.c.lease_token, Now().label("now"))
_FIND, _LOCKED = _USER.where(IS_NAMED), _USER.with_for_update()
_BY_NAME = _LOCKED.where(IS_NAMED)
_BY_ID = _LOCKED.where(users.c.id == bindparam("owner"))
_SESSION = select(sessions.c.id, sessions.c.last_seq).where(
    sessions.c.owner == bindparam("owner"), sessions.c.session_id == bindparam("session_id")
)
_NEW_SESSION = insert(sessions).returning(sessions.c.id, sessions.c.last_seq)


def upsert(dialect: str, table: Table) -> Any:
    """An insert that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return import_module(f"sqlalchemy.dialects.{dialect}").insert(table)


@cache
def _new_user(dialect: str) -> Any:
    return upsert(dialect, users).on_conflict_do_nothing()


def lock(connection: Connection, owner: int) -> AnyRow | None:
    return connection.execute(_BY_ID, {"owner": owner}).first()


def find(connection: Connection, tenant: str, user_id: str) -> AnyRow | None:
    return connection.execute(_FIND, {"tenant": tenant, "user_id": user_id}).first()


def lock_named(connection: Connection, tenant: str, user_id: str) -> AnyRow | None:
    return connection.execute(_BY_NAME, {"tenant": tenant, "user_id": user_id}).first()


def lock_or_create(connection: Connection, tenant: str, user_id: str) -> AnyRow:
    while not (user := lock_named(connection, tenant, user_id)):
        row = {"tenant": tenant, "user_id": user_id, "secret": secrets.token_hex(16), "lease_until": 0}
        connection.execute(_new_user(connection.dialect.name), row)
    return user


def session(connection: Connection, owner: int, session_id: str) -> AnyRow:
    name = {"owner": owner, "session_id": session_id}
    return connection.execute(_SESSION, name).first() or connection.execute(_NEW_SESSION, name | {"last_seq": 0}).one()
