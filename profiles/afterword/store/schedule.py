"""When a session's pending work is due. Callers hold the user's lock."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, and_, bindparam, delete, func, insert, select, update

from afterword.spec import Published
from afterword.store.tables import AnyRow, queue, work

# What a message may weigh in a prompt. Only the user's words are evidence, so only they are always read whole.
WEIGHT_LIMITS = {"assistant": 300, "tool": 60, "system": 60}
LINE_OVERHEAD = 3

KEY = ("owner", "session", "spec", "generation")  # of an entry in the queue
IS_PENDING = and_(*(work.c[name] == bindparam(name) for name in KEY[1:]), work.c.error.is_(None))

_ENTRY = select(queue).where(*(queue.c[name] == bindparam(name) for name in KEY))
_NEW_WORK = insert(work)
_FIRST = select(work.c.seq, work.c.queued_at).where(IS_PENDING).order_by(work.c.seq).limit(1)
_NEW = insert(queue)
_UPDATE = update(queue).where(queue.c.id == bindparam("entry"))
_DELETE = delete(queue).where(queue.c.id == bindparam("entry"))
_UNTRIED = {"retry_at": 0, "attempts": 0, "strikes": 0, "error": None}


def weight(role: str, tokens: int, calls: int = 0) -> int:
    return min(tokens, WEIGHT_LIMITS.get(role, tokens)) + LINE_OVERHEAD + 8 * min(calls, 5)


def key_of(row: AnyRow) -> dict[str, Any]:
    return {name: getattr(row, name) for name in KEY}


def create(
    connection: Connection, key: dict[str, Any], added: Sequence[tuple[int, int]], now: float, **more: Any
) -> None:
    """Work rows, given as (seq, weight). `add` or `recount` must follow."""
    if added:
        connection.execute(_NEW_WORK, work_rows(key, added, now, **more))


def work_rows(key: dict[str, Any], added: Sequence[tuple[int, int]], now: float, **more: Any) -> list[dict[str, Any]]:
    common = key | {"queued_at": now, "done_chars": 0, "reported": False, "summary_only": False} | more
    return [common | {"seq": seq, "weight": weight} for seq, weight in added]


def recount(connection: Connection, key: dict[str, Any], now: float, *, tenant: str, bulk: bool) -> None:
    """Make an entry anew from its work rows, due at once."""
    if found := connection.execute(_ENTRY, key).first():
        connection.execute(_DELETE, {"entry": found.id})
    sums = select(
        func.count().label("messages"),
        func.sum(work.c.weight).label("weight"),
        func.min(work.c.seq).label("first_seq"),
        func.max(work.c.seq).label("last_seq"),
        func.min(work.c.queued_at).label("first_at"),
    )
    entry = dict(connection.execute(sums.where(IS_PENDING), key).mappings().one())
    if entry["messages"]:
        entry |= {"due_seq": entry["last_seq"], "last_at": now, "due_at": now}
        connection.execute(_NEW, key | entry | _UNTRIED | {"tenant": tenant, "bulk": found.bulk if found else bulk})


def add(
    connection: Connection,
    key: dict[str, Any],
    spec: Published,
    added: Sequence[tuple[int, int]],
    now: float,
    *,
    tenant: str,
    final: bool,
    bulk: bool,
) -> float | None:
    """Count new work rows, given as (seq, weight), for the entry that `key` names. Returns the due time."""
    found = connection.execute(_ENTRY, key).first()
    if not found and not added:
        return None
    entry = totals(found, spec, added, now, final=final, bulk=bulk)
    if found:
        connection.execute(_UPDATE, entry | {"entry": found.id})
    else:
        connection.execute(_NEW, new_entry(key, entry, tenant))
    return float(entry["due_at"])


def new_entry(key: dict[str, Any], entry: dict[str, Any], tenant: str) -> dict[str, Any]:
    return key | entry | _UNTRIED | {"tenant": tenant}


def totals(
    found: AnyRow | None, spec: Published, added: Sequence[tuple[int, int]], now: float, *, final: bool, bulk: bool
) -> dict[str, Any]:
    """What an entry holds once `added` is counted."""
    fresh = {"messages": 0, "weight": 0, "due_seq": 0, "first_at": now, "last_at": now, "bulk": bulk}
    entry = {name: getattr(found, name) for name in fresh} if found else fresh
    seqs = [seq for seq, _ in added] + ([found.first_seq, found.last_seq] if found else [])
    entry |= {"first_seq": min(seqs), "last_seq": max(seqs)}
    if added:
        entry["messages"] += len(added)
        entry["weight"] += sum(weight for _, weight in added)
        entry |= {"last_at": now, "bulk": bulk and entry["bulk"]}
    if final:
        entry["due_seq"] = entry["last_seq"]
    due = _due(entry, spec, now)
    return entry | {"due_at": min(due, found.due_at) if found and found.due_at <= now else due}


def advance(connection: Connection, claimed: AnyRow, spec: Published, messages: int, weight: int, now: float) -> None:
    """Take finished or set-aside work off the totals of the entry that was `claimed`."""
    key = key_of(claimed)
    if not (first := connection.execute(_FIRST, key).first()):
        connection.execute(_DELETE, {"entry": claimed.id})
        return
    found = connection.execute(_ENTRY, key).one()
    entry = {
        "messages": found.messages - messages,
        "weight": found.weight - weight,
        "first_seq": first.seq,
        "first_at": first.queued_at,
        "last_at": found.last_at,
        "due_seq": max(found.due_seq, claimed.last_seq),  # the rest of a split batch was due with it
        "max_weight": found.max_weight * 2 if found.max_weight and found.max_weight < spec.batch_tokens else None,
    }
    connection.execute(_UPDATE, entry | _UNTRIED | {"due_at": max(_due(entry, spec, now), now), "entry": found.id})


def change(connection: Connection, entry: int, **values: Any) -> None:
    connection.execute(_UPDATE, values | {"entry": entry})


def _due(entry: dict[str, Any], spec: Published, now: float) -> float:
    if entry["first_seq"] <= entry["due_seq"] or entry["weight"] >= spec.batch_tokens:
        return now
    return float(min(entry["last_at"] + spec.quiet_seconds, entry["first_at"] + spec.max_wait_seconds))
