"""What must be remembered of a file while it is read. It is kept in a nameless temporary file, so memory stays flat."""

import pickle
import sqlite3
from collections.abc import Iterator

from afterword_worker.files.items import Item

_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE items (session TEXT, user TEXT, asks INTEGER, size INTEGER, item BLOB);
CREATE TABLE seen (key BLOB PRIMARY KEY, count INTEGER) WITHOUT ROWID;
BEGIN;
"""
_INDEX = "CREATE INDEX by_group ON items (session, user, asks, size)"
# A group is a range of its session's users: all of them, or one.
_GROUPS = """WITH whole AS (SELECT session FROM items WHERE asks GROUP BY session HAVING min(user) = max(user))
SELECT count(*), sum(size), session, min(user), max(user) FROM items
GROUP BY session, CASE WHEN session IN whole THEN '' ELSE user END ORDER BY min(rowid)"""
_ITEMS = """SELECT item FROM items
WHERE rowid IN (SELECT rowid FROM items WHERE session = ? AND user BETWEEN ? AND ?) ORDER BY rowid"""
_SEE = "INSERT INTO seen VALUES (?, 1) ON CONFLICT (key) DO UPDATE SET count = count + 1 RETURNING count"


class Scratch:
    def __init__(self) -> None:
        self._database = sqlite3.connect("", isolation_level=None)
        self._database.executescript(_TABLES)

    def occurrence(self, key: bytes) -> int:
        """1 the first time that `key` is seen, 2 the second."""
        return int(self._database.execute(_SEE, (key,)).fetchone()[0])

    def add(self, item: Item, user: object, session: object, *, asks: bool) -> None:
        """A session in which just one user `asks` is one group. Any other has a group for each of its users."""
        row = (repr(session), repr(user), asks, item.size, pickle.dumps(tuple(item)))
        self._database.execute("INSERT INTO items VALUES (?, ?, ?, ?, ?)", row)

    def groups(self) -> Iterator[tuple[int, int, Iterator[Item]]]:
        """The count, the size and the items of each group, all in the order in which they were added."""
        run = self._database.execute
        run(_INDEX)
        for count, size, *group in run(_GROUPS):
            yield count, size, (Item(*pickle.loads(row[0])) for row in run(_ITEMS, group))

    def close(self) -> None:
        self._database.close()
