"""Reading a batch under a lease, and ending it: committed, put off, or set aside."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from afterword import tokens
from afterword.knowledge.review import Known
from afterword.messages import Message
from afterword.profile.fold import State, Verdict
from afterword.profile.schema import Schema
from afterword.profile.words import questions
from afterword.spec import DAY, Published
from afterword.store import entries, leases, profiles, rebuilding, related, retention, schedule
from afterword.store.items import Items
from afterword.store.leases import Claim
from afterword.store.tables import LIVE, REBUILT, AnyRow, messages, summaries, work
from afterword.text import one_line

MAX_MESSAGES = 400

_OF_MESSAGE = (messages.c.session == work.c.session) & (messages.c.seq == work.c.seq)
_WEIGHTS = select(work.c.seq, work.c.weight).where(schedule.IS_PENDING).order_by(work.c.seq).limit(MAX_MESSAGES)
_PENDING = (
    select(*messages.c["id", "seq", "message_id", "role", "body", "at", "utc_offset", "agent_id", "metadata"])
    .add_columns(*work.c["weight", "done_chars", "summary_only", "trace"])
    .join_from(work, messages, _OF_MESSAGE)
    .where(schedule.IS_PENDING, work.c.seq <= bindparam("last"))
    .order_by(work.c.seq)
)
_BEFORE = (
    select(messages.c.role, messages.c.body)
    .where(messages.c.session == bindparam("session"), messages.c.seq < bindparam("first"))
    .where(messages.c.role.in_(["user", "assistant"]))
    .order_by(messages.c.seq.desc())
    .limit(1)
)
_IS_SUMMARY = (summaries.c.session == bindparam("of")) & (summaries.c.spec == bindparam("under"))
_SUMMARY = select(summaries).where(_IS_SUMMARY, summaries.c.generation == bindparam("era"))
_ROLL = update(summaries).where(_IS_SUMMARY, summaries.c.generation == bindparam("era"))
_NEW_SUMMARY = insert(summaries)
_THESE = (
    (work.c.session == bindparam("of"))
    & (work.c.spec == bindparam("under"))
    & (work.c.generation == bindparam("era"))
    & work.c.seq.in_(bindparam("seqs", expanding=True))
    & work.c.error.is_(None)
)
_FINISH, _MARK = delete(work).where(_THESE), update(work).where(_THESE)


@dataclass(frozen=True)
class Backlog:
    """The start of a session's pending work, and the memory that it is digested against."""

    rows: Sequence[AnyRow]
    summary: AnyRow | None
    summary_text: str | None  # None once it has expired
    asked: str
    known: State
    facts: Sequence[Known] = ()  # the most useful first


class Progress(NamedTuple):
    """How far a batch got into a message that is too long for one call."""

    seq: int
    done_chars: int
    weight: int
    done_weight: int


@dataclass(frozen=True)
class Outcome:
    finished: Sequence[AnyRow]
    progress: Progress | None = None
    summary: str | None = None
    asked: str = ""
    verdict: Verdict = field(default_factory=lambda: Verdict([], []))
    source: Mapping[str, str] = field(default_factory=dict)


def read(connection: Connection, claim: Claim, spec: Published, budget: int) -> Backlog:
    entry = claim.entry
    key = schedule.key_of(entry)
    last = 0
    for seq, weight in connection.execute(_WEIGHTS, key):  # weights first, so that no long text is read in vain
        if (budget := budget - weight) < 0 and last:
            break
        last = seq
    rows = connection.execute(_PENDING, key | {"last": last}).all()
    summary = connection.execute(_SUMMARY, _rows_of(entry)).first()
    asked = ""
    if rows and rows[0].seq > 1 and not rows[0].done_chars:
        before = connection.execute(_BEFORE, key | {"first": rows[0].seq}).first()
        if before and before.role == "assistant" and before.body:
            asked = _ending(Message(before.body).text)
        elif before and before.role == "assistant" and summary and summary.through_seq < rows[0].seq:
            asked = summary.asked or ""
    known = (
        profiles.shown_to(connection, _profile(entry, spec), entry.session_id, entry.now) if spec.profile else State()
    )
    expired = not summary or summary.at + (spec.ttl_days or math.inf) * DAY <= entry.now
    facts = related.latest(connection, entry, spec) if spec.facts else []
    return Backlog(rows, summary, None if expired or not summary else summary.summary, asked, known, facts)


