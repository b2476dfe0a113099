"""What must be remembered of a file while it is read. It is kept in a nameless temporary file, so memory stays flat."""

import json
import pickle
import sqlite3
from collections.abc import Iterator

from afterword_worker.files.items import Item

_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE groups (key TEXT UNIQUE, count INTEGER, size INTEGER, session TEXT, asks INTEGER);
CREATE TABLE items (grouped INTEGER, item BLOB);
CREATE INDEX by_group ON items (grouped);
CREATE TABLE seen (key BLOB PRIMARY KEY, count INTEGER) WITHOUT ROWID;
BEGIN;
"""
_JOIN = """INSERT INTO groups VALUES (?, 1, ?, ?, ?)
ON CONFLICT (key) DO UPDATE SET count = count + 1, size = size + excluded.size, asks = asks OR excluded.asks
RETURNING rowid"""
_STRAYS = """CREATE TABLE strays AS SELECT groups.rowid AS stray, count, size, home FROM groups JOIN (
    SELECT session, min(rowid) AS home FROM groups WHERE asks GROUP BY session HAVING count(*) = 1
) USING (session) WHERE NOT asks"""
_SEE = "INSERT INTO seen VALUES (?, 1) ON CONFLICT (key) DO UPDATE SET count = count + 1 RETURNING count"


class Scratch:
    def __init__(self) -> None:
        self._database = sqlite3.connect("", isolation_level=None)
        self._database.executescript(_TABLES)

    def occurrence(self, key: bytes) -> int:
        """1 the first time that `key` is seen, 2 the second."""
        return int(self._database.execute(_SEE, (key,)).fetchone()[0])

    def add(self, key: list[object], item: Item, session: list[object], *, asks: bool) -> None:
        """A group in which no item `asks` joins the group of its `session` in which one does, if there is just one."""
        row = (json.dumps(key), item.size, json.dumps(session), asks)
        (group,) = self._database.execute(_JOIN, row).fetchone()
        self._database.execute("INSERT INTO items VALUES (?, ?)", (group, pickle.dumps(tuple(item))))

    def groups(self) -> Iterator[tuple[int, int, Iterator[Item]]]:
        """The count, the size and the items of each key, all in the order in which they were added."""
        run = self._database.execute
        run(_STRAYS)
        for stray, count, size, home in run("SELECT * FROM strays"):
            run("UPDATE items SET grouped = ? WHERE grouped = ?", (home, stray))
            run("UPDATE groups SET count = count + ?, size = size + ? WHERE rowid = ?", (count, size, home))
            run("DELETE FROM groups WHERE rowid = ?", (stray,))
        for group, count, size in self._database.execute("SELECT rowid, count, size FROM groups ORDER BY rowid"):
            rows = self._database.execute("SELECT item FROM items WHERE grouped = ? ORDER BY rowid", (group,))
            yield count, size, (Item(*pickle.loads(row[0])) for row in rows)

    def close(self) -> None:
        self._database.close()
