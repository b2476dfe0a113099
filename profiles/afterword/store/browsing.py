"""Lists for a person to page through: users, namespaces, sessions and messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from math import inf
from typing import Any

from sqlalchemy import ColumnElement, Connection, exists, func, select, tuple_

from afterword.errors import NotFound
from afterword.messages import Message, local_time
from afterword.spec import Published
from afterword.store import owners
from afterword.store.paging import TIME_AND_ID, Listing, read_cursor
from afterword.store.reading import lasting
from afterword.store.tables import LIVE, AnyRow, Now, entries, messages, profiles, queue, sessions, summaries, users

_last = messages.alias("last")
_IS_LAST = (_last.c.session == sessions.c.id) & (_last.c.seq == sessions.c.last_seq)
_OF_SESSION = (messages.c.session == sessions.c.id) & (messages.c.role != "system")
# A session that was forgotten whole keeps its row, for the fingerprints.
_REMAINS = exists().where(_OF_SESSION, messages.c.body.is_not(None) | ~messages.c.forgotten)


@dataclass(frozen=True)
class User:
    """`name` is the profile's field of that name, and `last_at` the time of the latest message."""

    user_id: str
    name: str | None
    sessions: int
    pending: int
    last_at: datetime | None


@dataclass(frozen=True)
class Namespace:
    namespace: str
    items: int


@dataclass(frozen=True)
class Session:
    """`messages` counts those whose text is kept."""

    session_id: str
    summary: str | None
    messages: int
    pending: int
    last_at: datetime


@dataclass(frozen=True)
class StoredMessage:
    """`text` is None once it is forgotten or deleted. With `forgotten` and a text, some of its words are masked."""

    message_id: str
    role: str
    text: str | None
    at: datetime
    agent_id: str | None
    forgotten: bool
    tool_calls: list[dict[str, Any]]


@dataclass(frozen=True)
class Transcript(Listing[StoredMessage]):
    """`previous` is the `cursor` of the page before."""

    previous: str | None = None


def users_of(
    connection: Connection, tenant: str, spec: Published, prefix: str, after: str | None, size: int
) -> Listing[User]:
    """In the order of their ids, which an index gives."""
    which = [users.c.tenant == tenant, users.c.user_id > (after or "")]
    which += [users.c.user_id.istartswith(prefix, autoescape=True)] if prefix else []
    page = select(*users.c["id", "user_id"]).where(*which).order_by(users.c.user_id).limit(size + 1).subquery()
    own = sessions.c.owner == page.c.id
    is_cached = (profiles.c.spec == spec.name) & (profiles.c.generation == LIVE)
    is_true = (profiles.c.spec_version == spec.version) & (func.coalesce(profiles.c.holds_until, inf) > Now())
    query = select(
        page.c.user_id,
        select(profiles.c.profile).where(profiles.c.owner == page.c.id, is_cached, is_true).scalar_subquery(),
        select(func.count()).select_from(sessions).where(own, _REMAINS).scalar_subquery(),
        _pending(spec, queue.c.owner == page.c.id),
        select(func.max(_last.c.at)).select_from(sessions).join(_last, _IS_LAST).where(own).scalar_subquery(),
    )
    found = [
        User(user_id, name if isinstance(name, str) else None, count, pending, None if at is None else local_time(at))
        for user_id, profile, count, pending, at in connection.execute(query.order_by(page.c.user_id))
        for name in [(profile or {}).get("name")]
    ]
    return Listing(found[:size], found[size - 1].user_id if len(found) > size else None)


def namespaces_of(connection: Connection, tenant: str, after: str | None, size: int) -> Listing[Namespace]:
    """The cursor is the first name of the next page, since the last of this one may be ""."""
    held = select(func.count()).where(entries.c.owner == users.c.id, *lasting(Now(), 0)).scalar_subquery()
    query = select(users.c.namespace, held).where(users.c.tenant == tenant, users.c.namespace >= (after or ""))
    found = [Namespace(*row) for row in connection.execute(query.order_by(users.c.namespace).limit(size + 1))]
    return Listing(found[:size], found[size].namespace if len(found) > size else None)


