"""What must be remembered of a file while it is read. It is kept in a nameless temporary file, so memory stays flat."""

import json
import pickle
import sqlite3
from collections.abc import Iterator

from afterword_worker.files.items import Item

_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE groups (key TEXT UNIQUE, count INTEGER, size INTEGER);
CREATE TABLE items (grouped INTEGER, item BLOB);
CREATE INDEX by_group ON items (grouped);
CREATE TABLE seen (key BLOB PRIMARY KEY, count INTEGER) WITHOUT ROWID;
BEGIN;
"""
_JOIN = """INSERT INTO groups VALUES (?, 1, ?)
ON CONFLICT (key) DO UPDATE SET count = count + 1, size = size + excluded.size RETURNING rowid"""
_SEE = "INSERT INTO seen VALUES (?, 1) ON CONFLICT (key) DO UPDATE SET count = count + 1 RETURNING count"


class Scratch:
    def __init__(self) -> None:
        self._database = sqlite3.connect("", isolation_level=None)
        self._database.executescript(_TABLES)

    def occurrence(self, key: bytes) -> int:
        """1 the first time that `key` is seen, 2 the second."""
        return int(self._database.execute(_SEE, (key,)).fetchone()[0])

    def add(self, key: list[object], item: Item) -> None:
        (group,) = self._database.execute(_JOIN, (json.dumps(key), item.size)).fetchone()
        self._database.execute("INSERT INTO items VALUES (?, ?)", (group, pickle.dumps(tuple(item))))

    def groups(self) -> Iterator[tuple[int, int, Iterator[Item]]]:
        """The count, the size and the items of each key, all in the order in which they were added."""
        for group, count, size in self._database.execute("SELECT rowid, count, size FROM groups ORDER BY rowid"):
            rows = self._database.execute("SELECT item FROM items WHERE grouped = ? ORDER BY rowid", (group,))
            yield count, size, (Item(*pickle.loads(row[0])) for row in rows)

    def close(self) -> None:
        self._database.close()
