"""The export, as JSON Lines: a header, one line for each row, and a last line with a checksum.

Users come in groups, each followed by all of its rows, so both directions stream. Ids are those of the source, and
mean something only within the file. Cached profiles, the queue and the search index are left out, and made
again on import.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from itertools import islice
from typing import Any

from sqlalchemy import Connection, Table, select

from afterword.errors import NotFound
from afterword.store import tables as t
from afterword.store.backlog import Scope
from afterword.text import to_json

FORMAT, VERSION = "afterword", 1
_USERS, _ROWS = 200, 200  # at a time
OWNED = {"session": t.sessions, "message": t.messages, "work": t.work, "change": t.changes, "summary": t.summaries}
SHARED = {"spec": t.specs, "usage": t.usage, "reject": t.rejects, "erasure": t.erasures}
_LEFT_OUT = ("lease_token", "lease_until", "trace")


def export(
    connection: Connection, scope: Scope, write: Callable[[str], object], *, internals: bool = True
) -> Counter[str]:
    """Without `internals` it is for the user to read: no specs, system prompts or providers' errors."""
    left_out = _LEFT_OUT if internals else (*_LEFT_OUT, "detail")
    counts, checksum = Counter[str](), sha256()
    write(to_json({"format": FORMAT, "version": VERSION}) + "\n")
    for kind, row in _rows(connection, scope):
        if kind == "spec" and not internals:
            continue
        row = {**row, "body": None} if not internals and row.get("role") == "system" else row
        line = to_json({"type": kind} | {name: value for name, value in row.items() if name not in left_out})
        checksum.update(line.encode())
        counts[kind] += 1
        write(line + "\n")
    if scope.user_id is not None and not counts["user"]:
        raise NotFound(f"nothing is stored for the user {scope.user_id!r}")
    write(to_json({"type": "end", "sha256": checksum.hexdigest()}) + "\n")
    return counts


def _rows(connection: Connection, scope: Scope) -> Iterator[tuple[str, Any]]:
    names = {name: value for name in ("tenant", "user_id") if (value := getattr(scope, name)) is not None}

    def stream(table: Table, *which: Any) -> Iterable[Any]:
        query = select(table).where(*which).order_by(*table.primary_key)
        return connection.execute(query.execution_options(yield_per=_ROWS)).mappings()

    for kind, table in SHARED.items():
        if table is t.specs or all(name in table.c for name in names):
            yield from (
                (kind, row) for row in stream(table, *(table.c[n] == v for n, v in names.items() if n in table.c))
            )
    everyone = iter(stream(t.users, *(t.users.c[name] == value for name, value in names.items())))
    while group := list(islice(everyone, _USERS)):
        yield from (("user", row) for row in group)
        ids = [row["id"] for row in group]
        sessions = select(t.sessions.c.id).where(t.sessions.c.owner.in_(ids))
        for kind, table in OWNED.items():
            which = table.c.session.in_(sessions) if table is t.messages else table.c.owner.in_(ids)
            yield from ((kind, row) for row in stream(table, which))
