"""A tenant's backlog and spending over time.

Only a tenant with pending work has a sample. A row of no tenant marks each minute in which a worker looked, so that
an empty queue can be told from a fleet that was down.
"""

from dataclasses import dataclass, field
from datetime import date, datetime
from math import ceil

from sqlalchemy import Connection, delete, func, select

from afterword.messages import local_time
from afterword.spec import DAY
from afterword.store.owners import upsert
from afterword.store.tables import NOW, queue, samples, usage

KEPT_HOURS = 7 * 24
_OVERDUE = (KEPT_HOURS + 1) * 60
_POINTS = 180
_NOBODY = ""


@dataclass(frozen=True)
class Sample:
    """The highest figures of one step. Both are None if no worker ran in it."""

    at: datetime
    pending: int | None
    lag_seconds: float | None


@dataclass(frozen=True)
class Day:
    """A day in UTC. `cost` is in dollars."""

    day: date
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float


@dataclass(frozen=True)
class Activity:
    step_seconds: int = 60
    samples: list[Sample] = field(default_factory=list)
    days: list[Day] = field(default_factory=list)


def sample(connection: Connection) -> float:
    """The first worker of a minute writes its rows. Returns the seconds until the next."""
    now = connection.execute(NOW).scalar_one()
    minute, new = int(now // 60), upsert(connection.dialect.name, samples).on_conflict_do_nothing()
    mark = new.values(tenant=_NOBODY, minute=minute, pending=0, lag_seconds=0).returning(samples.c.minute)
    if connection.execute(mark).first():
        waiting = select(queue.c.tenant, func.sum(queue.c.messages), func.min(queue.c.due_at)).group_by(queue.c.tenant)
        rows = [
            {"tenant": tenant, "minute": minute, "pending": pending, "lag_seconds": round(max(now - due_at, 0), 1)}
            for tenant, pending, due_at in connection.execute(waiting)
        ]
        if rows:
            connection.execute(new, rows)
        is_old = samples.c.minute < minute - KEPT_HOURS * 60
        overdue = select(samples.c.minute).where(samples.c.tenant == _NOBODY, samples.c.minute < minute - _OVERDUE)
        if connection.execute(overdue.limit(1)).first():  # an hour past the week, since it reads the whole table
            connection.execute(delete(samples).where(is_old))
    return 60 - now % 60


def activity(connection: Connection, tenant: str, hours: int, days: int) -> Activity:
    """Both series end now, and have no holes."""
    now, step = connection.execute(NOW).scalar_one(), ceil(hours * 60 / _POINTS)
    steps = range(int(now // 60 - hours * 60) // step + 1, int(now // 60) // step + 1)
    number = (samples.c.minute // step).label("step")
    highest = select(number, func.max(samples.c.pending), func.max(samples.c.lag_seconds)).group_by("step")
    recent = highest.where(samples.c.tenant.in_([tenant, _NOBODY]), samples.c.minute >= steps[0] * step)
    seen = {row[0]: row[1:] for row in connection.execute(recent)}

    dates = range(int(now // DAY) - days + 1, int(now // DAY) + 1)
    sums = (func.sum(c).cast(c.type) for c in usage.c["calls", "input_tokens", "output_tokens", "cost"])
    daily = select(usage.c.day, *sums).where(usage.c.tenant == tenant, usage.c.day >= dates[0]).group_by(usage.c.day)
    used = {row[0]: row[1:] for row in connection.execute(daily)}
    return Activity(
        step * 60,
        [Sample(local_time(each * step * 60), *seen.get(each, (None, None))) for each in steps],
        [Day(local_time(day * DAY).date(), *used.get(day, (0, 0, 0, 0.0))) for day in dates],
    )
