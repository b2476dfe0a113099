"""Importing an export: it is checked whole, and then stored in one transaction."""

import json
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Table, exc, insert, select

from afterword.errors import InvalidInput
from afterword.store import entries, owners, profiles, schedule, specs
from afterword.store import tables as t
from afterword.store.items import Items
from afterword.store.owners import Space
from afterword.store.profiles import Profile
from afterword.store.transfer import FORMAT, OWNED, SHARED, VERSION

_ROWS = 200  # at a time


def verify(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise InvalidInput(
            f"{path} is not a file; an export is checked before it is read, so it cannot come from a pipe"
        )
    checksum, last, number = sha256(), "", 0
    for number, line in _lines(path):  # noqa: B007
        checksum.update(last.encode())
        last = line
    try:
        stated = json.loads(last)["sha256"]
    except (ValueError, TypeError, KeyError):
        raise InvalidInput(
            f"{path} is cut short or damaged: line {number} is not its closing line. Nothing was imported"
        ) from None
    if stated != checksum.hexdigest():
        raise InvalidInput(f"{path} is damaged or was edited: its checksum does not match. Nothing was imported")


def restore(connection: Connection, path: Path, tenant: str | None) -> Counter[str]:
    """Into `tenant`, or each user's own. One transaction, so a fault leaves nothing behind."""
    loader, place = _Loader(connection, tenant), [0]

    def records() -> Iterator[dict[str, Any]]:
        for place[0], line in _lines(path):
            yield json.loads(line)

    try:
        for kind, rows in groupby(records(), lambda record: record.pop("type")):
            loader.load(kind, rows)
    except InvalidInput:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, exc.StatementError) as error:
        if isinstance(error, exc.OperationalError):
            raise
        raise InvalidInput(
            f"{path}, near line {place[0]}: not a valid record ({type(error).__name__}). Nothing was imported"
        ) from None
    return loader.counts


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Those after the header."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = ((number, text) for number, line in enumerate(file, 1) if (text := line.strip()))
            _check_header(path, next(lines, (0, ""))[1])
            yield from lines
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text, as an export is; write it with --output, not with >") from None


def _check_header(path: Path, line: str) -> None:
    try:
        header = json.loads(line)
        is_ours, version = header["format"] == FORMAT, header["version"]
    except (ValueError, TypeError, KeyError, RecursionError):
        is_ours, version = False, None
    if not is_ours:
        raise InvalidInput(f"{path} is not an export of Afterword; conversations go in through `afterword ingest`")
    if version != VERSION:
        raise InvalidInput(f"{path} is an export of version {version!r}, and this release reads {VERSION}; upgrade it")


class _Loader:
    def __init__(self, connection: Connection, tenant: str | None) -> None:
        self.connection, self.tenant = connection, tenant
        self.counts = Counter[str]()
        self._ids: dict[str, dict[int, int]] = {"owner": {}, "session": {}, "message": {0: 0}}
        self._tenants: dict[int, str] = {}

    def load(self, kind: str, rows: Iterator[dict[str, Any]]) -> None:
        if kind in ("user", "end"):
            self._derive()
        while kind != "end" and (some := list(islice(rows, _ROWS))):
            self.counts[kind] += len(some)
            some = [row | {"tenant": self.tenant} if self.tenant and "tenant" in row else row for row in some]
            if kind == "user":
                self._users(some)
            elif kind in SHARED:  # what is here already stays
                new = owners.upsert(self.connection.dialect.name, SHARED[kind])
                self.connection.execute(new.on_conflict_do_nothing(), some)
            else:
                moved = [row | {name: ids[row[name]] for name, ids in self._ids.items() if name in row} for row in some]
                self._insert(OWNED[kind], moved, self._ids.get(kind))

    def _users(self, rows: list[dict[str, Any]]) -> None:
        for row in rows:
            if owners.find_space(self.connection, space := Space(row["tenant"], row["user_id"], row["namespace"])):
                raise InvalidInput(
                    f"{space} of the tenant {row['tenant']!r} is here already; erase it first, or import into another "
                    "tenant. Nothing was imported"
                )
            self._insert(t.users, [row | {"lease_until": 0}], self._ids["owner"])
            self._tenants[self._ids["owner"][row["id"]]] = row["tenant"]

    def _insert(self, table: Table, rows: list[dict[str, Any]], ids: dict[int, int] | None) -> None:
        fresh = [{name: value for name, value in row.items() if name != "id"} for row in rows]
        if ids is None:
            self.connection.execute(insert(table), fresh)
            return
        # SQLite numbers rows in the order given. Asked to return them so too, SQLAlchemy would insert them one by one.
        new = insert(table).returning(table.c.id, sort_by_parameter_order=self.connection.dialect.name != "sqlite")
        made = sorted(self.connection.scalars(new, fresh))
        ids.update(zip((row["id"] for row in rows), made, strict=True))

    def _derive(self) -> None:
        """For the group of users that has just ended."""
        run, group = self.connection.execute, list(self._tenants)
        now, known = run(t.NOW).scalar_one(), specs.published(self.connection)
        users = {row.id: row for row in run(select(t.users).where(t.users.c.id.in_(group)))}
        folds = select(*t.changes.c["owner", "spec", "generation"]).where(t.changes.c.owner.in_(group)).distinct()
        for owner, name, generation in run(folds).all():
            if name in known:
                profiles.renew(self.connection, Profile(owner, known[name], generation), now)
            Items(self.connection, users[owner], name, generation).renew_all()
        for user in users.values():
            entries.renew_messages(self.connection, user, known.values())
        summarised = select(*t.summaries.c["owner", "spec", "session"]).where(t.summaries.c.owner.in_(group))
        for owner, name, session in run(summarised).all():
            entries.renew_summary(self.connection, users[owner], name, session)
        for row in run(select(*t.work.c[schedule.KEY]).where(t.work.c.owner.in_(group)).distinct()).all():
            schedule.recount(self.connection, schedule.key_of(row), now, tenant=self._tenants[row.owner], bulk=True)
        self._ids, self._tenants = {"owner": {}, "session": {}, "message": {0: 0}}, {}