def commit(
    connection: Connection,
    claim: Claim,
    spec: Published,
    schema: Schema,
    backlog: Backlog,
    outcome: Outcome,
    trace: str | None,
) -> None:
    """Everything that a batch did, and the end of its work, or nothing."""
    user, entry = leases.fence(connection, claim.lease), claim.entry
    now = user.now
    key = _rows_of(entry)
    done, progress = outcome.finished, outcome.progress
    leases.require(connection.execute(_FINISH, key | {"seqs": [row.seq for row in done]}).rowcount == len(done))
    weight = sum(row.weight for row in done)
    if progress:
        rest = {"done_chars": progress.done_chars, "weight": progress.weight - progress.done_weight}
        connection.execute(_MARK, key | rest | {"seqs": [progress.seq]})
        weight += progress.done_weight
    schedule.advance(connection, entry, spec, len(done), weight, now)

    if covered := done or backlog.rows[:1]:
        old = backlog.summary
        nothing = "" if entry.generation == REBUILT else None  # the policy left none of it, so the old one goes too
        rolled = {
            "summary": backlog.summary_text if outcome.summary is None else outcome.summary or nothing,
            "through_seq": max(done[-1].seq if done else 0, old.through_seq if old else 0),
            "asked": None if spec.history else outcome.asked,
            "at": max(row.at for row in [*covered, old] if row),
            "updated_at": now,
            "trace": trace,
        }
        if old:
            connection.execute(_ROLL, rolled | key)
        else:
            connection.execute(_NEW_SUMMARY, rolled | schedule.key_of(entry))
        if entry.generation == LIVE and (rolled["summary"] or (old and old.summary)):
            entries.renew_summary(connection, user, spec.name, entry.session)
    if spec.history:
        entries.add_messages(connection, user, spec.name, done, entry)
    told = {row.id: {"agent_id": row.agent_id, "metadata": row.metadata} for row in backlog.rows}
    profile = _profile(entry, spec, schema)
    items = Items(connection, user, spec.name, entry.generation)
    changes = items.keyed(outcome.verdict.changes)
    changes += items.ended_with(changes)
    profiles.record(connection, profile, Verdict(changes, outcome.verdict.dropped), now, outcome.source, told, trace)
    items.renew(change.item for change in changes)
    if entry.generation == REBUILT:
        rebuilding.advance(connection, profile, entry.tenant, [row.id for row in done], now)
    if not spec.history:
        retention.delete_digested(connection, [row.id for row in done])


def put_off(connection: Connection, claim: Claim, delay: float, values: Mapping[str, Any]) -> None:
    now = leases.fence(connection, claim.lease).now
    schedule.change(connection, claim.entry.id, retry_at=now + delay, **values)


def set_aside(connection: Connection, claim: Claim, spec: Published, row: AnyRow, error: str, detail: str) -> None:
    now, entry = leases.fence(connection, claim.lease).now, claim.entry
    failure = {"error": error, "detail": detail, "reported": False}
    # A message that a rebuild cannot digest keeps what it taught before.
    ending, values = (_FINISH, {}) if entry.generation == REBUILT else (_MARK, failure)
    connection.execute(ending, values | _rows_of(entry) | {"seqs": [row.seq]})
    schedule.change(connection, entry.id, max_weight=None)
    schedule.advance(connection, entry, spec, 1, row.weight, now)
    if entry.generation == REBUILT:
        rebuilding.pass_over(connection, _profile(entry, spec), entry, row, now)


def _rows_of(entry: AnyRow) -> dict[str, Any]:
    return {"of": entry.session, "under": entry.spec, "era": entry.generation}


def _profile(entry: AnyRow, spec: Published, schema: Schema | None = None) -> profiles.Profile:
    return profiles.Profile(entry.owner, spec, entry.generation, schema)


def _ending(said: str) -> str:
    """Enough of the assistant's last message to see what a "yes" or a "that's wrong" refers to."""
    return one_line(said) if tokens.fits(said, 60) else questions(said) or one_line(tokens.clip(said, 60))
