"""Items without a search: by id, by name, along relations, and a page at a time."""

from dataclasses import replace

from sqlalchemy import Connection, select, tuple_

from afterword.knowledge.item import USER, Item
from afterword.profile.fold import identity
from afterword.search.terms import keywords, label
from afterword.store import matching
from afterword.store import tables as t
from afterword.store.entries import hashed
from afterword.store.paging import TIME_AND_ID, Listing, read_cursor
from afterword.store.reading import View, has_id, items, relations, whole


def get(connection: Connection, view: View, key: str) -> Item | None:
    for owner in view.owners(connection):
        for found in items(connection, view, [owner], whole(*view.sees(owner), has_id(key))).values():
            return found
    return None


def entity(connection: Connection, view: View, name: str) -> Item | None:
    """The user's own before a namespace's, and that before the tenant's. A name goes before an alias."""
    for owner in view.owners(connection):
        query = whole(*view.sees(owner), matching.labelled(owner, [label("name", name)]))
        if found := list(items(connection, view, [owner], query.order_by(t.entries.c.rank.desc())).values()):
            return next((each for each in found if identity(each.name) == identity(name)), found[0])
    return None


def neighbours(connection: Connection, view: View, name: str, depth: int, most: int) -> list[Item]:
    """The entities within `depth` relations, the nearest first. The way does not lead through the user."""
    start = None if name == USER else entity(connection, view, name)
    owners = [owner for owner in view.owners(connection) if owner.namespace == (start and start.namespace)]
    if not owners or not (start or name == USER):
        return []
    edge = [start.name if start and start.name else USER]
    seen = dict.fromkeys([USER, *edge])
    skipped = len(seen)
    for _ in range(depth):
        linked = relations(connection, view, owners[0], edge, most * 2) if edge else []
        edge = list(dict.fromkeys(end for each in linked for end in (each.source, each.target) if end not in seen))
        seen |= dict.fromkeys(edge := edge[:most])
    if not (names := list(seen)[skipped:][:most]):
        return []
    named = matching.labelled(owners[0], [label("name", name) for name in names], "|")
    found = {each.name: each for each in items(connection, view, owners, whole(*view.sees(owners[0]), named)).values()}
    return [found[name] for name in names if name in found]


def page(connection: Connection, view: View, cursor: str | None, size: int, about: str | None) -> Listing[Item]:
    """The most useful first."""
    order = (t.entries.c.rank, t.entries.c.id)
    last = read_cursor(TIME_AND_ID, cursor)
    after = [tuple_(*order) < (float(last[0]), int(last[1]))] if last else []
    owners, places = view.owners(connection), list[tuple[float, int]]()
    known = entity(connection, View(view.tenant, view.user_id, view.namespaces, view.spec), about) if about else None
    names = [name for name in (about, *((known.name, *known.aliases) if known else ())) if name]
    for owner in owners:
        ways = [terms for name in names for terms in ([label("about", name)], keywords(name)) if terms]
        named = [matching.holding((f"({'&'.join(hashed(owner, terms))})" for terms in ways), "|")] if ways else []
        for kind in view.kinds:  # one at a time, so that the index gives the order
            query = select(*order).where(*replace(view, kinds=[kind]).sees(owner), *after, *named)
            places += map(
                tuple, connection.execute(query.order_by(*(column.desc() for column in order)).limit(size + 1))
            )
    places.sort(reverse=True)
    found = items(connection, view, owners, whole(t.entries.c.id.in_([number for _, number in places[:size]])))
    following = "{!r}~{}".format(*places[size - 1]) if len(places) > size else None
    return Listing([found[number] for _, number in places[:size] if number in found], following)
