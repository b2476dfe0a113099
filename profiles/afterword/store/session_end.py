"""The end of a stored session, by which an adapter tells a new turn from a retry. `names` say whose session."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, select

from afterword.store import owners
from afterword.store.tables import AnyRow, messages, sessions, users

_SESSION = (
    select(sessions.c.id)
    .join(users, users.c.id == sessions.c.owner)
    .where(owners.IS_NAMED, sessions.c.session_id == bindparam("session_id"))
)
_LATEST = (
    select(select(users.c.secret).where(owners.IS_NAMED).scalar_subquery().label("secret"))
    .add_columns(*messages.c["turn_id", "role", "message_id"])
    .where(messages.c.session == _SESSION.scalar_subquery(), messages.c.role != "system")
    .order_by(messages.c.seq.desc())
)
_RECENT = _LATEST.limit(32)
_LAST_KEPT = _LATEST.add_columns(messages.c.body).where(messages.c.body.is_not(None)).limit(1)


def recent(connection: Connection, names: dict[str, str]) -> Sequence[AnyRow]:
    return connection.execute(_RECENT, names).all()


def last_kept(connection: Connection, names: dict[str, str]) -> AnyRow | None:
    return connection.execute(_LAST_KEPT, names).first()


def secret(connection: Connection, names: dict[str, str]) -> str:
    return str(owners.lock_or_create(connection, names["tenant"], names["user_id"]).secret)
