"""Storing many records in one transaction, with the result that `intake.enqueue` gives for each in turn.

The transaction waits for its first user only. Any other who is busy is left for the next one.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, bindparam, exc, select

from afterword.resend import Mark, recognise
from afterword.spec import Published
from afterword.store import intake, owners, schedule, specs
from afterword.store.backlog import Scope
from afterword.store.intake import Receipt
from afterword.store.many import insert_all, look_up
from afterword.store.rebuilding import Estimate, priced
from afterword.store.tables import LIVE, AnyRow, Now, messages, queue, sessions, users, work
from afterword.submission import Submission

# Begins a turn id that is a digest of its whole record, as no client's can. It is stored keyed with the user's secret,
# so that it gives away no masked or forgotten text.
DIGEST = "\0"
_HELD_SECONDS = 0.1  # after which a transaction starts on no further session that has messages
_LOCK_TIMEOUT = "55P03"

_USERS = select(*users.c["id", "user_id", "secret"], Now().label("now")).where(
    users.c.tenant == bindparam("tenant"), users.c.user_id.in_(bindparam("names", expanding=True))
)
_FREE_USERS = _USERS.with_for_update(skip_locked=True)


class Item(NamedTuple):
    """`sizes` are the messages' tokens, counted before any lock is taken."""

    given: Submission
    sizes: list[int]


def stored_before(connection: Connection, records: Sequence[Submission]) -> set[int]:
    """The indexes of the records that an earlier run has committed, for all of their specs. It takes no lock."""
    named = {"tenant": records[0].tenant, "names": list({given.user_id for given in records})}
    known = {row.user_id: row for row in connection.execute(_USERS, named)}
    found = _sessions(connection, known, records)
    turns = {
        index: (session, _keyed(given, known[given.user_id]).turn_id)
        for index, given in enumerate(records)
        if (session := found.get((given.user_id, given.session_id))) and (given.turn_id or "").startswith(DIGEST)
    }
    rows = look_up(connection, messages, ("session", "turn_id"), "specs", list(turns.values()))
    served = {turn: set(names) for turn, names in rows.items()}
    return {index for index, turn in turns.items() if served.get(turn, set()) >= set(records[index].specs)}


def enqueue(connection: Connection, items: Sequence[Item], assumed: Mapping[str, Published]) -> dict[int, Receipt]:
    """The receipts of the items that were stored, by index: at least one, and each session's in order."""
    records = [item.given for item in items]
    names = sorted({name for given in records for name in given.specs})
    targets = dict(zip(names, specs.resolve(connection, names, assumed), strict=True))
    held = _lock(connection, records[0].tenant, list(dict.fromkeys(given.user_id for given in records)))
    deadline = time.monotonic() + _HELD_SECONDS
    begun = set(_sessions(connection, held, records))
    opening: dict[tuple[str, str], dict[int, Item]] = {}
    following: dict[int, Item] = {}
    for index, (given, sizes) in enumerate(items):
        if user := held.get(given.user_id):
            key, item = (given.user_id, given.session_id), Item(_keyed(given, user), sizes)
            if key in begun or (key in opening and not _is_next_turn(item.given, opening[key].values())):
                begun.add(key)
                following[index] = item
            else:
                opening.setdefault(key, {})[index] = item
    receipts = _open(connection, opening, held, targets)
    for index, (given, _) in following.items():
        if receipts and time.monotonic() > deadline:
            break
        user = held[given.user_id]
        session = owners.session(connection, user.id, given.session_id)
        receipts[index] = intake.append(connection, given, [targets[name] for name in given.specs], user, session)
    return receipts


def pending(connection: Connection, scope: Scope, spec: Published, known: dict[str, Any] | None) -> Estimate:
    """What it will take to digest the work that waits for `spec`. Without `known`, at the workers' prices."""
    query = select(*queue.c["owner", "messages", "weight"]).where(*scope.of(queue), queue.c.spec == spec.name)
    return priced(connection.execute(query).all(), spec, known or specs.pricing(connection, spec.name))


def _keyed(given: Submission, user: AnyRow) -> Submission:
    if not given.turn_id or not given.turn_id.startswith(DIGEST):
        return given
    keyed = blake2b(given.turn_id.encode(), key=user.secret.encode(), digest_size=12)
    return replace(given, turn_id=intake.FROM_FILE + keyed.hexdigest())


