"""Search, and reading facts, entities and shared memory."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, get_args

from sqlalchemy import Connection

from afterword import tracing
from afterword.client.base import Base, Namespaces, in_an_outage
from afterword.errors import InvalidInput, choices
from afterword.knowledge.given import read_count, read_name, read_names
from afterword.knowledge.item import TEXTS, Item, Kind
from afterword.messages import read_id, read_time
from afterword.search.terms import label, metadata_labels
from afterword.store import embeddings, entries, looking_up, owners
from afterword.store.paging import Listing
from afterword.store.reading import View
from afterword.submission import read_metadata
from afterword.text import clean

if TYPE_CHECKING:
    from afterword.store.candidates import Query

MAX_LIMIT = 1000
_QUERY_CHARS = 10_000  # of a longer query, the middle is left out
_EMBEDDED_AT_ONCE = 64

Time = datetime | str | float | None


class Searching(Base):
    @in_an_outage(list)
    def search(
        self,
        query: str,
        user_id: str | None = None,
        *,
        namespace: Namespaces = None,
        kinds: str | Sequence[str] | None = None,
        limit: int = 10,
        session_id: str | None = None,
        agent_id: str | None = None,
        topics: str | Sequence[str] = (),
        metadata: Mapping[str, Any] | None = None,
        since: Time = None,
        until: Time = None,
        spec: str | None = None,
    ) -> list[Item]:
        """The best matches by keywords and meaning, in a user's memory and in what is shared with this reader."""
        view = self._view(user_id, namespace, spec)
        usual = ["fact", "entity", "summary", "message", "shared", *["note"] * (session_id is not None)]
        view = _filtered(
            view, _kinds(kinds, usual, get_args(Kind)), session_id, agent_id, topics, metadata, since, until
        )
        with tracing.span("search", tenant=self.tenant, spec=view.spec.name) as span:
            hits = self._find(view, self._query(query, read_count(limit, "limit", MAX_LIMIT)))
            span.set({"afterword.hit_ids": [hit.id for hit in hits], "afterword.hit_scores": [h.score for h in hits]})
        return hits

    @in_an_outage(lambda: None)
    def get(
        self, id: str, user_id: str | None = None, *, namespace: Namespaces = None, spec: str | None = None
    ) -> Item | None:
        """A fact, note, shared text, entity or relation that this reader may see, unless it has ended."""
        return self._database.read(looking_up.get, self._view(user_id, namespace, spec), read_id(id, "id"))

    @in_an_outage(Listing)
    def memories(
        self,
        user_id: str | None = None,
        *,
        namespace: Namespaces = None,
        kinds: str | Sequence[str] | None = None,
        limit: int = 100,
        cursor: str | None = None,
        session_id: str | None = None,
        agent_id: str | None = None,
        topics: str | Sequence[str] = (),
        entity: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        since: Time = None,
        until: Time = None,
        past: bool = False,
        spec: str | None = None,
    ) -> Listing[Item]:
        """A page of a user's own facts and notes or, without a user, of shared memory. The most useful come first."""
        view = replace(self._view(user_id, namespace, spec, own=namespace is None), past=past)
        allowed = [kind for kind in get_args(Kind) if kind != "message"]
        view = _filtered(view, _kinds(kinds, TEXTS, allowed), session_id, agent_id, topics, metadata, since, until)
        about = None if entity is None else read_name(entity, "entity")
        return self._database.read(looking_up.page, view, cursor, read_count(limit, "limit", MAX_LIMIT), about)

    @in_an_outage(lambda: None)
    def entity(
        self, name: str, user_id: str | None = None, *, namespace: Namespaces = None, spec: str | None = None
    ) -> Item | None:
        """By its name or an alias, with its relations."""
        return self._database.read(looking_up.entity, self._view(user_id, namespace, spec), read_name(name, "name"))

    @in_an_outage(list)
    def neighbours(
        self,
        name: str,
        user_id: str | None = None,
        *,
        namespace: Namespaces = None,
        depth: int = 1,
        limit: int = 100,
        spec: str | None = None,
    ) -> list[Item]:
        """The entities within `depth` relations of an entity, or of "user"; the nearest first."""
        sizes = read_count(depth, "depth", 5), read_count(limit, "limit", MAX_LIMIT)
        view = self._view(user_id, namespace, spec)
        return self._database.read(looking_up.neighbours, view, read_name(name, "name"), *sizes)

    def _query(self, text: object, limit: int) -> "Query":
        from afterword.search.vectors import tag
        from afterword.store.candidates import Query

        if not isinstance(text, str):
            raise InvalidInput(f"query must be a string, not {type(text).__name__}")
        half = _QUERY_CHARS // 2
        text = clean(text if len(text) <= _QUERY_CHARS else f"{text[:half]} {text[-half:]}")
        if text.strip() and (vectors := self._embedders.embed([text])) is not None:
            return Query(text, limit, vectors, tag(self._embedders.name, vectors.shape[1]))
        return Query(text, limit)

    def _find(self, view: View, query: "Query") -> list[Item]:
        """Nothing waits for the worker: what it has not indexed yet is indexed here."""
        from afterword.search.vectors import stored
        from afterword.store.finding import Found, find

        def attempt(connection: Connection) -> Found | None:
            known = view.owners(connection)
            reads_messages = "message" in view.kinds and view.spec.history and known and known[0].namespace is None
            is_behind = reads_messages and entries.is_behind(connection, known[0].id, view.spec.name)
            return None if is_behind else find(connection, view, query, known)

        def catch_up(connection: Connection) -> int:
            user = owners.lock_named(connection, self.tenant, str(view.user_id))
            return entries.catch_up(connection, user, view.spec.name) if user else 0

        if (found := self._database.read(attempt)) is None:
            while self._database.write(catch_up) == entries.CATCH_UP:
                pass
            found = self._database.read(find, view, query)
        if found.unembedded and query.vectors is not None:
            texts = self._database.read(embeddings.texts, sorted(found.unembedded)[-_EMBEDDED_AT_ONCE:])
            if texts and (vectors := self._embedders.embed(list(texts.values()), "entries")) is not None:
                self._database.write(embeddings.store, stored(list(texts), vectors, self._embedders.name))
                found = self._database.read(find, view, query)
        return found.hits


def _kinds(given: str | Sequence[str] | None, usual: Sequence[str], allowed: Sequence[str]) -> Sequence[str]:
    kinds = usual if given is None else list(dict.fromkeys(kind.lower() for kind in read_names(given, "kinds")))
    for kind in kinds or [""]:
        if kind not in allowed:
            raise InvalidInput(f"kinds has the unknown kind {kind!r}; {choices(kind, allowed)}")
    return kinds


def _filtered(
    view: View, kinds: Sequence[str], session: object, agent: object, topics: object, metadata: object, *times: Time
) -> View:
    ids = {"session": session, "agent": agent}
    labels = [label(name, read_id(value, f"{name}_id")) for name, value in ids.items() if value is not None]
    labels += [label("topic", topic) for topic in read_names(topics, "topics")]
    labels += metadata_labels(None if metadata is None else read_metadata(metadata))
    if len(labels) > 200:
        raise InvalidInput(f"the filters name {len(labels):,} values; the limit is 200")
    since, until = (None if at is None else read_time(at, n) for at, n in zip(times, ("since", "until"), strict=True))
    if until and str(times[1]).strip() == str(until.date()):  # a day, and so all of it
        until = until.replace(hour=23, minute=59, second=59, microsecond=999_999)
    return replace(view, kinds=kinds, labels=labels, since=since, until=until)
