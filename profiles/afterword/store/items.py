"""Facts, entities and relations in the store: their keys, and their entries. Whoever writes holds the owner's lock."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from itertools import groupby
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, delete, select

from afterword.knowledge.fold import fold
from afterword.knowledge.item import USER
from afterword.knowledge.review import is_told_by
from afterword.knowledge.vocabulary import gist
from afterword.profile.fold import Change, identity
from afterword.profile.words import words
from afterword.search.terms import label
from afterword.store import entries, matching
from afterword.store import tables as t
from afterword.store.tables import LIVE, AnyRow
from afterword.text import to_json

_OF_ITEMS = (
    select(t.changes)
    .where(*(t.changes.c[name] == bindparam(name) for name in ("owner", "spec", "generation")))
    .where(t.changes.c.item.in_(bindparam("keys", expanding=True)), t.changes.c.dropped.is_(None))
    .order_by(t.changes.c.item)
)


def drop_implied(connection: Connection, owner: AnyRow, deleted: Iterable[AnyRow]) -> int:
    """An entity that was added only because a text named it goes once nothing that was put there names it.

    `deleted` are changes whose items have been folded again. Returns the number of changes that go.
    """
    names = {name for row in deleted if row.item and row.author for name in (row.value or {}).get("entities", ())}
    own, count = select(t.entries).where(t.entries.c.owner + 0 == owner.id, t.entries.c.generation == LIVE), 0
    for name in names:
        for entity in connection.execute(own.where(matching.labelled(owner, [label("name", name)]))).all():
            held = Items(connection, owner, entity.spec)
            implied = [row.id for row in held.rows([entity.key]) if row.value.get("implied")]
            naming = own.where(~t.entries.c.learned, _is_about(owner, entity)).limit(1)
            if implied and not connection.execute(naming).first():
                count += connection.execute(delete(t.changes).where(t.changes.c.id.in_(implied))).rowcount
                held.renew([entity.key])
    return count


def _is_about(owner: AnyRow, entity: AnyRow) -> ColumnElement[bool]:
    names = (entity.data["name"], *entity.data.get("aliases", ()))
    return matching.labelled(owner, [label("about", name) for name in names], "|")


@dataclass
class Items:
    """Those of one owner, spec and generation."""

    connection: Connection
    owner: AnyRow
    spec: str
    generation: int = LIVE
    _named: dict[Any, tuple[str, str]] = field(default_factory=dict)

    def keyed(self, changes: Sequence[Change]) -> list[Change]:
        """Each with its item's key. An entity under another of its names is the same entity."""
        keyed = (self._keyed(change) if change.item == "" else change for change in changes)
        return [change for change in keyed if change]

    def ended_with(self, changes: Sequence[Change]) -> list[Change]:
        """A relation ends with the fact that said the same."""
        restated = {change.item for change in changes if change.op == "add"}
        if not (removals := {c.item: c for c in changes if c.op == "remove" and c.item and c.item not in restated}):
            return []
        facts = [row for row in self.rows(list(removals)) if row.op == "add" and row.message]
        links = select(*t.changes.c["item", "message", "value"]).where(*self._own(t.changes), t.changes.c.op == "add")
        links = links.where(
            t.changes.c.item.startswith("relation_"), t.changes.c.message.in_([row.message for row in facts])
        )
        ended = {
            link.item: fact.item for link in self.connection.execute(links) for fact in facts if is_told_by(link, fact)
        }
        return [
            replace(removals[fact], path=("relation",), item=key) for key, fact in ended.items() if key not in restated
        ]

    def entity(self, name: str) -> AnyRow | None:
        """By its name, or by an alias that no other entity has."""
        query = select(t.entries).where(t.entries.c.owner + 0 == self.owner.id, t.entries.c.spec == self.spec)
        query = query.where(t.entries.c.generation.in_({LIVE, self.generation}))
        rows = self.connection.execute(query.where(matching.labelled(self.owner, [label("name", name)]))).all()
        named = [row for row in rows if identity(row.data["name"]) == identity(name)] or rows
        return named[0] if len({row.key for row in named}) == 1 else None

    def about(self, entity: AnyRow, *kinds: str) -> Sequence[AnyRow]:
        which = (*self._own(t.entries), t.entries.c.kind.in_(kinds), _is_about(self.owner, entity))
        return self.connection.execute(select(t.entries).where(*which)).all()

    def rows(self, keys: Sequence[str]) -> Sequence[AnyRow]:
        given = {"owner": self.owner.id, "spec": self.spec, "generation": self.generation, "keys": keys}
        return self.connection.execute(_OF_ITEMS, given).all()

    def renew(self, keys: Iterable[str | None]) -> None:
        """Fold again, after changes were added, deleted or moved."""
        for some in t.chunks(sorted({key for key in keys if key})):
            folded = {key: fold(list(rows)) for key, rows in groupby(self.rows(some), lambda row: row.item)}
            if unstated := [key for key, entry in folded.items() if entry is None]:
                self.connection.execute(delete(t.changes).where(*self._own(t.changes), t.changes.c.item.in_(unstated)))
            made = [entry for entry in folded.values() if entry]
            entries.replace(self.connection, self.owner, self.spec, self.generation, some, made)

    def renew_all(self) -> None:
        stated = select(t.changes.c.item).where(*self._own(t.changes), t.changes.c.dropped.is_(None))
        indexed = select(t.entries.c.key).where(*self._own(t.entries), t.entries.c.kind.not_in(["message", "summary"]))
        self.renew(self.connection.scalars(stated.union(indexed)))

    def _keyed(self, change: Change) -> Change | None:
        kind, value = change.path[0], change.value
        if kind == "fact":
            return replace(
                change, item=self._key(kind, gist(value["text"])), value=value if change.op == "add" else None
            )
        if kind == "entity":
            key, name = self._resolved(value["name"])
            for alias in value.get("aliases", ()):
                if identity(alias) not in self._named and not self.entity(alias):
                    self._named[identity(alias)] = key, name
            return replace(change, item=key)
        ends = [name if name == USER else self._resolved(name)[1] for name in value["entities"]]
        if ends[0] == ends[1]:  # two names of one entity
            return None
        text = f"{ends[0]} {value['relation']} {ends[1]}"
        key = self._key(kind, [identity(part) for part in (ends[0], value["relation"], ends[1])])
        unsaid = set(words(" ".join(ends))) - set(words(" ".join(value["entities"])))
        value = value | {"entities": ends, "text": text, "borrowed": sorted(unsaid.union(value.get("borrowed", ())))}
        return replace(change, item=key, value=value if change.op == "add" else None)

    def _resolved(self, name: str) -> tuple[str, str]:
        if (spelling := identity(name)) not in self._named:
            row = self.entity(name)
            self._named[spelling] = (row.key, row.data["name"]) if row else (self._key("entity", spelling), name)
        return self._named[spelling]

    def _key(self, kind: str, what: Any) -> str:
        """The same when it is learned again, and no clue to its text."""
        digest = blake2b(to_json([self.spec, what]).encode(), key=self.owner.secret.encode(), digest_size=10)
        return f"{kind}_{digest.hexdigest()}"

    def _own(self, table: Any) -> tuple[Any, ...]:
        return table.c.owner == self.owner.id, table.c.spec == self.spec, table.c.generation == self.generation
