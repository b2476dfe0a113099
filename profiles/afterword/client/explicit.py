"""Putting things into memory directly, with no LLM call."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from afterword.client.base import APPLICATION, Base, in_an_outage, maybe_id, unremoved
from afterword.errors import InvalidInput
from afterword.knowledge.given import read_name, read_names, read_text, read_ttl
from afterword.knowledge.item import USER, Item
from afterword.masking import mask_data
from afterword.messages import local_time, read_id, read_time
from afterword.policy import policy_of
from afterword.store.forgetting import Removed
from afterword.store.forgetting_items import ItemForgetting
from afterword.store.keys import END_USER
from afterword.store.owners import Space
from afterword.store.remembering import Author, Remembering
from afterword.submission import read_metadata

Names = str | Sequence[str]
Data = Mapping[str, Any] | None
# An id that turns out to be None must not put one user's words before the whole tenant.
_UNSAID: Any = type("Unsaid", (), {"__repr__": lambda _: "..."})()
_unstored = in_an_outage(lambda: Item("", "fact", "", local_time(0), current=False))


class Explicit(Base):
    """With `user_id` the memory is that user's, with `namespace` it is shared there, and with neither by the tenant."""

    @_unstored
    def remember(
        self,
        text: str,
        user_id: str | None = _UNSAID,
        session_id: str | None = None,
        *,
        namespace: str | None = None,
        topics: Names = (),
        entities: Names = (),
        metadata: Data = None,
        ttl: timedelta | float | None = None,
        at: datetime | str | float | None = None,
        id: str | None = None,
        by: str = APPLICATION,
        agent_id: str | None = None,
        checked: bool = False,
        spec: str | None = None,
    ) -> Item:
        """Store exactly `text`. With `session_id` it is a working note. `checked` applies the spec's policy."""
        author = self._author(user_id, namespace, by, spec, agent_id)
        if session_id is not None and author.space.user_id is None:
            raise InvalidInput("a session belongs to a user; give user_id beside session_id")
        value = self._value(read_text(text), topics, entities, ttl)
        self._check("fact", value, author, checked)
        session = maybe_id(session_id, "session_id")
        key, moment = maybe_id(id, "id"), None if at is None else read_time(at, "at").timestamp()
        data = self._data(metadata)
        return self._act(author, lambda act: act.text(value, data, session, key, moment))

    @_unstored
    def edit(
        self,
        id: str,
        text: str | None = None,
        *,
        user_id: str | None = _UNSAID,
        namespace: str | None = None,
        topics: Names | None = None,
        entities: Names | None = None,
        metadata: Data = None,
        ttl: timedelta | float | None = None,
        by: str = APPLICATION,
        checked: bool = False,
        spec: str | None = None,
    ) -> Item:
        """Change a fact, note or shared text. What is not given stays, and a `ttl` of infinity ends an expiry."""
        value = self._value(None if text is None else read_text(text), topics, entities, ttl)
        author, data = self._author(user_id, namespace, by, spec), self._data(metadata)
        self._check("fact", value, author, checked)
        return self._act(author, lambda act: act.edit(read_id(id, "id"), value, data), create=False)

    @unremoved
    def delete(
        self, id: str, user_id: str | None = _UNSAID, *, namespace: str | None = None, spec: str | None = None
    ) -> Removed:
        """Remove an item and its history for good. What the model learned is forgotten, so its words are masked."""
        author, key = self._author(user_id, namespace, APPLICATION, spec), read_id(id, "id")

        def delete(connection: Connection) -> Removed:
            act = Remembering(connection, author, create=False)
            if act.was_said(entry := act.existing(key)):
                return ItemForgetting(connection, self.tenant, str(author.space.user_id), self._assumed).item(entry)
            return Removed({"messages": 0, "changes": act.delete(entry), "summaries": 0})

        return self._remove(delete)

    @_unstored
    def add_entity(
        self,
        name: str,
        user_id: str | None = _UNSAID,
        *,
        namespace: str | None = None,
        type: str | None = None,
        description: str | None = None,
        aliases: Names = (),
        attributes: Data = None,
        metadata: Data = None,
        by: str = APPLICATION,
        spec: str | None = None,
    ) -> Item:
        """Adding a known name or alias again merges: aliases add up, and an attribute set to None goes."""
        value: dict[str, Any] = {"name": read_name(name, "name"), "aliases": read_names(aliases, "aliases")}
        if USER in (value["name"], *value["aliases"]):
            raise InvalidInput(f"{USER!r} stands for the user in relations, and cannot name an entity")
        value |= {"type": read_name(type, "type").lower()} if type else {}
        value |= {"description": read_text(description, "description")} if description else {}
        value = self._masked(value) | {"attributes": self._data(attributes, "attributes") or {}}
        author, data = self._author(user_id, namespace, by, spec), self._data(metadata)
        self._check("entity", value, author)
        return self._act(author, lambda act: act.entity(value, data))

    @_unstored
    def relate(
        self,
        source: str,
        relation: str,
        target: str,
        user_id: str | None = _UNSAID,
        *,
        namespace: str | None = None,
        by: str = APPLICATION,
        spec: str | None = None,
    ) -> Item:
        """Link two entities, which are added if need be. "user" stands for the user."""
        given = {"source": source, "relation": relation, "target": target}
        parts = [self._masked(read_name(part, name)) for name, part in given.items()]
        author = self._author(user_id, namespace, by, spec)
        self._check("relation", {"relation": parts[1], "entities": parts[::2], "text": " ".join(parts)}, author)
        return self._act(author, lambda act: act.relation(*parts))

    @_unstored
    def merge_entities(
        self,
        name: str,
        other: str,
        user_id: str | None = _UNSAID,
        *,
        namespace: str | None = None,
        by: str = APPLICATION,
        spec: str | None = None,
    ) -> Item:
        """`other` becomes an alias of `name`, which gains its attributes, relations and history."""
        names, author = (read_name(name, "name"), read_name(other, "other")), self._author(user_id, namespace, by, spec)
        return self._act(author, lambda act: act.merge(*names), create=False)

    def _check(self, kind: str, value: dict[str, Any], author: Author, wanted: bool = False) -> None:
        if wanted or author.name == END_USER:
            policy_of(author.spec, self._settings).require(kind, value)

    def _act(self, author: Author, act: Callable[[Remembering], Item], *, create: bool = True) -> Item:
        return self._database.write(lambda connection: act(Remembering(connection, author, create=create)))

    def _author(self, user: object, namespace: object, by: str, spec: str | None, agent: object = None) -> Author:
        if user is None and namespace is None:
            raise InvalidInput("user_id is None; to share with the whole tenant, leave it out")
        if user is None or user is _UNSAID:
            space = Space(self.tenant, None, "" if namespace in (None, "") else read_id(namespace, "namespace"))
        elif namespace is None:
            space = Space(self.tenant, read_id(user, "user_id"), None)
        else:
            raise InvalidInput("give user_id or namespace, not both: memory is a user's own, or it is shared")
        return Author(space, self._published(spec), read_id(by, "by"), maybe_id(agent, "agent_id"))

    def _value(self, text: str | None, topics: Names | None, entities: Names | None, ttl: object) -> dict[str, Any]:
        value: dict[str, Any] = {} if text is None else {"text": text}
        lists = {"topics": topics, "entities": entities}
        value |= {name: read_names(given, name) for name, given in lists.items() if given is not None}
        return dict(self._masked(value)) | ({} if ttl is None else {"ttl": read_ttl(ttl)})

    def _data(self, given: Data, name: str = "metadata") -> Any:
        return None if given is None else self._masked(read_metadata(given, name))

    def _masked(self, value: Any) -> Any:
        return mask_data(value) if self._settings.mask_secrets else value
