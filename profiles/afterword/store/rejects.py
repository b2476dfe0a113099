"""Jobs from Redis that could not be stored as messages. They are kept whole, so that a retry can store them."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, select

from afterword.store.owners import upsert
from afterword.store.tables import AnyRow, Now, rejects


def keep(connection: Connection, job_id: str, payload: str, error: str, tenant: str, user_id: str | None) -> None:
    row = {"job_id": job_id, "payload": payload, "error": error, "tenant": tenant, "user_id": user_id, "at": Now()}
    new = upsert(connection.dialect.name, rejects).values(row)
    connection.execute(new.on_conflict_do_update(index_elements=["job_id"], set_={"error": error}))


def listed(connection: Connection, tenant: str | None, user_id: str | None) -> Sequence[AnyRow]:
    named = [rejects.c[key] == value for key, value in {"tenant": tenant, "user_id": user_id}.items() if value]
    return connection.execute(select(rejects).where(*named).order_by(rejects.c.at)).all()


def kept_at(connection: Connection, job_id: str) -> float | None:
    at: float | None = connection.scalar(select(rejects.c.at).where(rejects.c.job_id == job_id))
    return at


def remove(connection: Connection, job_id: str) -> None:
    connection.execute(delete(rejects).where(rejects.c.job_id == job_id))
