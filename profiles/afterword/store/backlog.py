"""Pending and set-aside work as a whole: hurrying it, watching it end, and giving it another try."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Result, Table, bindparam, case, func, select, update

from afterword.spec import Published
from afterword.store import owners, schedule
from afterword.store.tables import NOW, Now, queue, sessions, users, work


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

    def execute(self, connection: Connection, build: Callable[["Scope"], Any], **more: Any) -> Result[*tuple[Any, ...]]:
        """Building a statement takes longer than running it, so that is done once for each kind of scope."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        return connection.execute(_built(build, *given), {f"of_{name}": given[name] for name in given} | more)


@cache
def _built(build: Callable[[Scope], Any], *names: str) -> Any:
    unbound: dict[str, Any] = {name: bindparam(f"of_{name}", expanding=name == "specs") for name in names}
    return build(Scope(**unbound))


class Remaining(NamedTuple):
    messages: int
    not_due: int
    specs: list[str]
    error: str | None


def hurry(connection: Connection, scope: Scope) -> float:
    """Make the pending work in `scope` due. Returns the time."""
    if scope.tenant is not None and scope.user_id is not None:
        owners.lock_named(connection, scope.tenant, scope.user_id)
    scope.execute(connection, _hurry)
    return connection.execute(NOW).scalar_one()


def _hurry(scope: Scope) -> Any:
    entries = select(queue.c.id).where(*scope.of(queue), queue.c.due_seq < queue.c.last_seq)
    if scope.tenant is None or scope.user_id is None:
        # An entry that is being written is passed over; callers that wait will come back for it.
        entries = entries.with_for_update(skip_locked=True, of=queue)
    due_at = case((queue.c.due_at < Now(), queue.c.due_at), else_=Now())
    return update(queue).where(queue.c.id.in_(entries)).values(due_seq=queue.c.last_seq, due_at=due_at)


def remaining(connection: Connection, scope: Scope, queued_by: float = math.inf) -> Remaining:
    rows = scope.execute(connection, _remaining, queued_by=queued_by).all()
    error = next((row[3] for row in rows if row[3]), None)
    return Remaining(sum(row[1] for row in rows), sum(row[2] for row in rows), [row[0] for row in rows], error)


def _remaining(scope: Scope) -> Any:
    not_due = func.sum(case((queue.c.due_at > Now(), 1), else_=0))
    query = select(queue.c.spec, func.sum(queue.c.messages), not_due, func.max(queue.c.error))
    return query.where(*scope.of(queue), queue.c.first_at <= bindparam("queued_by")).group_by(queue.c.spec)


def report_failures(connection: Connection, scope: Scope) -> list[str]:
    """The errors of set-aside messages that nobody has been told of yet, one for each message."""
    return list(scope.execute(connection, _report).scalars())


def _report(scope: Scope) -> Any:
    news = update(work).where(*scope.of(work), work.c.error.is_not(None), ~work.c.reported)
    return news.values(reported=True).returning(work.c.error)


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
