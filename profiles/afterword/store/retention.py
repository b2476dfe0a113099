"""What time does to stored memory: raw messages are deleted, and cached profiles go out of date."""

from math import inf
from typing import Any

from sqlalchemy import Connection, exists, select, tuple_, update

from afterword.spec import DAY, Published
from afterword.store import entries, owners, specs
from afterword.store import profiles as stored
from afterword.store.tables import LIVE, Now, messages, profiles, work

PAGE = 500


def delete_digested(connection: Connection, ids: list[int]) -> int:
    """Delete the text of those messages that every one of their specs has digested and none keeps any longer.

    The caller holds their user's lock.
    """
    kept_for = {name: _seconds(spec) for name, spec in specs.published(connection).items()}
    undigested = exists().where(
        work.c.session == messages.c.session, work.c.spec.in_(kept_for), work.c.seq == messages.c.seq
    )
    rows = connection.execute(
        select(*messages.c["id", "owner", "specs", "at"], Now().label("now")).where(messages.c.id.in_(ids), ~undigested)
    ).all()
    done = [row.id for row in rows if all(row.at + kept_for.get(name, inf) <= row.now for name in row.specs)]
    if done:
        entries.drop_messages(connection, rows[0].owner, done)
    return connection.execute(update(messages).where(messages.c.id.in_(done)).values(body=None, metadata=None)).rowcount


def old_messages(connection: Connection, seconds: float, after: tuple[float, int]) -> list[Any]:
    """The next page of messages that are older than `seconds` and still have their text."""
    old = select(*messages.c["at", "id", "owner"]).where(messages.c.body.is_not(None), messages.c.at < Now() - seconds)
    page = old.where(tuple_(messages.c.at, messages.c.id) > after).order_by(messages.c.at, messages.c.id).limit(PAGE)
    return list(connection.execute(page))


def delete_old(connection: Connection, owner: int, ids: list[int]) -> int:
    return delete_digested(connection, ids) if owners.lock(connection, owner) else 0


def outdated_profiles(connection: Connection, spec: Published) -> list[int]:
    """The owners of some cached profiles that no longer read as they are stored."""
    if specs.published(connection).get(spec.name) != spec:  # another worker has a newer spec, and sees to it
        return []
    version = profiles.c.spec_version
    found: list[int] = []
    for reason in (profiles.c.holds_until <= Now(), version < spec.version, version > spec.version):
        query = select(profiles.c.owner).where(profiles.c.spec == spec.name, profiles.c.generation == LIVE, reason)
        found += connection.scalars(query.limit(PAGE))
    return found


def refresh(connection: Connection, profile: stored.Profile) -> None:
    if user := owners.lock(connection, profile.owner):
        stored.cache(connection, profile, stored.current(connection, profile, user.now), user.now)


def _seconds(spec: Published) -> float:
    return (spec.retention_days or inf) * DAY if spec.history else -inf