def _lock(connection: Connection, tenant: str, names: list[str]) -> dict[str, AnyRow]:
    def free(wanted: list[str]) -> dict[str, AnyRow]:
        return {row.user_id: row for row in connection.execute(_FREE_USERS, {"tenant": tenant, "names": wanted})}

    owners.lock_or_create(connection, tenant, names[0])
    held = free(names)
    if not (others := [name for name in names if name not in held]):
        return held
    rows = [owners.new_row(tenant, name) for name in others]
    if connection.dialect.name == "sqlite":
        insert_all(connection, users, rows)
        return held | free(others)
    # An insert waits for whoever is creating or changing the same user, and has no NOWAIT.
    connection.exec_driver_sql("SAVEPOINT others; SET LOCAL lock_timeout = '1ms'")
    try:
        insert_all(connection, users, rows, if_absent=True)
    except exc.OperationalError as error:
        if getattr(error.orig, "sqlstate", None) != _LOCK_TIMEOUT:
            raise
        connection.exec_driver_sql("ROLLBACK TO SAVEPOINT others")
    connection.exec_driver_sql("RELEASE SAVEPOINT others; SET LOCAL lock_timeout TO DEFAULT")
    return held | free(others)


def _sessions(
    connection: Connection, known: Mapping[str, AnyRow], records: Sequence[Submission]
) -> dict[tuple[str, str], int]:
    wanted = {(known[g.user_id].id, g.session_id): (g.user_id, g.session_id) for g in records if g.user_id in known}
    found = look_up(connection, sessions, ("owner", "session_id"), "id", list(wanted))
    return {wanted[key]: session for key, session in found.items()}


def _is_next_turn(given: Submission, before: Iterable[Item]) -> bool:
    """One turn under a new turn id is new, whatever the session holds. So a log of turns needs no comparing either."""
    roles = [role for message in given.messages if (role := message.role) != "system"]
    if given.turn_id is None or roles[:1] != ["user"] or roles.count("user") > 1:
        return False
    return all(other.turn_id != given.turn_id and other.specs == given.specs for other, _ in before)


def _open(
    connection: Connection,
    opening: Mapping[tuple[str, str], Mapping[int, Item]],
    held: Mapping[str, AnyRow],
    targets: Mapping[str, Published],
) -> dict[int, Receipt]:
    """Sessions that are new have nothing to be compared with, so all of them take one statement for each table."""
    receipts: dict[int, Receipt] = {}
    new = {key: _new_rows(items, held[key[0]], receipts) for key, items in opening.items()}
    heads = [
        {"owner": held[user_id].id, "session_id": session_id, "last_seq": len(some), "has_forgotten": False}
        for (user_id, session_id), some in new.items()
    ]
    insert_all(connection, sessions, heads)
    lasts = {key: items[max(items)].given for key, items in opening.items()}
    ids = _sessions(connection, held, list(lasts.values()))

    rows: dict[Table, list[dict[str, Any]]] = {messages: [], work: [], queue: []}
    for session, given in lasts.items():
        user = held[given.user_id]
        where = {"owner": user.id, "session": ids[session]}
        rows[messages] += [row | where | {"seq": seq} for seq, (row, _) in enumerate(new[session], 1)]
        added = [(seq, weight) for seq, (_, weight) in enumerate(new[session], 1)]
        for name in given.specs if added else ():
            key = where | {"spec": name, "generation": LIVE}
            entry = schedule.totals(None, targets[name], added, user.now, final=given.final, bulk=given.bulk)
            rows[work] += schedule.work_rows(key, added, user.now)
            rows[queue].append(schedule.new_entry(key, entry, given.tenant))
    for table, some in rows.items():
        insert_all(connection, table, some)
    return receipts


def _new_rows(
    items: Mapping[int, Item], user: AnyRow, receipts: dict[int, Receipt]
) -> list[tuple[dict[str, Any], int]]:
    """The row and the weight of each message of one session. Adds to `receipts`."""
    rows: list[tuple[dict[str, Any], int]] = []
    seen: dict[str, set[Mark]] = {}  # by fingerprint, what is stored once wherever it stands
    for index, (given, sizes) in items.items():
        marks = intake.marks_of(given, user.secret)
        again = [twin for said in {mark.fingerprint for mark in marks} for twin in seen.get(said, ())]
        repeats = recognise(marks, tail=(), whole=True, anywhere=again)
        for place, (message, mark, size) in enumerate(zip(given.messages, marks, sizes, strict=True)):
            if place not in repeats:
                weight = schedule.weight(mark.role, size, len(message.calls))
                rows.append((intake.new_row(message, given, mark, size, user.now), weight))
                if mark.id or mark.role == "system":
                    seen.setdefault(mark.fingerprint, set()).add(mark)
        receipts[index] = Receipt(len(marks) - len(repeats), len(repeats), skipped=given.skipped)
    return rows
