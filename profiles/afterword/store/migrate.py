"""Setting up and upgrading the tables. Alembic is imported only when there is something to do."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, column, inspect, select, table

from afterword.errors import StoreVersionError

REVISIONS = ("0001",)
VERSION_TABLE = "afterword_alembic_version"
_LOCK_ID = 0x4166746572776F72
_alembic = threading.Lock()  # its context is a global


@contextmanager
def patiently(connection: Connection, seconds: float | None = None) -> Iterator[None]:
    """For statements that may rightly take long: it raises or lifts the limit on waiting for a silent server."""
    driver: Any = connection.connection.driver_connection
    if (before := getattr(driver, "patience", None)) is not None:
        driver.patience = seconds
    try:
        yield
    finally:
        if before is not None:
            driver.patience = before


def ensure(connection: Connection, schema: str | None, *, upgrade: bool) -> bool:
    if _is_current(connection, schema, upgrade):
        return False
    from alembic import command
    from alembic.config import Config

    postgresql = connection.dialect.name == "postgresql"
    with _alembic, patiently(connection):
        connection.exec_driver_sql("BEGIN" if postgresql else "BEGIN IMMEDIATE")
        if postgresql:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK_ID})")
        if _is_current(connection, schema, upgrade):  # another process was quicker
            return False
        if schema:
            if not inspect(connection).has_schema(schema):  # creating one takes a privilege that using one does not
                connection.exec_driver_sql(f'CREATE SCHEMA "{schema}"')
            connection.exec_driver_sql(f'SET LOCAL search_path TO "{schema}"')
        config = Config(attributes={"connection": connection, "schema": schema})
        config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        command.upgrade(config, "head")
        connection.commit()
    return True


def _is_current(connection: Connection, schema: str | None, upgrade: bool) -> bool:
    if not inspect(connection).has_table(VERSION_TABLE, schema):
        return False
    found = connection.scalar(select(column("version_num")).select_from(table(VERSION_TABLE, schema=schema)))
    if found is not None and found not in REVISIONS:
        raise StoreVersionError(
            f"the database was written by a newer release of Afterword (revision {found}; this release knows up to "
            f"{REVISIONS[-1]}); upgrade the afterword package"
        )
    if found in REVISIONS[:-1] and not upgrade:
        raise StoreVersionError(f"the database is from an older release (revision {found}); run `afterword migrate`")
    return bool(found == REVISIONS[-1])
