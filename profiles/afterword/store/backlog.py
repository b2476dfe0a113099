"""Pending and set-aside work as a whole: hurrying it, watching it end, and giving it another try."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, case, func, select, update

from afterword.spec import Published
from afterword.store import owners, schedule
from afterword.store.tables import Now, queue, sessions, users, work


@dataclass(frozen=True)
class Scope:
    """None means any."""

    tenant: str | None = None
    user_id: str | None = None
    session_id: str | None = None
    specs: Sequence[str] | None = None

    def of(self, table: Table) -> list[ColumnElement[bool]]:
        conditions: list[ColumnElement[bool]] = []
        named = [users.c[key] == value for key in ("tenant", "user_id") if (value := getattr(self, key)) is not None]
        if self.user_id is None and self.tenant is not None and "tenant" in table.c:
            conditions.append(table.c.tenant == self.tenant)
        elif named:
            conditions.append(table.c.owner.in_(select(users.c.id).where(*named).correlate(None)))
        if self.session_id is not None:
            of_users = sessions.c.owner.in_(select(users.c.id).where(*named).correlate(None))
            session = select(sessions.c.id).where(of_users, sessions.c.session_id == self.session_id)
            conditions.append(table.c.session.in_(session.correlate(None)))
        if self.specs is not None:
            conditions.append(table.c.spec.in_(self.specs))
        return conditions


class Remaining(NamedTuple):
    messages: int
    not_due: int
    specs: list[str]
    error: str | None


def hurry(connection: Connection, scope: Scope) -> float:
    """Make the pending work in `scope` due. Returns the time."""
    entries = select(queue.c.id).where(*scope.of(queue), queue.c.due_seq < queue.c.last_seq)
    if scope.tenant is not None and scope.user_id is not None:
        owners.lock_named(connection, scope.tenant, scope.user_id)
    else:  # an entry that is being written is passed over; callers that wait will come back for it
        entries = entries.with_for_update(skip_locked=True, of=queue)
    due_at = case((queue.c.due_at < Now(), queue.c.due_at), else_=Now())
    connection.execute(update(queue).where(queue.c.id.in_(entries)).values(due_seq=queue.c.last_seq, due_at=due_at))
    return connection.execute(select(Now())).scalar_one()


def remaining(connection: Connection, scope: Scope, queued_by: float | None = None) -> Remaining:
    not_due = func.sum(case((queue.c.due_at > Now(), 1), else_=0))
    query = select(queue.c.spec, func.sum(queue.c.messages), not_due, func.max(queue.c.error)).where(*scope.of(queue))
    if queued_by is not None:
        query = query.where(queue.c.first_at <= queued_by)
    rows = connection.execute(query.group_by(queue.c.spec)).all()
    error = next((row[3] for row in rows if row[3]), None)
    return Remaining(sum(row[1] for row in rows), sum(row[2] for row in rows), [row[0] for row in rows], error)


def report_failures(connection: Connection, scope: Scope) -> list[str]:
    """The errors of set-aside messages that nobody has been told of yet, one for each message."""
    news = update(work).where(*scope.of(work), work.c.error.is_not(None), ~work.c.reported)
    return list(connection.scalars(news.values(reported=True).returning(work.c.error)))


def failed_sessions(connection: Connection, scope: Scope) -> Sequence[Any]:
    query = select(*work.c[schedule.KEY], users.c.tenant).join(users, users.c.id == work.c.owner)
    return connection.execute(query.where(*scope.of(work), work.c.error.is_not(None)).distinct()).all()


def retry(connection: Connection, failed: Any, spec: Published) -> int:
    """Make one of `failed_sessions` pending again. Its messages keep their times, so newer values stay."""
    if not (user := owners.lock(connection, failed.owner)):
        return 0
    again = update(work).where(work.c.session == failed.session, work.c.spec == failed.spec, work.c.error.is_not(None))
    rows = connection.execute(again.values(error=None, detail=None).returning(work.c.seq, work.c.weight))
    added = [(seq, weight) for seq, weight in rows]
    key = schedule.key_of(failed)
    schedule.add(connection, key, spec, added, user.now, tenant=failed.tenant, final=True, bulk=False)
    return len(added)
