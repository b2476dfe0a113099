"""Digesting stored conversations again, into a second generation that takes the place of the first at once.

A live change is replaced only if its own message was digested again. So edits, pins, and values whose messages are
gone all hold, and forgotten words cannot come back because they are no longer in the messages.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, Select, bindparam, case, delete, exists, func, insert, select, update

from afterword.spec import Published
from afterword.store import entries, owners, profiles, rewording, schedule, specs
from afterword.store import tables as t
from afterword.store.backlog import Scope
from afterword.store.items import Items
from afterword.store.profiles import Profile
from afterword.store.tables import LIVE, REBUILT, AnyRow

_REPLY_TOKENS = 250  # a summary and a profile's slots
_MEMORY_TOKENS = 150  # the known values and the previous summary


@dataclass(frozen=True)
class Estimate:
    """`cost` is in dollars, and None if no worker has said what the model costs. `started` is False for a dry run."""

    users: int = 0
    sessions: int = 0
    messages: int = 0
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    model: str | None = None
    cost: float | None = None
    started: bool = False


def digested(spec: str, *columns: Any) -> Select[*tuple[Any, ...]]:
    """The messages that `spec` has digested and that still have their text."""
    live = (t.work.c.spec == spec) & (t.work.c.generation == LIVE) & ~t.work.c.summary_only
    waiting = exists().where(t.work.c.session == t.messages.c.session, t.work.c.seq == t.messages.c.seq, live)
    return select(*columns).where(t.messages.c.body.is_not(None), t.HasItem(t.messages.c.specs, spec), ~waiting)


WEIGHT = schedule.LINE_OVERHEAD + case(
    *(
        ((t.messages.c.role == role) & (t.messages.c.tokens > most), most)
        for role, most in schedule.WEIGHT_LIMITS.items()
    ),
    else_=t.messages.c.tokens,
)


def estimate(connection: Connection, scope: Scope, spec: Published) -> tuple[Estimate, list[int]]:
    """What a rebuild would take, and the users that it concerns."""
    query = digested(spec.name, t.sessions.c.owner, func.count(), func.sum(WEIGHT))
    query = query.join_from(t.sessions, t.messages, t.messages.c.session == t.sessions.c.id)
    rows = connection.execute(query.where(*scope.of(t.sessions)).group_by(t.sessions.c.id, t.sessions.c.owner)).all()
    return priced(rows, spec, specs.pricing(connection, spec.name)), sorted({row[0] for row in rows})


def priced(rows: Sequence[Sequence[Any]], spec: Published, known: dict[str, Any]) -> Estimate:
    """`rows` has each session's user, messages and weight. `known` is what a worker knows of size and price."""
    calls = sum(math.ceil(weight / known.get("batch_tokens", spec.batch_tokens * 2)) for *_, weight in rows)
    tokens_in = int(sum(row[2] for row in rows)) + calls * (known.get("prompt_tokens", 600) + _MEMORY_TOKENS)
    tokens_out, prices = calls * _REPLY_TOKENS, known.get("prices", [None])
    cost = None if None in prices else tokens_in * prices[0] + tokens_out * prices[1]
    sizes = (len({row[0] for row in rows}), len(rows), sum(row[1] for row in rows), calls, tokens_in, tokens_out)
    return Estimate(*sizes, known.get("model"), cost)


def start(connection: Connection, profile: Profile, tenant: str) -> None:
    """From the beginning, if one is under way."""
    if user := owners.lock(connection, profile.owner):
        if cancel(connection, profile):
            owners.void_lease(connection, user.id)
        _queue_the_rest(connection, profile, tenant, user.now)


def restart(connection: Connection, profile: Profile, tenant: str) -> None:
    """If one is under way, since what it has made so far no longer fits."""
    if _is_under_way(connection, profile):
        start(connection, profile, tenant)


def cancel(connection: Connection, profile: Profile) -> bool:
    """True if one was under way."""
    if not _is_under_way(connection, profile):
        return False
    for table in (t.queue, t.work, t.changes, t.profiles, t.summaries, t.entries):
        connection.execute(delete(table).where(*_rows(table, profile, REBUILT)))
    connection.execute(update(t.changes).where(*_rows(t.changes, profile, LIVE)).values(superseded=False))
    return True


def advance(connection: Connection, profile: Profile, tenant: str, done: list[int], now: float) -> None:
    """After a batch of the new generation. With nothing left, not even of turns that came meanwhile, switch over."""
    learned = (t.changes.c.message.in_(done), t.changes.c.author.is_(None), t.changes.c.op != "define")
    connection.execute(update(t.changes).where(*_rows(t.changes, profile, LIVE), *learned).values(superseded=True))
    if not _is_under_way(connection, profile) and not _queue_the_rest(connection, profile, tenant, now):
        _switch(connection, replace(profile, generation=LIVE), now)


