"""The few stored facts that a batch is digested against, however many the user has."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from afterword import tokens
from afterword.knowledge.review import Known
from afterword.spec import Published
from afterword.store import useful
from afterword.store.reading import View
from afterword.store.tables import AnyRow

if TYPE_CHECKING:
    from afterword.store.batches import Backlog
    from afterword.store.candidates import Query

MOST = 40


def budget(weight: int) -> int:
    """In tokens, for a batch of `weight`: a longer one can touch on more."""
    return min(70 + weight // 10, 400)


def latest(connection: Connection, entry: AnyRow, spec: Published) -> list[Known]:
    """What was put there with `remember` is not the model's to change, so it is left out."""
    given = {"other": spec.name, "era": entry.generation, "size": MOST}
    return [
        Known(row.key, row.text, row.at)
        for row in useful.rows(connection, entry.owner, "fact", spec, entry.now, **given)
    ]


def first(connection: Connection, entry: AnyRow, spec: Published, backlog: "Backlog", query: "Query") -> "Backlog":
    """`backlog`, with the facts that match `query` before its others."""
    from afterword.store.finding import find

    view = View(entry.tenant, entry.user_id, (), spec, ["fact"], generation=entry.generation, learned_only=True)
    found = [Known(hit.id, hit.text, hit.at.timestamp()) for hit in find(connection, view, query).hits]
    return replace(backlog, facts=[*found, *backlog.facts])


def fitting(facts: Sequence[Known], room: int) -> list[Known]:
    kept = []
    for fact in {fact.key: fact for fact in facts}.values():
        if (cost := tokens.count(fact.text) + 4) <= room:
            kept.append(fact)
            room -= cost
    return kept
