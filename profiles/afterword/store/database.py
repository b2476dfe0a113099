"""Connections and transactions, alike on SQLite and PostgreSQL."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakValueDictionary

from pydantic_core import from_json
from sqlalchemy import URL, Connection, Engine, QueuePool, create_engine, event, exc, make_url

from afterword.config import Settings
from afterword.errors import ConfigError, StoreUnavailable
from afterword.store import migrate, pgvector
from afterword.text import to_json
from afterword.wakeup import Nearby

A = ParamSpec("A")
R = TypeVar("R")

DEFAULT_URL = "sqlite:///afterword.db"
# PostgreSQL ends a transaction that sits idle this long, so a frozen process cannot keep a user's row locked.
_BEGIN = {"postgresql": "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '4s'", "sqlite": "BEGIN IMMEDIATE"}
_BEGIN_LONG = {name: begin.replace("4s", "120s") for name, begin in _BEGIN.items()}
_BEGIN_SNAPSHOT = {"postgresql": "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", "sqlite": "BEGIN"}
_LONG = 30  # times the usual patience
_in_memory: WeakValueDictionary[str, "Database"] = WeakValueDictionary()
_nearby: WeakValueDictionary[object, Nearby] = WeakValueDictionary()


def open_database(settings: Settings) -> "Database":
    """Nothing connects until it is used. An in-memory database is one for the process, while anything holds it."""
    database = Database(settings)
    return _in_memory.setdefault("", database) if database.in_memory else database


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _read_url(settings)
        self.is_sqlite = self.url.drivername == "sqlite"
        self.in_memory = self.is_sqlite and not self.url.database
        self.schema = None if self.is_sqlite else settings.database_schema
        self._timeout, self._pool_size = settings.database_timeout_seconds, settings.pool_size
        self._engine: Engine | None = None
        self._ready = False
        self._adopt()

    @property
    def label(self) -> str:
        """Names the database without its credentials."""
        if self.is_sqlite:
            return f"SQLite at {self.url.database or 'memory'}"
        return f"PostgreSQL at {self.url.host or 'a socket'}:{self.url.port or 5432}/{self.url.database or ''}"

    def read(self, function: Callable[Concatenate[Connection, A], R], /, *args: A.args, **kwargs: A.kwargs) -> R:
        """Each statement sees what was committed when it began."""
        return self._run(lambda connection: function(connection, *args, **kwargs), write=False)

    def write(self, function: Callable[Concatenate[Connection, A], R], /, *args: A.args, **kwargs: A.kwargs) -> R:
        """One transaction."""
        return self._run(lambda connection: function(connection, *args, **kwargs), write=True)

    def at_length(self, function: Callable[[Connection], R], *, write: bool) -> R:
        """One transaction whose statements may take long, and that is never run twice. Reading, it sees one moment."""
        self.read(lambda connection: connection.exec_driver_sql("SELECT 1"))  # meets an outage with the usual patience
        with self._translated(), self.engine.connect() as connection:
            connection.exec_driver_sql((_BEGIN_LONG if write else _BEGIN_SNAPSHOT)[self.engine.name])
            with migrate.patiently(connection, self._timeout * _LONG):
                result = function(connection)
                connection.commit()
            return result

    def scrub(self, *, rewrite: bool) -> bool:
        """Take deleted text out of a SQLite file's log and, with `rewrite`, out of the slack of its pages.

        False if a reader kept the log in use.
        """
        if not self.is_sqlite or self.in_memory:
            return True
        with self._translated(), self._turn(), self.engine.connect() as connection:
            if rewrite:
                connection.exec_driver_sql("INSERT INTO afterword_terms (afterword_terms) VALUES ('optimize')")
                connection.exec_driver_sql("VACUUM")
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]

    def migrate(self, *, upgrade: bool = True) -> bool:
        """Set up an empty database, and with `upgrade` an older one. True if anything was changed."""
        with self._translated(), self.engine.connect() as connection:
            changed = migrate.ensure(connection, self.schema, upgrade=upgrade)
            if (changed or upgrade) and not self.is_sqlite:
                with migrate.patiently(connection):
                    changed |= pgvector.set_up(connection, self.schema)
        self._ready = True
        return changed

    def close(self) -> None:
        if self._engine and not self.in_memory:
            self._engine.dispose()

    @property
    def engine(self) -> Engine:
        if self._pid != os.getpid():
            self._adopt()
        if self._engine is None:
            with self._creating:
                self._engine = self._engine or self._create_engine()
        return self._engine

    def _adopt(self) -> None:
        """A forked process must share neither its parent's connections, nor its locks, nor its workers."""
        self._pid, self._creating, self._writing = os.getpid(), threading.Lock(), threading.Lock()
        self.nearby = _nearby.setdefault((self._pid, self.url, self.schema), Nearby())
        if self._engine and not self.in_memory:
            self._engine.dispose(close=False)

    def _run(self, function: Callable[[Connection], R], *, write: bool) -> R:
        if not self._ready:
            self.migrate(upgrade=False)
        engine, fresh, deadline = self.engine, False, time.monotonic() + self._timeout
        with self._translated(), self._turn() if write and self.is_sqlite else nullcontext():
            while True:
                with engine.connect() as connection:
                    try:
                        if write:
                            connection.exec_driver_sql(_BEGIN[engine.name])
                        result = function(connection)
                    except exc.DBAPIError as error:
                        # A pooled connection may have died since its last use. Nothing is committed yet.
                        if error.connection_invalidated and not fresh and time.monotonic() < deadline:
                            fresh = True
                            continue
                        raise
                    connection.commit()
                    return result

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Threads queue here, because SQLite's own wait for its write lock is a sleep that can starve one."""
        if not self._writing.acquire(timeout=self._timeout):
            raise StoreUnavailable(f"{self.label} stayed locked for {self._timeout:g} s")
        try:
            yield
        finally:
            self._writing.release()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except exc.TimeoutError:
            raise StoreUnavailable(f"{self.label} is unavailable: no connection became free in time") from None
        except exc.DBAPIError as error:
            if isinstance(error, exc.IntegrityError | exc.DataError):
                raise
            cause = str(error.orig).strip().partition("\n")[0]  # later lines can quote a row
            raise StoreUnavailable(f"{self.label} is unavailable: {cause}") from None

    def _create_engine(self) -> Engine:
        options: dict[str, Any] = {
            "isolation_level": "AUTOCOMMIT",  # reads need no transaction, and writes begin their own
            "poolclass": QueuePool,
            "pool_size": 1 if self.in_memory else self._pool_size,
            "max_overflow": 0,
            "pool_timeout": self._timeout,
            "hide_parameters": True,
            "json_serializer": to_json,
            "json_deserializer": from_json,
        }
        if not self.is_sqlite:
            from afterword.store.postgresql import create

            return create(self.url, self.schema, self._timeout, options)
        engine = create_engine(self.url, connect_args={"timeout": self._timeout, "check_same_thread": False}, **options)
        event.listen(engine, "connect", self._prepare_sqlite)
        return engine

    def _prepare_sqlite(self, connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA synchronous = FULL")
        deadline = time.monotonic() + self._timeout
        while True:  # this one statement does not wait for a lock by itself
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)


def _read_url(settings: Settings) -> URL:
    if not settings.database_url and "DYNO" in os.environ:
        raise ConfigError(
            "this platform's disk is temporary (DYNO is set), so the default SQLite file would be lost at each "
            "restart; set DATABASE_URL or AFTERWORD_DATABASE_URL to a PostgreSQL database"
        )
    try:
        url = make_url(settings.database_url or DEFAULT_URL)
    except (exc.ArgumentError, ValueError):
        url = URL.create("")
    backend = url.drivername.partition("+")[0].lower()
    if backend in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if backend != "sqlite":
        raise ConfigError("the database URL must look like sqlite:///afterword.db or postgresql://user@host/name")
    if url.database in (None, "", ":memory:"):
        return URL.create("sqlite")
    return url.set(drivername="sqlite", database=str(Path(url.database).expanduser().absolute()))
