"""Statements over thousands of rows, each built and planned once."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import pydantic_core
from sqlalchemy import JSON, Connection, Table, Text, bindparam, cast, column, func, select

from afterword.store.owners import upsert

_ROWS = bindparam("rows", type_=Text())


def insert_all(connection: Connection, table: Table, rows: list[dict[str, Any]], *, if_absent: bool = False) -> None:
    """All rows have the same keys."""
    if not rows:
        return
    names = tuple(rows[0])
    if connection.dialect.name != "sqlite":
        connection.execute(_from_json(table, names, if_absent), {"rows": _json(rows)})
        return
    # SQLite has no round trips to save, and SQLAlchemy's work on each row would take longer than its own.
    columns = [[row[name] for row in rows] for name in names]
    for name, values in zip(names, columns, strict=True):
        if isinstance(table.c[name].type, JSON):
            values[:] = [None if value is None else _json(value) for value in values]
    insert = f"INSERT INTO {table.name} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
    connection.exec_driver_sql(insert + " ON CONFLICT DO NOTHING" * if_absent, list(zip(*columns, strict=True)))


def look_up(
    connection: Connection, table: Table, by: tuple[str, ...], wanted: str, keys: Sequence[tuple[Any, ...]]
) -> dict[Any, Any]:
    """For each of `keys` that some row has in the indexed columns `by`, that row's value in the column `wanted`."""
    rows = [dict(zip(by, key, strict=True)) for key in keys]
    found = (
        connection.execute(_look_up(connection.dialect.name, table, by, wanted), {"rows": _json(rows)}) if rows else ()
    )
    return {tuple(key): value for *key, value in found if value is not None}


def _json(value: Any) -> str:
    return pydantic_core.to_json(value).decode()


@cache
def _from_json(table: Table, names: tuple[str, ...], if_absent: bool) -> Any:
    statement = upsert("postgresql", table).from_select(names, select(*_given("postgresql", table, names)))
    return statement.on_conflict_do_nothing() if if_absent else statement


@cache
def _look_up(dialect: str, table: Table, by: tuple[str, ...], wanted: str) -> Any:
    # Not a join, which a planner with no statistics of a table that is filling up turns into a scan.
    given = _given(dialect, table, by)
    match = (table.c[name] == value for name, value in zip(by, given, strict=True))
    return select(*given, select(table.c[wanted]).where(*match).limit(1).correlate_except(table).scalar_subquery())


def _given(dialect: str, table: Table, names: tuple[str, ...]) -> list[Any]:
    if dialect == "sqlite":
        each = func.json_each(_ROWS).table_valued("value")
        return [func.json_extract(each.c.value, f"$.{name}") for name in names]
    records = func.json_to_recordset(cast(_ROWS, JSON)).table_valued(
        *(column(name, table.c[name].type) for name in names)
    )
    return list(records.render_derived(with_types=True).c)