def pass_over(connection: Connection, profile: Profile, entry: AnyRow, message: AnyRow, now: float) -> None:
    """Count a message that cannot be digested as read, so that it is not queued again."""
    mine = (*_rows(t.summaries, profile, REBUILT), t.summaries.c.session == entry.session)
    if not connection.execute(update(t.summaries).where(*mine).values(through_seq=message.seq)).rowcount:
        row = {"through_seq": message.seq, "at": message.at, "updated_at": now}
        connection.execute(insert(t.summaries), schedule.key_of(entry) | row)
    advance(connection, profile, entry.tenant, [], now)


def _rows(table: Any, profile: Profile, generation: int) -> tuple[Any, ...]:
    return table.c.owner == profile.owner, table.c.spec == profile.spec.name, table.c.generation == generation


def _is_under_way(connection: Connection, profile: Profile) -> bool:
    return connection.scalar(select(t.queue.c.id).where(*_rows(t.queue, profile, REBUILT)).limit(1)) is not None


def _queue_the_rest(connection: Connection, profile: Profile, tenant: str, now: float) -> bool:
    read = select(t.summaries.c.through_seq).where(
        *_rows(t.summaries, profile, REBUILT), t.summaries.c.session == t.sessions.c.id
    )
    query = (
        digested(profile.spec.name, t.messages.c.session, t.messages.c.seq, WEIGHT, t.messages.c.at)
        .join_from(t.sessions, t.messages, t.messages.c.session == t.sessions.c.id)
        .where(t.sessions.c.owner == profile.owner, t.messages.c.seq > func.coalesce(read.scalar_subquery(), 0))
        .order_by(t.messages.c.session, t.messages.c.seq)
    )
    sessions = [list(rows) for _, rows in groupby(connection.execute(query), lambda row: row.session)]
    for place, rows in enumerate(sorted(sessions, key=lambda rows: rows[0].at, reverse=True)):
        key = {"owner": profile.owner, "session": rows[0].session, "spec": profile.spec.name, "generation": REBUILT}
        schedule.create(connection, key, [(row[1], row[2]) for row in rows], now)
        schedule.recount(connection, key, now - place / 1e5, tenant=tenant, bulk=True)  # the oldest session first
    return bool(sessions)


def _switch(connection: Connection, profile: Profile, now: float) -> None:
    rewording.keep_edits(connection, profile)
    old, new = _rows(t.changes, profile, LIVE), _rows(t.changes, profile, REBUILT)
    # A new change takes the version of the batch that first read its message, so earlier versions keep their sense.
    first = select(t.changes.c.message, func.min(t.changes.c.version)).where(*old, t.changes.c.superseded)
    versions = sorted(map(tuple, connection.execute(first.group_by(t.changes.c.message))))
    versions.append((math.inf, owners.next_version(connection, profile.owner)))
    connection.execute(delete(t.changes).where(*old, t.changes.c.superseded | t.changes.c.dropped.is_not(None)))

    held = connection.execute(select(*t.changes.c["id", "op", "path"]).where(*old)).all()
    made = connection.execute(select(*t.changes.c["id", "op", "path", "message"]).where(*new)).all()
    needed = {tuple(row.path) for row in held if row.op != "define"} - {
        tuple(row.path) for row in made if row.op == "define"
    }
    obsolete = [row.id for row in held if row.op == "define" and tuple(row.path) not in needed]
    connection.execute(delete(t.changes).where(t.changes.c.id.in_(obsolete)))
    moves = [{"row": row.id, "version": versions[bisect_left(versions, (row.message or math.inf,))][1]} for row in made]
    if moves:
        connection.execute(update(t.changes).where(t.changes.c.id == bindparam("row")).values(generation=LIVE), moves)
    for table in (t.profiles, t.entries):
        connection.execute(delete(table).where(*_rows(table, profile, REBUILT)))
    user = owners.lock(connection, profile.owner)
    assert user
    Items(connection, user, profile.spec.name).renew_all()
    profiles.renew(connection, profile, now)

    # A summary stays if it knows of messages whose text is deleted, or is itself being written again.
    summary, rebuilt = t.summaries.c, _rows(t.summaries, profile, REBUILT)
    deleted = exists().where(
        t.messages.c.session == summary.session, t.messages.c.body.is_(None), ~t.messages.c.forgotten
    )
    in_hand = exists().where(t.work.c.session == summary.session, *_rows(t.work, profile, LIVE), t.work.c.summary_only)
    for row in connection.execute(
        select(t.summaries).where(*rebuilt, summary.summary.is_not(None), ~deleted, ~in_hand)
    ).all():
        live = update(t.summaries).where(*_rows(t.summaries, profile, LIVE), summary.session == row.session)
        connection.execute(live.values(summary=row.summary or None, updated_at=now))
        entries.renew_summary(connection, user, profile.spec.name, row.session)
    connection.execute(delete(t.summaries).where(*rebuilt))