def sessions_of(
    connection: Connection, tenant: str, user_id: str, spec: Published, cursor: str | None, size: int
) -> Listing[Session]:
    """The latest first."""
    before = read_cursor(TIME_AND_ID, cursor)
    if not (user := owners.find(connection, tenant, user_id)):
        return Listing()
    order = (_last.c.at, sessions.c.id)
    which = [tuple_(*order) < (float(before[0]), int(before[1]))] if before else []
    listed = select(*order).join_from(sessions, _last, _IS_LAST).where(sessions.c.owner == user.id, _REMAINS, *which)
    page = listed.order_by(*(column.desc() for column in order)).limit(size + 1).subquery()
    summary = select(summaries.c.summary).where(summaries.c.session == sessions.c.id, summaries.c.spec == spec.name)
    query = select(
        sessions.c.session_id,
        summary.where(summaries.c.generation == LIVE, summaries.c.at > spec.oldest(user.now)).scalar_subquery(),
        select(func.count()).where(_OF_SESSION, messages.c.body.is_not(None)).scalar_subquery(),
        _pending(spec, (queue.c.owner == user.id) & (queue.c.session == sessions.c.id)),
        *page.c,
    ).join_from(page, sessions, sessions.c.id == page.c.id)
    rows = connection.execute(query.order_by(page.c.at.desc(), page.c.id.desc())).all()
    found = [Session(row[0], row[1], row[2], row[3], local_time(row.at)) for row in rows[:size]]
    return Listing(found, f"{rows[size - 1].at!r}~{rows[size - 1].id}" if len(rows) > size else None)


def transcript(
    connection: Connection,
    space: owners.Space,
    session_id: str,
    around: str | None,
    cursor: str | None,
    size: int,
    roles: Sequence[str],
) -> Transcript:
    side, seq = read_cursor(r"(before|from)~(\d{1,9})", cursor) or ("from", "0")
    named = select(sessions.c.id).join(users, users.c.id == sessions.c.owner).where(space.is_meant)
    if (session := connection.scalar(named.where(sessions.c.session_id == session_id))) is None:
        raise NotFound(f"the user has no session {session_id!r}")
    shown = select(messages).where(messages.c.session == session, messages.c.role.in_(roles))
    place, earlier = int(seq), size if side == "before" else 0
    if around is not None:
        wanted = shown.with_only_columns(func.max(messages.c.seq)).where(messages.c.message_id == around)
        if (found := connection.scalar(wanted)) is None:
            raise NotFound(f"the session has no message {around!r}")
        place, earlier = found, size // 2
    before = connection.execute(
        shown.where(messages.c.seq < place).order_by(messages.c.seq.desc()).limit(earlier + 1)
    ).all()
    later = size - min(earlier, len(before)) if side == "from" else 0
    after = connection.execute(shown.where(messages.c.seq >= place).order_by(messages.c.seq).limit(later + 1)).all()
    return Transcript(
        [_message(row, "tool" in roles) for row in (*reversed(before[:earlier]), *after[:later])],
        f"from~{after[later].seq}" if len(after) > later else None,
        f"before~{before[earlier].seq + 1}" if len(before) > earlier else None,
    )


def _message(row: AnyRow, with_calls: bool) -> StoredMessage:
    said = Message(row.body) if row.body else None
    at, calls = local_time(row.at, row.utc_offset), said.calls if said and with_calls else []
    return StoredMessage(row.message_id, row.role, said.text if said else None, at, row.agent_id, row.forgotten, calls)


def _pending(spec: Published, which: ColumnElement[bool]) -> ColumnElement[int]:
    total = select(func.coalesce(func.sum(queue.c.messages), 0))
    return total.where(which, queue.c.spec == spec.name, queue.c.generation == LIVE).scalar_subquery()
