"""What the application, a person or an agent puts into memory by itself: texts, entities and relations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from sqlalchemy import Connection, delete, select, update

from afterword.errors import InvalidInput, NotFound
from afterword.knowledge.item import TEXTS, USER, Item
from afterword.messages import local_time
from afterword.profile.fold import Change, Verdict
from afterword.spec import Published
from afterword.store import owners, profiles, reading, rebuilding
from afterword.store import tables as t
from afterword.store.items import Items, drop_implied
from afterword.store.owners import Space
from afterword.store.profiles import Profile
from afterword.store.reading import View
from afterword.store.tables import LIVE, AnyRow

_STORED = ("topics", "entities", "metadata", "session_id")


@dataclass(frozen=True)
class Author:
    space: Space
    spec: Published
    name: str
    agent_id: str | None = None


class Remembering:
    """One act, in one transaction. A user's entities belong to the spec; all else here is seen by every spec."""

    def __init__(self, connection: Connection, author: Author, *, create: bool = True) -> None:
        if not (owner := owners.lock_space(connection, author.space, create=create)):
            raise NotFound(f"nothing is stored for {author.space}")
        self.connection, self.author, self.owner = connection, author, owner
        self.entities = Items(connection, owner, "" if author.space.user_id is None else author.spec.name)

    def text(
        self, value: dict[str, Any], metadata: Any, session_id: str | None, key: str | None, at: float | None
    ) -> Item:
        """`value` may have `ttl` in seconds."""
        kind = "shared" if self.author.space.user_id is None else "fact" if session_id is None else "note"
        if session_id is not None:
            owners.session(self.connection, self.owner.id, session_id)
        at = min(self.owner.now if at is None else at, self.owner.now)
        if key and (old := self._entry(key)):
            if old.kind != kind or old.spec:
                raise InvalidInput(f"the id {key!r} belongs to something else; leave it out, or choose another")
            given = value | {"metadata": metadata, "session_id": session_id}
            end = at + value["ttl"] if value.get("ttl") else 0
            is_same = all((given.get(name) or None) == old.data.get(name) for name in _STORED)
            if is_same and old.text == value["text"] and abs((old.ends_at or 0) - end) < 60:  # a retry
                return self._item(key)
            at = max(at, old.at + 1e-6)
        change = Change(
            "add", (kind,), self._linked(value, at), at, session_id=session_id, item=key or f"mem_{uuid4().hex[:20]}"
        )
        return self._item(self._record(Items(self.connection, self.owner, ""), [change], metadata)[0])

    def edit(self, key: str, value: dict[str, Any], metadata: Any) -> Item:
        """`value` has only what changes, and `metadata` is None to keep it."""
        old = self.existing(key)
        if old.kind not in TEXTS:
            raise InvalidInput(f"{key} is of the kind {old.kind}; edit changes facts, notes and shared texts")
        at = max(self.owner.now, old.at + 1e-6)
        value = self._linked(value, at) | {"edit": True}
        session_id = old.session_id if old.kind == "note" else None  # a note's edits are forgotten with its session
        change = Change("add", (old.kind,), value, at, session_id=session_id, item=key)
        return self._item(self._record(Items(self.connection, self.owner, old.spec), [change], metadata)[0])

    def entity(self, value: dict[str, Any], metadata: Any) -> Item:
        return self._item(self._record(self.entities, [self._change("entity", value)], metadata)[0])

    def relation(self, source: str, relation: str, target: str) -> Item:
        self._ensure([source, target])
        made = self.entities.keyed([self._change("relation", {"relation": relation, "entities": [source, target]})])
        if not made:
            raise InvalidInput(f"{source!r} and {target!r} are the same entity")
        is_there = (old := self._entry(key := str(made[0].item))) and old.current and not old.learned
        return self._item(key if is_there else self._record(self.entities, made, None)[0])

    def merge(self, name: str, other: str) -> Item:
        """All that was said of `other` becomes a part of the history of `name`."""
        kept, gone = self._named(name), self._named(other)
        if kept.key == gone.key:
            return self._item(kept.key)
        links = self.entities.rows([row.key for row in self.entities.about(gone, "relation")])
        for row in self.entities.rows([gone.key]):
            self._move(row, kept.key, row.value | {"merged": True, "chosen": False})
        self.entities.renew([gone.key])
        names = {"name": kept.data["name"], "aliases": [gone.data["name"]], "chosen": True}
        self._record(self.entities, [replace(self._change("entity", names), item=kept.key)], None)

        renamed = Items(self.connection, self.owner, self.entities.spec)
        moved = {row.item: renamed.keyed([self._change("relation", row.value)]) for row in links if row.value}
        for row in links:
            if now := moved[row.item]:
                named = {key: now[0].value[key] for key in ("entities", "text")}
                self._move(row, now[0].item, row.value and row.value | named)
            else:  # it linked the two
                self.connection.execute(delete(t.changes).where(t.changes.c.id == row.id))
        renamed.renew([*moved, *(change.item for now in moved.values() for change in now)])
        rebuilding.restart(self.connection, Profile(self.owner.id, self.author.spec), self.author.space.tenant)
        return self._item(kept.key)

    def existing(self, key: str) -> AnyRow:
        if not (row := self._entry(key)) or row.kind == "summary":
            raise NotFound(f"{self.author.space} has no memory with the id {key!r}")
        return row

    def was_said(self, row: AnyRow) -> bool:
        return any(change.message for change in Items(self.connection, self.owner, row.spec).rows([row.key]))

    def delete(self, row: AnyRow) -> int:
        """With its history, and an entity with its relations. Returns the number of changes."""
        held = Items(self.connection, self.owner, row.spec)
        keys = [row.key, *(link.key for link in (held.about(row, "relation") if row.kind == "entity" else ()))]
        own = delete(t.changes).where(t.changes.c.owner == self.owner.id, t.changes.c.spec == row.spec)
        taken = own.returning(*t.changes.c["item", "author", "value"])
        gone = [
            row for some in t.chunks(keys) for row in self.connection.execute(taken.where(t.changes.c.item.in_(some)))
        ]
        held.renew(keys)
        return len(gone) + drop_implied(self.connection, self.owner, gone)

    def _linked(self, value: dict[str, Any], at: float) -> dict[str, Any]:
        self._ensure(value.get("entities") or (), implied=True)
        if "ttl" in (value := dict(value)):
            value["until"] = (seconds := value.pop("ttl")) and local_time(at + seconds).isoformat()
        return value

    def _ensure(self, names: Sequence[str], **marks: bool) -> None:
        if new := [name for name in names if name != USER and not self.entities.entity(name)]:
            self._record(self.entities, [self._change("entity", {"name": name} | marks) for name in new], None)

    def _change(self, kind: str, value: dict[str, Any]) -> Change:
        return Change("add", (kind,), value, self.owner.now, item="")

    def _record(self, held: Items, changes: list[Change], metadata: Any) -> list[str]:
        made = [replace(change, author=self.author.name, basis="edit") for change in held.keyed(changes)]
        key = {"owner": self.owner.id, "spec": held.spec, "generation": LIVE}
        told = {0: {"agent_id": self.author.agent_id, "metadata": metadata}}
        profiles.append(self.connection, key, Verdict(made, []), self.owner.now, told)
        held.renew(keys := [str(change.item) for change in made])
        return keys

    def _move(self, row: AnyRow, key: str | None, value: Any) -> None:
        self.connection.execute(update(t.changes).where(t.changes.c.id == row.id).values(item=key, value=value))

    def _named(self, name: str) -> AnyRow:
        if not (row := self.entities.entity(name)):
            raise NotFound(f"{self.author.space} has no entity named {name!r}")
        return row

    def _entry(self, key: str) -> AnyRow | None:
        return self.connection.execute(
            select(t.entries).where(*self._view.sees(self.owner), reading.has_id(key))
        ).first()

    def _item(self, key: str) -> Item:
        query = reading.whole(*self._view.sees(self.owner), reading.has_id(key))
        return next(iter(reading.items(self.connection, self._view, [self.owner], query).values()))

    @property
    def _view(self) -> View:
        return View(self.author.space.tenant, None, (), self.author.spec, past=True)
