"""Reading a batch under a lease, and ending it: committed, put off, or set aside."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, exists, insert, select, update

from afterword.messages import Message
from afterword.profile.fold import State, Verdict
from afterword.profile.schema import Schema
from afterword.profile.words import questions
from afterword.spec import Published
from afterword.store import leases, profiles, schedule, specs
from afterword.store.leases import Claim
from afterword.store.tables import LIVE, AnyRow, messages, summaries, work

MAX_MESSAGES = 400

_OF_MESSAGE = (messages.c.session == work.c.session) & (messages.c.seq == work.c.seq)
_WEIGHTS = select(work.c.seq, work.c.weight).where(schedule.IS_PENDING).order_by(work.c.seq).limit(MAX_MESSAGES)
_PENDING = (
    select(*messages.c["id", "seq", "message_id", "role", "body", "at", "utc_offset", "specs"])
    .add_columns(*work.c["weight", "done_chars", "trace"])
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
_SUMMARY = select(summaries).where(_IS_SUMMARY, summaries.c.generation == LIVE)
_ROLL = update(summaries).where(_IS_SUMMARY, summaries.c.generation == LIVE)
_NEW_SUMMARY = insert(summaries)
_THESE = (
    (work.c.session == bindparam("of"))
    & (work.c.spec == bindparam("under"))
    & work.c.seq.in_(bindparam("seqs", expanding=True))
    & work.c.error.is_(None)
)
_FINISH, _MARK = delete(work).where(_THESE), update(work).where(_THESE)
_UNWANTED = select(messages.c.id, messages.c.specs).where(
    messages.c.id.in_(bindparam("ids", expanding=True)),
    ~exists().where(_OF_MESSAGE, work.c.spec.in_(bindparam("specs", expanding=True))),
)
_BLANK = update(messages).where(messages.c.id.in_(bindparam("ids", expanding=True))).values(body=None, metadata=None)


@dataclass(frozen=True)
class Backlog:
    """The start of a session's pending work, and the memory that it is digested against."""

    rows: Sequence[AnyRow]
    summary: AnyRow | None
    asked: str
    known: State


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
    key = {"session": entry.session, "spec": entry.spec}
    last = 0
    for seq, weight in connection.execute(_WEIGHTS, key):  # weights first, so that no long text is read in vain
        if (budget := budget - weight) < 0 and last:
            break
        last = seq
    rows = connection.execute(_PENDING, key | {"last": last}).all()
    summary = connection.execute(_SUMMARY, {"of": entry.session, "under": entry.spec}).first()
    asked = ""
    if rows and rows[0].seq > 1 and not rows[0].done_chars:
        before = connection.execute(_BEFORE, key | {"first": rows[0].seq}).first()
        if before and before.role == "assistant" and before.body:
            asked = questions(Message(before.body).text)
        elif before and before.role == "assistant" and summary and summary.through_seq < rows[0].seq:
            asked = summary.asked or ""
    known = profiles.shown_to(connection, entry.owner, spec, entry.session_id, entry.now) if spec.profile else State()
    return Backlog(rows, summary, asked, known)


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
    now, entry = leases.fence(connection, claim.lease), claim.entry
    key = {"of": entry.session, "under": entry.spec}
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
        rolled = {
            "summary": outcome.summary or (old and old.summary),
            "through_seq": max(done[-1].seq if done else 0, old.through_seq if old else 0),
            "asked": None if spec.history else outcome.asked,
            "at": max(row.at for row in [*covered, old] if row),
            "updated_at": now,
            "trace": trace,
        }
        if old:
            connection.execute(_ROLL, rolled | key)
        else:
            where = {"owner": entry.owner, "session": entry.session, "spec": entry.spec, "generation": LIVE}
            connection.execute(_NEW_SUMMARY, rolled | where)
    profiles.record(connection, entry.owner, spec, schema, *outcome.verdict, dict(outcome.source), now, trace)
    if not spec.history:
        _delete_text(connection, [row.id for row in done])


def put_off(connection: Connection, claim: Claim, delay: float, values: Mapping[str, Any]) -> None:
    now = leases.fence(connection, claim.lease)
    schedule.change(connection, claim.entry.id, retry_at=now + delay, **values)


def set_aside(connection: Connection, claim: Claim, spec: Published, row: AnyRow, error: str, detail: str) -> None:
    now, entry = leases.fence(connection, claim.lease), claim.entry
    failure = {"error": error, "detail": detail, "reported": False}
    connection.execute(_MARK, failure | {"of": entry.session, "under": entry.spec, "seqs": [row.seq]})
    schedule.change(connection, entry.id, max_weight=None)
    schedule.advance(connection, entry, spec, 1, row.weight, now)


def _delete_text(connection: Connection, ids: list[int]) -> None:
    """Of messages that every one of their specs has digested and none keeps."""
    forgetful = {name for name, spec in specs.published(connection).items() if not spec.history}
    rows = connection.execute(_UNWANTED, {"ids": ids, "specs": list(forgetful)})
    connection.execute(_BLANK, {"ids": [row.id for row in rows if forgetful.issuperset(row.specs)]})
