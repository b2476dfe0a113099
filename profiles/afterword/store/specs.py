"""Specs as workers publish them."""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import Connection, case, select, update

from afterword.errors import ConfigError, choices
from afterword.spec import DAY, Published, from_text
from afterword.store.owners import upsert
from afterword.store.tables import Now, queue, specs

_ALL = select(specs.c.name, specs.c.published)


def published(connection: Connection) -> dict[str, Published]:
    return {name: from_text(text) for name, text in connection.execute(_ALL)}


def resolve(connection: Connection, names: Iterable[str], assumed: Mapping[str, Published]) -> list[Published]:
    """What a worker has published goes before what this process assumes."""
    known = {**assumed, **published(connection)}
    for name in names:
        if name not in known:
            raise ConfigError(
                f"unknown spec {name!r} (neither afterword.toml nor a worker declares it); {choices(name, known)}"
            )
    return [known[name] for name in names]


def pricing(connection: Connection, name: str) -> dict[str, Any]:
    return connection.scalar(select(specs.c.pricing).where(specs.c.name == name)) or {}


def free_models(connection: Connection) -> set[str]:
    every = connection.scalars(select(specs.c.pricing))
    return {known["model"] for known in every if known and known.get("prices") == [0, 0]}


def set_pricing(connection: Connection, name: str, known: dict[str, Any]) -> None:
    connection.execute(update(specs).where(specs.c.name == name).values(pricing=known))


def publish(connection: Connection, served: Iterable[Published], *, only_new: bool = False) -> None:
    before = published(connection)
    for spec in sorted(served, key=lambda spec: spec.name):
        if before.get(spec.name) == spec or (only_new and spec.name in before):
            continue
        row = {"published": spec.to_text(), "ttl_seconds": spec.ttl_days and spec.ttl_days * DAY}
        statement = upsert(connection.dialect.name, specs).values(name=spec.name, **row)
        connection.execute(statement.on_conflict_do_update(index_elements=["name"], set_=row))
        # Work that was queued under other timings, or before any were known, waits no longer than these say.
        quiet, longest = queue.c.last_at + spec.quiet_seconds, queue.c.first_at + spec.max_wait_seconds
        due = case((queue.c.weight >= spec.batch_tokens, Now()), (quiet < longest, quiet), else_=longest)
        late = select(queue.c.id).where(queue.c.spec == spec.name, queue.c.due_at > due)
        connection.execute(
            update(queue).where(queue.c.id.in_(late.with_for_update(skip_locked=True))).values(due_at=due)
        )
