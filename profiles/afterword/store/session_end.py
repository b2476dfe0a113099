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
    select(messages.c.turn_id)
    .where(messages.c.session == _SESSION.scalar_subquery(), messages.c.role != "system")
    .order_by(messages.c.seq.desc())
    .limit(bindparam("size"))
)
_RECENT = _LATEST.add_columns(select(users.c.secret).where(owners.IS_NAMED).scalar_subquery().label("secret"))
_QUESTIONS = _RECENT.add_columns(messages.c.fingerprint).where(messages.c.role == "user")
_KEPT = _LATEST.add_columns(*messages.c["message_id", "body"]).where(messages.c.body.is_not(None))


def recent(connection: Connection, names: dict[str, str], size: int) -> Sequence[AnyRow]:
    """Newest first, as in the next two."""
    return connection.execute(_RECENT, {**names, "size": size}).all()


def questions(connection: Connection, names: dict[str, str], size: int) -> Sequence[AnyRow]:
    return connection.execute(_QUESTIONS, {**names, "size": size}).all()


def last_kept(connection: Connection, names: dict[str, str], size: int) -> Sequence[AnyRow]:
    return connection.execute(_KEPT, {**names, "size": size}).all()


def secret(connection: Connection, names: dict[str, str]) -> str:
    return str(owners.lock_or_create(connection, names["tenant"], names["user_id"]).secret)
