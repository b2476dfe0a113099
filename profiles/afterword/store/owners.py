"""Users and their sessions, and the lock that every write to a user's rows takes first."""

import secrets
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, bindparam, insert, select, update

from afterword.store.tables import AnyRow, Now, sessions, users

IS_NAMED = (users.c.tenant == bindparam("tenant")) & (users.c.user_id == bindparam("user_id"))

_USER = select(*users.c["id", "secret", "namespace", "lease_token", "version"], Now().label("now"))
_FIND, _LOCKED = _USER.where(IS_NAMED), _USER.with_for_update()
_BY_NAME = _LOCKED.where(IS_NAMED)
_BY_ID = _LOCKED.where(users.c.id == bindparam("owner"))
_SESSION = select(*sessions.c["id", "last_seq", "has_forgotten"]).where(
    sessions.c.owner == bindparam("owner"), sessions.c.session_id == bindparam("session_id")
)
_NEW_SESSION = insert(sessions).returning(*sessions.c["id", "last_seq", "has_forgotten"])
_UNUSED = {"last_seq": 0, "has_forgotten": False}
_OWN_ROW = update(users).where(users.c.id == bindparam("owner"))
_NEXT_VERSION = _OWN_ROW.values(version=users.c.version + 1).returning(users.c.version)


class Space(NamedTuple):
    """Whose memory: a user's, or else a namespace's, which is "" for the whole tenant."""

    tenant: str
    user_id: str | None
    namespace: str | None

    @property
    def is_meant(self) -> ColumnElement[bool]:
        named = users.c.namespace == self.namespace if self.user_id is None else users.c.user_id == self.user_id
        return (users.c.tenant == self.tenant) & named

    def __str__(self) -> str:
        shared = f"the namespace {self.namespace!r}" if self.namespace else "the tenant's shared memory"
        return shared if self.user_id is None else f"the user {self.user_id!r}"


def upsert(dialect: str, table: Table) -> Any:
    """An insert that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return import_module(f"sqlalchemy.dialects.{dialect}").insert(table)


@cache
def _new_user(dialect: str) -> Any:
    return upsert(dialect, users).on_conflict_do_nothing()


def new_row(tenant: str, user_id: str | None, namespace: str | None = None) -> dict[str, Any]:
    names = {"tenant": tenant, "user_id": user_id, "namespace": namespace}
    return names | {"secret": secrets.token_hex(16), "lease_until": 0, "version": 0}


def lock(connection: Connection, owner: int) -> AnyRow | None:
    return connection.execute(_BY_ID, {"owner": owner}).first()


def find(connection: Connection, tenant: str, user_id: str) -> AnyRow | None:
    return connection.execute(_FIND, {"tenant": tenant, "user_id": user_id}).first()


def lock_named(connection: Connection, tenant: str, user_id: str) -> AnyRow | None:
    return connection.execute(_BY_NAME, {"tenant": tenant, "user_id": user_id}).first()


def lock_or_create(connection: Connection, tenant: str, user_id: str) -> AnyRow:
    while not (user := lock_named(connection, tenant, user_id)):
        connection.execute(_new_user(connection.dialect.name), new_row(tenant, user_id))
    return user


def lock_space(connection: Connection, space: Space, *, create: bool = False) -> AnyRow | None:
    while not (owner := connection.execute(_LOCKED.where(space.is_meant)).first()) and create:
        connection.execute(_new_user(connection.dialect.name), new_row(*space))
    return owner


def find_space(connection: Connection, space: Space) -> AnyRow | None:
    return connection.execute(_USER.where(space.is_meant)).first()


def next_version(connection: Connection, owner: int) -> int:
    return int(connection.execute(_NEXT_VERSION, {"owner": owner}).scalar_one())


def void_lease(connection: Connection, owner: int) -> None:
    """A call in flight has seen what is about to go, so it must not commit."""
    connection.execute(_OWN_ROW, {"owner": owner, "lease_token": None, "lease_until": 0})


def session(connection: Connection, owner: int, session_id: str) -> AnyRow:
    name = {"owner": owner, "session_id": session_id}
    return connection.execute(_SESSION, name).first() or connection.execute(_NEW_SESSION, name | _UNUSED).one()
