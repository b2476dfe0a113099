"""Specs as workers publish them."""

from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, case, select, update

from afterword.errors import ConfigError, choices
from afterword.spec import Published, from_text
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


def publish(connection: Connection, served: Iterable[Published]) -> None:
    before = published(connection)
    for spec in sorted(served, key=lambda spec: spec.name):
        if before.get(spec.name) == spec:
            continue
        text = spec.to_text()
        statement = upsert(connection.dialect.name, specs).values(name=spec.name, published=text)
        connection.execute(statement.on_conflict_do_update(index_elements=["name"], set_={"published": text}))
        # Work that was queued under other timings, or before any were known, waits no longer than these say.
        quiet, longest = queue.c.last_at + spec.quiet_seconds, queue.c.first_at + spec.max_wait_seconds
        due = case((queue.c.weight >= spec.batch_tokens, Now()), (quiet < longest, quiet), else_=longest)
        late = select(queue.c.id).where(queue.c.spec == spec.name, queue.c.due_at > due)
        connection.execute(
            update(queue).where(queue.c.id.in_(late.with_for_update(skip_locked=True))).values(due_at=due)
        )
