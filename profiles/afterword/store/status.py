"""The state of the work and the workers. It holds counts and causes, and no message text."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Select, case, func, literal, select

from afterword.store import fleet, specs
from afterword.store.backlog import Scope
from afterword.store.tables import Now, messages, queue, rejects, sessions, usage, users, work

MAX_LISTED = 50


@dataclass(frozen=True)
class Load:
    """`pending`, `due` and `failed` count messages. `ready_users` is how many calls could be in flight now."""

    pending: int
    due: int
    failed: int
    ready_users: int
    oldest_seconds: float | None
    lag_seconds: float
    next_due_seconds: float | None


@dataclass(frozen=True)
class Status(Load):
    """A `cost` in `usage` is in dollars, and None if the model's price is not known."""

    delays: list[dict[str, Any]]
    failures: list[dict[str, Any]]
    workers: list[dict[str, Any]]
    usage: list[dict[str, Any]]


def load(connection: Connection, scope: Scope) -> Load:
    is_due = queue.c.due_at <= Now()
    pending, due, ready, first_at, due_at, now = connection.execute(
        select(
            func.coalesce(func.sum(queue.c.messages), 0),
            func.coalesce(func.sum(case((is_due, queue.c.messages))), 0),
            func.count(case((is_due, queue.c.owner)).distinct()),
            func.min(queue.c.first_at),
            func.min(queue.c.due_at),
            Now(),
        ).where(*scope.of(queue))
    ).one()
    failed = connection.execute(select(func.count()).where(*scope.of(work), work.c.error.is_not(None))).scalar_one()
    failed += connection.execute(select(func.count()).select_from(_rejected(scope).subquery())).scalar_one()
    return Load(
        pending=int(pending),
        due=int(due),
        failed=failed,
        ready_users=ready,
        oldest_seconds=first_at and round(now - first_at, 1),
        lag_seconds=round(max(now - (due_at or now), 0), 1),
        next_due_seconds=due_at and round(max(due_at - now, 0), 1),
    )


def status(connection: Connection, scope: Scope) -> Status:
    def rows(query: Select[*tuple[Any, ...]]) -> list[dict[str, Any]]:
        return [dict(row) for row in connection.execute(query).mappings()]

    waits = load(connection, scope)  # first, so that if nothing is pending, the failures and usage are complete
    workers = fleet.alive(connection)
    served = {spec for worker in workers for spec in worker["specs"]}
    waiting = select(queue.c.spec, queue.c.error.label("cause"), func.sum(queue.c.messages).label("messages"))
    delays = [
        row | {"cause": row["cause"] or "no live worker serves this spec"}
        for row in rows(waiting.where(*scope.of(queue)).group_by(queue.c.spec, queue.c.error))
        if row["cause"] or row["spec"] not in served
    ]
    failed = (
        select(users.c.tenant, users.c.user_id, sessions.c.session_id, messages.c.message_id, work.c.spec, work.c.error)
        .join_from(work, messages, (messages.c.session == work.c.session) & (messages.c.seq == work.c.seq))
        .join(users, users.c.id == work.c.owner)
        .join(sessions, sessions.c.id == work.c.session)
        .where(work.c.error.is_not(None), *scope.of(work))
        .order_by(work.c.queued_at.desc())
    )
    failures = rows(failed.limit(MAX_LISTED)) + rows(_rejected(scope).order_by(rejects.c.at.desc()).limit(MAX_LISTED))
    keys = usage.c["tenant", "spec", "model"]
    sums = [
        func.sum(usage.c[name]).cast(usage.c[name].type).label(name)
        for name in ("calls", "input_tokens", "output_tokens", "cost")
    ]
    of_tenant = usage.c.tenant == scope.tenant if scope.tenant else literal(True)
    used = rows(select(*keys, *sums).where(of_tenant).group_by(*keys).order_by(*keys))
    if any(not row["cost"] for row in used):  # a call at an unknown price adds nothing to the cost, like a free one
        free = specs.free_models(connection)
        used = [row if row["cost"] or row["model"] in free else row | {"cost": None} for row in used]
    return Status(**vars(waits), delays=delays, failures=failures, workers=workers, usage=used)


def _rejected(scope: Scope) -> Select[*tuple[Any, ...]]:
    named = [rejects.c[key] == value for key in ("tenant", "user_id") if (value := getattr(scope, key))]
    return select(*rejects.c["tenant", "user_id", "job_id", "error"]).where(*named)
