"""Which workers are alive, and what each says of itself."""

from functools import cache
from typing import Any

from sqlalchemy import Connection, bindparam, delete, select

from afterword.store.owners import upsert
from afterword.store.tables import Now, workers

_ALIVE = select(workers.c.id, workers.c.report).where(workers.c.alive_until > Now()).order_by(workers.c.id)


@cache
def _beat(dialect: str) -> Any:
    new = upsert(dialect, workers).values(alive_until=Now() + bindparam("seconds", type_=workers.c.alive_until.type))
    fresh = {"alive_until": new.excluded.alive_until, "report": new.excluded.report}
    return new.on_conflict_do_update(index_elements=["id"], set_=fresh)


def beat(connection: Connection, worker: str, report: dict[str, Any], seconds: float) -> None:
    connection.execute(_beat(connection.dialect.name), {"id": worker, "report": report, "seconds": seconds})


def leave(connection: Connection, worker: str) -> None:
    """Takes along the rows of workers that died a day ago."""
    connection.execute(delete(workers).where((workers.c.id == worker) | (workers.c.alive_until < Now() - 86400)))


def alive(connection: Connection) -> list[dict[str, Any]]:
    return [{"id": worker, **report} for worker, report in connection.execute(_ALIVE)]


def served(connection: Connection) -> set[str]:
    return {spec for worker in alive(connection) for spec in worker["specs"]}
