"""Which entries a reader may see, and reading them as items."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Text, bindparam, false, or_, select

from afterword.knowledge.item import Item, Relation
from afterword.messages import local_time
from afterword.profile.fold import identity
from afterword.search.terms import label
from afterword.spec import DAY, Published
from afterword.store import matching
from afterword.store import tables as t
from afterword.store.entries import hashed
from afterword.store.owners import IS_NAMED
from afterword.store.tables import LIVE, AnyRow

MAX_RELATIONS = 50  # of one entity, beside a hit
COLUMNS = t.entries.c["id", "owner", "key", "kind", "text", "data", "at", "ends_at", "learned", "current", "rank"]
_WHOLE = (
    select(*COLUMNS, t.sessions.c.session_id)
    .add_columns(*t.messages.c["body", "message_id", "agent_id", "metadata", "utc_offset"])
    .outerjoin_from(t.entries, t.messages, t.messages.c.id == t.entries.c.message)
    .outerjoin(t.sessions, t.sessions.c.id == t.messages.c.session)
)
_OWNER = select(*t.users.c["id", "secret", "namespace"], t.Now().label("now"))
_SHARES = (t.users.c.tenant == bindparam("tenant")) & t.users.c.namespace.in_(bindparam("namespaces", expanding=True))
_OWNERS = {  # by whether there is a user, and whether there are namespaces
    (True, True): _OWNER.where(IS_NAMED | _SHARES),
    (True, False): _OWNER.where(IS_NAMED),
    (False, True): _OWNER.where(_SHARES),
    (False, False): _OWNER.where(false()),
}


@dataclass(frozen=True)
class View:
    """A reader of a user's own entries and of the shared ones of `namespaces`, with the filters that it has set."""

    tenant: str
    user_id: str | None
    namespaces: Sequence[str]
    spec: Published
    kinds: Sequence[str] = ()
    labels: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None
    past: bool = False  # also what is superseded or has expired
    generation: int = LIVE
    learned_only: bool = False  # without what every spec sees

    def owners(self, connection: Connection) -> list[AnyRow]:
        """The user first."""
        given = {"tenant": self.tenant, "user_id": self.user_id, "namespaces": self.namespaces}
        rows = connection.execute(_OWNERS[self.user_id is not None, bool(self.namespaces)], given)
        return sorted(rows, key=lambda row: (row.namespace is not None, not row.namespace))

    def sees(self, owner: AnyRow, *, by_id: bool = False) -> list[ColumnElement[bool]]:
        """With `by_id` the statement names its rows, and the planner is kept from the index of all the owner's."""
        by_id = by_id or bool(self.labels)
        entry = t.entries.c
        which = [entry.owner + 0 == owner.id if by_id else entry.owner == owner.id, entry.generation == self.generation]
        which += [entry.spec == self.spec.name if self.learned_only else entry.spec.in_([self.spec.name, ""])]
        which += [entry.kind.in_(self.kinds)] if self.kinds else []
        which += [matching.labelled(owner, self.labels)] if self.labels else []
        which += [entry.at >= self.since.timestamp()] if self.since else []
        which += [entry.first_at <= self.until.timestamp()] if self.until else []
        return which + ([] if self.past else lasting(owner.now, self.spec.oldest(owner.now)))


def lasting(now: Any, oldest: Any) -> list[ColumnElement[bool]]:
    entry = t.entries.c
    return [entry.current, or_(entry.ends_at.is_(None), entry.ends_at > now), or_(~entry.learned, entry.at > oldest)]


_RELATIONS = (
    select(*COLUMNS)
    .where(t.entries.c.owner == bindparam("owner"), t.entries.c.generation == LIVE, t.entries.c.kind == "relation")
    .where((t.entries.c.spec == bindparam("spec")) | (t.entries.c.spec == ""))
    .where(*lasting(bindparam("now"), bindparam("oldest")), matching.matched(bindparam("terms", type_=Text)))
    .order_by(t.entries.c.rank.desc(), t.entries.c.id)
    .limit(bindparam("most"))
)


def item(row: AnyRow, namespace: str | None, spec: Published, now: float) -> Item:
    _, _, key, kind, text, data, at, end, learned, current, *_ = row
    if kind == "message":
        told = {"session_id": row.session_id, "agent_id": row.agent_id, "role": row.body["role"]}
        said, ids = local_time(at, row.utc_offset), [row.message_id]
        return Item(row.message_id, kind, row.body["content"], said, None, row.metadata or {}, ids, **told)
    if learned and spec.ttl_days:
        end = min(end or math.inf, at + spec.ttl_days * DAY)
    data = data | {"expires_at": end and local_time(end), "current": current and (end is None or end > now)}
    data["stale"] = learned and kind != "summary" and at + spec.stale_days * DAY <= now
    data.pop("relation", None)
    return Item(key, kind, text, local_time(at), namespace=namespace, **data)


def items(
    connection: Connection, view: View, owners: Sequence[AnyRow], query: Select[*tuple[Any, ...]]
) -> dict[int, Item]:
    """By their rows' ids. An entity comes with its relations."""
    rows, by_id = connection.execute(query).all(), {owner.id: owner for owner in owners}
    rows = [row for row in rows if row.kind != "message" or row.body]
    found = {row.id: item(row, by_id[row.owner].namespace, view.spec, by_id[row.owner].now) for row in rows}
    for owner in owners:
        names = {row.id: row.data["name"] for row in rows if row.kind == "entity" and row.owner == owner.id}
        for some in t.chunks(list(names)):
            each = _relations_of_each(connection, view, owner, [names[number] for number in some])
            for number, linked in zip(some, each, strict=True):
                found[number].relations = linked
    return found


def _relations_of_each(connection: Connection, view: View, owner: AnyRow, names: list[str]) -> list[list[Relation]]:
    """In one statement, unless some have so many that they could crowd out the others'."""
    linked = relations(connection, view, owner, names, most := MAX_RELATIONS * len(names))
    if len(linked) == most and len(names) > 1:
        return [relations(connection, view, owner, [name], MAX_RELATIONS) for name in names]
    by_end = defaultdict(list)
    for link in linked:
        for end in {identity(link.source), identity(link.target)}:
            by_end[end].append(link)
    return [by_end[identity(name)][:MAX_RELATIONS] for name in names]


def has_id(key: str) -> ColumnElement[bool]:
    """A message's key is not its id, and may be the id that an application chose for something else."""
    return (t.entries.c.key == key) & (t.entries.c.kind != "message")


def whole(*which: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    return _WHOLE.where(*which)


def relations(connection: Connection, view: View, owner: AnyRow, names: Sequence[str], most: int) -> list[Relation]:
    """Those with one of `names` at either end, the most useful first."""
    terms = "|".join(hashed(owner, [label("about", name) for name in names]))
    given = {"owner": owner.id, "spec": view.spec.name, "now": owner.now, "oldest": view.spec.oldest(owner.now)}
    return [
        Relation(row.key, row.data["entities"][0], row.data["relation"], row.data["entities"][1], local_time(row.at))
        for row in connection.execute(_RELATIONS, given | {"terms": terms, "most": most})
    ]
