"""Storing what `enqueue` was given: each message once, with one work row for each of its specs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from secrets import token_hex
from typing import Any

from sqlalchemy import Connection, bindparam, insert, select, update

from afterword import tokens
from afterword.history import SHORTENED
from afterword.messages import Message
from afterword.resend import Mark, is_lone_turn, recognise
from afterword.spec import Published
from afterword.store import owners, schedule, specs
from afterword.store.tables import LIVE, AnyRow, chunks, messages, sessions
from afterword.submission import Submission

_STORED = select(
    *messages.c["seq", "fingerprint", "role", "message_id", "own_id", "specs", "forgotten"],
    messages.c.body.is_(None).label("is_deleted"),
).where(messages.c.session == bindparam("session"))
_TURNS_BACK = (
    select(messages.c.seq)
    .where(messages.c.session == bindparam("session"), messages.c.role == "user")
    .order_by(messages.c.seq.desc())
    .limit(1)
    .offset(bindparam("size"))
)
_TAIL = (
    _STORED.where(messages.c.role != "system", messages.c.seq >= bindparam("first"))
    .order_by(messages.c.seq.desc())
    .limit(bindparam("size"))
)
_TURN = _STORED.where(messages.c.turn_id == bindparam("turn_id"), messages.c.role != "system")
_ALIKE = _STORED.where(messages.c.fingerprint.in_(bindparam("fingerprints", expanding=True)))
_ONE = _STORED.where(messages.c.seq == bindparam("seq"))
_FORGOTTEN = _STORED.add_columns(messages.c.masked_fingerprints).where(messages.c.forgotten)
_NEW_MESSAGE = insert(messages)
_AMEND = update(messages).where(messages.c.session == bindparam("in_session"), messages.c.seq == bindparam("at_seq"))
_COUNT = update(sessions).where(sessions.c.id == bindparam("session"))
FROM_FILE = "file:"  # begins the turn id of a record that `ingest` has read
_DISTINCTIVE = 12  # characters; a shorter message, such as "yes", may well be said again


@dataclass(frozen=True)
class Receipt:
    """True when the messages are safe in SQL, now or from before."""

    stored: int = 0
    duplicates: int = 0
    message_ids: tuple[str, ...] = ()
    due_in: float | None = None
    accepted: bool = True
    skipped: int = 0  # parts of a type that no reader knows

    def __bool__(self) -> bool:
        return self.accepted


def enqueue(
    connection: Connection, given: Submission, assumed: Mapping[str, Published], trace: str | None = None
) -> Receipt:
    targets = specs.resolve(connection, given.specs, assumed)
    if not given.messages and not given.final:
        return Receipt(skipped=given.skipped)
    user = owners.lock_or_create(connection, given.tenant, given.user_id)
    session = owners.session(connection, user.id, given.session_id)
    return append(connection, given, targets, user, session, trace)


def append(
    connection: Connection,
    given: Submission,
    targets: Sequence[Published],
    user: AnyRow,
    session: AnyRow,
    trace: str | None = None,
) -> Receipt:
    """The caller holds the user's lock."""
    marks = marks_of(given, user.secret)
    twins = _twins(connection, session, marks, given)

    rows: list[dict[str, Any]] = []
    ids: list[str] = []
    todo: dict[str, dict[int, int]] = {name: {} for name in given.specs}  # seq to weight
    for index, message in enumerate(given.messages):
        if index not in twins:
            row = new_row(message, given, marks[index], tokens.count(message.text), user.now)
            rows.append(row | {"owner": user.id, "session": session.id, "seq": session.last_seq + len(rows) + 1})
            seq, size, names = rows[-1]["seq"], row["tokens"], given.specs
            ids.append(row["message_id"])
        elif twin := twins[index]:
            ids.append(twin.message_id)
            is_lost = twin.forgotten or (session.has_forgotten and twin.is_deleted)  # its text must not come back
            if is_lost or not (names := [name for name in given.specs if name not in twin.specs]):
                continue
            # Stored for another spec, which may have deleted the text since.
            seq, size = twin.seq, tokens.count(message.text)
            amended = {"specs": twin.specs + names, "body": message.body}
            connection.execute(_AMEND, amended | {"in_session": session.id, "at_seq": seq})
        else:
            continue
        for name in names:
            todo[name][seq] = schedule.weight(message.role, size, len(message.calls))

    if rows:
        connection.execute(_NEW_MESSAGE, rows)
        connection.execute(_COUNT, {"session": session.id, "last_seq": rows[-1]["seq"]})
    due = []
    for spec in targets:
        where = {"owner": user.id, "session": session.id, "spec": spec.name, "generation": LIVE}
        added = list(todo[spec.name].items())
        schedule.create(connection, where, added, user.now, trace=trace)
        flags = {"final": given.final, "bulk": given.bulk}
        due.append(schedule.add(connection, where, spec, added, user.now, tenant=given.tenant, **flags))
    due_in = min((max(at - user.now, 0) for at in due if at is not None), default=None)
    return Receipt(len(rows), len(twins), tuple(ids), due_in, skipped=given.skipped)


def marks_of(given: Submission, secret: str) -> list[Mark]:
    return [Mark(fingerprint(message, secret), message.role, message.id) for message in given.messages]


