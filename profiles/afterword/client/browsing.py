"""Reads for a person who looks through the store: who is there, what was said, and how the work has gone."""

from dataclasses import dataclass
from typing import Any

from afterword.client.base import Base, in_an_outage, maybe_id
from afterword.client.searching import MAX_LIMIT
from afterword.errors import InvalidInput
from afterword.knowledge.given import read_count
from afterword.messages import read_id
from afterword.spec import Published
from afterword.store import activity, browsing, changelog, specs
from afterword.store.activity import Activity
from afterword.store.browsing import Namespace, Session, Transcript, User
from afterword.store.changelog import Entry
from afterword.store.owners import Space
from afterword.store.paging import Listing


@dataclass(frozen=True)
class Field:
    """`kind` is "one", "list" or "map". `type` and `choices` are those of one value, where the schema has them."""

    name: str
    kind: str
    type: str | None
    choices: list[Any]
    description: str
    read_only: bool


@dataclass(frozen=True)
class Outline:
    """What a spec keeps. `fields` are its fixed ones, which are known once a worker has run."""

    name: str
    profile: bool
    dynamic: bool
    fields: list[Field]


class Browsing(Base):
    @in_an_outage(Listing)
    def users(
        self, prefix: str = "", *, limit: int = 50, cursor: str | None = None, spec: str | None = None
    ) -> Listing[User]:
        """A page of the tenant's users whose ids begin with `prefix` in either letter case, in the order of the ids."""
        start, after = _optional(prefix, "prefix") or "", _optional(cursor, "cursor")
        return self._database.read(browsing.users_of, self.tenant, self._published(spec), start, after, _size(limit))

    @in_an_outage(Listing)
    def namespaces(self, *, limit: int = 50, cursor: str | None = None) -> Listing[Namespace]:
        """A page of the places of shared memory. The whole tenant's is ""."""
        return self._database.read(browsing.namespaces_of, self.tenant, _optional(cursor, "cursor"), _size(limit))

    @in_an_outage(Listing)
    def sessions(
        self, user_id: str, *, limit: int = 50, cursor: str | None = None, spec: str | None = None
    ) -> Listing[Session]:
        """A page of a user's sessions with their summaries, the latest first."""
        whose = self.tenant, read_id(user_id, "user_id")
        return self._database.read(browsing.sessions_of, *whose, self._published(spec), cursor, _size(limit))

    @in_an_outage(Transcript)
    def transcript(
        self,
        user_id: str,
        session_id: str,
        *,
        around: str | None = None,
        limit: int = 50,
        cursor: str | None = None,
        include_tools: bool = False,
    ) -> Transcript:
        """A page of a session without its system messages: the first, or with the message `around` in the middle."""
        if around is not None and cursor:
            raise InvalidInput("give around or cursor, not both")
        space, session = Space(self.tenant, read_id(user_id, "user_id"), None), read_id(session_id, "session_id")
        message = maybe_id(around, "around")
        roles = ["user", "assistant", *["tool"] * bool(include_tools)]
        return self._database.read(browsing.transcript, space, session, message, cursor, _size(limit), roles)

    @in_an_outage(Listing)
    def timeline(
        self,
        user_id: str | None = None,
        *,
        namespace: str | None = None,
        limit: int = 100,
        cursor: str | None = None,
        spec: str | None = None,
    ) -> Listing[Entry]:
        """A page of the `history` of a user or else of a namespace, the latest version first."""
        space = self._space(user_id, namespace)
        return self._database.read(changelog.timeline, space, self._published(spec), cursor, _size(limit))

    @in_an_outage(list)
    def specs(self) -> list[Outline]:
        """Every spec that a worker or the settings declare, by name."""
        known = {**self._assumed, **self._database.read(specs.published)}
        return [_outline(spec) for _, spec in sorted(known.items())]

    def activity(self, *, hours: int = 24, days: int = 30) -> Activity:
        """The tenant's backlog and lag over the last `hours`, and its tokens and cost on each of the last `days`."""
        spans = read_count(hours, "hours", activity.KEPT_HOURS), read_count(days, "days", 366)
        return self._database.read(activity.activity, self.tenant, *spans)


def _outline(spec: Published) -> Outline:
    fields = [
        Field(s.name, s.kind, s.node.get("type"), s.node.get("enum", []), s.description, spec.is_read_only(s.name))
        for s in spec.schema.slots.values()
    ]
    return Outline(spec.name, spec.profile, spec.dynamic, fields)


def _size(limit: int) -> int:
    return read_count(limit, "limit", MAX_LIMIT)


def _optional(text: str | None, name: str) -> str | None:
    return None if text is None or not str(text).strip() else read_id(text, name)
