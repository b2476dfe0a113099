"""Asking the keyword index, in each database's own syntax. The terms are those of `entries.hashed`."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from sqlalchemy import JSON, Boolean, ColumnElement, Connection, Text, bindparam, cast, func, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from afterword.store.entries import hashed
from afterword.store.tables import AnyRow, entries, terms
from afterword.text import to_json


class _Matches(FunctionElement[bool]):
    """Its argument joins terms with & and |."""

    type = Boolean()
    inherit_cache = True
    _is_implicitly_boolean = True


@compiles(_Matches)
def _matches(element: _Matches, compiler: Any, **options: Any) -> str:
    query = compiler.process(element.clauses, **options)
    if compiler.dialect.name == "postgresql":
        return f"(terms @@ CAST({query} AS tsquery))"
    return f"(afterword_terms MATCH replace(replace({query}, '&', ' AND '), '|', ' OR '))"


class _Among(FunctionElement[bool]):
    """Its second argument has numbers with commas between them: one parameter, however many they are."""

    type = Boolean()
    inherit_cache = True
    _is_implicitly_boolean = True


@compiles(_Among)
def _among(element: _Among, compiler: Any, **options: Any) -> str:
    column, listed = (compiler.process(clause, **options) for clause in element.clauses)
    if compiler.dialect.name == "postgresql":
        return f"({column} = ANY (CAST(string_to_array({listed}, ',') AS bigint[])))"
    return f"({column} IN (SELECT value FROM json_each('[' || {listed} || ']')))"


def among(column: Any, ids: Iterable[int]) -> ColumnElement[bool]:
    return _Among(column, ",".join(map(str, ids)))


def matched(query: Any) -> ColumnElement[bool]:
    return entries.c.id.in_(select(terms.c.rowid).where(_Matches(query)))


def holding(some: Iterable[str], joined_by: str = "&") -> ColumnElement[bool]:
    return matched(joined_by.join(some))


def labelled(owner: AnyRow, labels: Iterable[str], joined_by: str = "&") -> ColumnElement[bool]:
    return holding(hashed(owner, labels), joined_by)


def postings(connection: Connection, some: Sequence[str], most: int) -> list[str]:
    """For each term, the ids of up to `most` entries that hold it, with commas between them."""
    found = dict(connection.execute(_postings(connection.dialect.name), {"some": to_json(some), "most": most}).all())
    return [found[term] or "" for term in some]


def terms_of(connection: Connection, ids: Iterable[int]) -> dict[int, str]:
    return dict(connection.execute(select(terms.c.rowid, terms.c.terms).where(among(terms.c.rowid, ids))).all())


@cache
def _postings(dialect: str) -> Any:
    given = bindparam("some", type_=Text)
    each = func.json_array_elements_text(cast(given, JSON)) if dialect == "postgresql" else func.json_each(given)
    wanted = each.table_valued("value", name="wanted")
    some = select(terms.c.rowid).where(_Matches(wanted.c.value)).correlate(wanted).limit(bindparam("most")).subquery()
    return select(wanted.c.value, select(func.aggregate_strings(cast(some.c.rowid, Text), ",")).scalar_subquery())