def fingerprint(message: Message, secret: str) -> str:
    return blake2b(message.identity.encode(), key=secret.encode(), digest_size=12).hexdigest()


def _twins(
    connection: Connection, session: AnyRow, marks: Sequence[Mark], given: Submission
) -> dict[int, AnyRow | None]:
    forgotten = connection.execute(_FORGOTTEN, {"session": session.id}).all() if session.has_forgotten else []
    gone = {mark: row for row in forgotten for mark in (row.fingerprint, *(row.masked_fingerprints or ()))}
    marks = [mark._replace(fingerprint=gone[mark[0]].fingerprint) if mark[0] in gone else mark for mark in marks]
    for index, message in enumerate(given.messages):
        if cut := SHORTENED.search(message.text):
            whole = connection.execute(_ONE, {"session": session.id, "seq": int(cut[1])}).first()
            marks[index] = marks[index]._replace(fingerprint=whole.fingerprint) if whole else marks[index]
    twins = _resent(connection, session, marks, given.turn_id)
    # In doubt a message is kept, except where that would bring back what was forgotten. Ids leave no doubt.
    for index, mark in enumerate(marks if given.turn_id is None else ()):
        if mark.id or index in twins or not (row := gone.get(mark.fingerprint)):
            continue
        step = 1 if mark.role == "user" else -1  # to the other half of the exchange
        if not 0 <= index + step < len(marks):
            twins |= {index: row} if len(given.messages[index].text) >= _DISTINCTIVE else {}
            continue
        other = connection.execute(_ONE, {"session": session.id, "seq": row.seq + step}).first()
        if other and other.fingerprint == marks[index + step].fingerprint:
            twins |= {index: row, index + step: other}
    return twins


def _resent(
    connection: Connection, session: AnyRow, marks: Sequence[Mark], turn_id: str | None
) -> dict[int, AnyRow | None]:
    tail: Sequence[AnyRow] = []
    turn: Sequence[AnyRow] = []
    anywhere: list[AnyRow] = []
    users, first = sum(mark.role == "user" for mark in marks), None
    if session.last_seq:
        where = {"session": session.id}
        if turn_id is not None:
            turn = sorted(connection.execute(_TURN, where | {"turn_id": turn_id}), key=lambda row: row.seq)
        if users > 1:  # a resent history may leave out tool traffic, so it is measured in turns
            first = connection.scalar(_TURNS_BACK, where | {"size": users * 2 + 8})
        reach = {"size": 2**31 - 1 if users > 1 else len(marks) + 1, "first": first or 0}
        if turn_id is None or turn or not is_lone_turn(marks):
            tail = connection.execute(_TAIL, where | reach).all()[::-1]
        wanted = list({mark.fingerprint for mark in marks if mark.id or mark.role == "system"})
        for some in chunks(wanted):
            anywhere += connection.execute(_ALIKE, where | {"fingerprints": some})
    present = {mark.fingerprint for mark in marks}  # a history that was loaded from here lacks what was forgotten
    known = recognise(
        marks,
        tail=_marks([row for row in tail if not row.forgotten or row.fingerprint in present]),
        whole=first is None,
        anywhere=_marks(anywhere),
        turn=None if turn_id is None else _marks(turn),
    )
    if first is None and users > 1 and (turn_id or "").startswith(FROM_FILE):
        known = _with_insertions(marks, _marks(tail), known)
    by_seq = {row.seq: row for row in [*tail, *turn, *anywhere]}
    return {index: by_seq.get(seq) for index, seq in known.items()}


def _with_insertions(
    marks: Sequence[Mark], stored: Sequence[Mark], known: dict[int, int | None]
) -> dict[int, int | None]:
    """A file that holds all of a stored session is that session again, even with repaired rows in between."""
    places: dict[tuple[str | None, str], list[int]] = {}
    for index, mark in reversed(list(enumerate(marks))):
        places.setdefault((mark.id, mark.fingerprint), []).append(index)
    pairs = {found.pop(): mark.seq for mark in stored if (found := places.get((mark.id, mark.fingerprint)))}
    opens_alike = (
        bool(stored) and pairs.get(next(i for i, m in enumerate(marks) if m.role != "system")) == stored[0].seq
    )
    if len(pairs) < len(stored) or len({mark.fingerprint for mark in stored}) < (2 if opens_alike else 3):
        return known
    return {index: seq for index, seq in known.items() if marks[index].id or marks[index].role == "system"} | pairs


def _marks(rows: Sequence[AnyRow]) -> list[Mark]:
    return [Mark(row.fingerprint, row.role, row.message_id if row.own_id else None, row.seq) for row in rows]


def new_row(message: Message, given: Submission, mark: Mark, size: int, now: float) -> dict[str, Any]:
    at = message.at or given.at
    offset = at and at.utcoffset()
    return {
        "message_id": message.id or f"msg_{token_hex(10)}",
        "own_id": message.id is not None,
        "turn_id": given.turn_id,
        "forgotten": False,
        "fingerprint": mark.fingerprint,
        "role": mark.role,
        "body": message.body,
        "tokens": size,
        "at": min(at.timestamp(), now) if at else now,  # a time in the future would outrank all that follows
        "utc_offset": int(offset.total_seconds()) if offset else 0,
        "agent_id": given.agent_id,
        "metadata": given.metadata,
        "specs": given.specs,
    }
