"""Forgetting messages and sessions, with all that was derived from them. No LLM call is needed."""

import json
from collections import Counter, namedtuple
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from sqlalchemy import Connection, Result, delete, select, update

from afterword.errors import InvalidInput, NotFound
from afterword.knowledge.statements import Words
from afterword.profile.fold import State, identity
from afterword.profile.mentions import Mentions
from afterword.spec import Published
from afterword.store import entries, owners, profiles, rebuilding, rejects, schedule, specs
from afterword.store import tables as t
from afterword.store.forgetting_summaries import withhold
from afterword.store.items import Items, drop_implied
from afterword.store.profiles import Profile
from afterword.store.tables import AnyRow


@dataclass(frozen=True)
class Removed:
    """How many rows of each kind went or were masked. False only where `best_effort` stood in for an outage."""

    counts: dict[str, int] = field(default_factory=dict)
    accepted: bool = True

    def __bool__(self) -> bool:
        return self.accepted


def stated(row: AnyRow) -> Any:
    """What a change holds of the user's words, without an item's dates and labels."""
    if row.item is None or not row.value:
        return row.value
    told = [row.value.get(key) for key in ("text", "name", "description", "aliases")]
    return [part for part in (*told, *row.value.get("attributes", {}).values()) if part]


def _with_quick_names(rows: Result[*tuple[Any, ...]]) -> list[AnyRow]:
    """Forgetting goes through all changes many times, and a named tuple's fields are read far faster than a row's."""
    kind = namedtuple("kind", list(rows.keys()))  # type: ignore[misc]
    return [cast(AnyRow, kind._make(row)) for row in rows]


class Forgetting:
    """One act of forgetting, in one transaction and across all of the user's specs."""

    def __init__(self, connection: Connection, tenant: str, user_id: str, assumed: Mapping[str, Published]) -> None:
        if not (user := owners.lock_named(connection, tenant, user_id)):
            raise NotFound(f"nothing is stored for the user {user_id!r}")
        self.run, self.connection, self.tenant, self.user = connection.execute, connection, tenant, user
        self.user_id = user_id
        self.profiles = {
            name: Profile(user.id, spec) for name, spec in {**assumed, **specs.published(connection)}.items()
        }
        self.rebuilding = [profile for profile in self.profiles.values() if rebuilding.cancel(connection, profile)]
        owners.void_lease(connection, user.id)
        listed = self.run(select(t.sessions.c.session_id, t.sessions.c.id).where(self._own(t.sessions)))
        self.sessions: dict[str, int] = {row.session_id: row.id for row in listed}
        self.changes = _with_quick_names(self.run(select(t.changes).where(self._own(t.changes))))
        self.lost_facts: list[AnyRow] = []
        self.deleted: Sequence[AnyRow] = ()
        self.touched_items: set[tuple[str, str]] = set()  # spec and key
        self.counts = Counter(messages=0, changes=0, summaries=0)

    def messages(self, session_id: str | None, message_id: str | None) -> Removed:
        if session_id is not None and session_id not in self.sessions:
            raise NotFound(f"the user has no session {session_id!r}")
        wanted = [t.messages.c.message_id == message_id] if message_id else []
        rows = list(
            self._messages([session_id] if session_id else self.sessions, "id", "session", "seq", "body", where=wanted)
        )
        sessions = {row.session for row in rows}
        if message_id and len(sessions) != 1:
            problem = "in several sessions; name the session too" if sessions else "not stored for this user"
            raise InvalidInput(f"the message {message_id!r} is {problem}")
        for some in t.chunks(rows):
            blank = update(t.messages).where(t.messages.c.id.in_([row.id for row in some]))
            self.run(blank.values(body=None, metadata=None, forgotten=True))
            self.run(delete(t.work).where(t.work.c.session.in_(sessions), t.work.c.seq.in_([row.seq for row in some])))
        entries.drop_messages(self.connection, self.user.id, [row.id for row in rows])
        self.counts["messages"] = len(rows)
        for job in rejects.listed(self.connection, self.tenant, self.user_id) if not message_id else ():
            if str(json.loads(job.payload)["k"].get("session_id")) == session_id:  # a retry would bring it back
                rejects.remove(self.connection, job.job_id)

        ids, names = {row.id for row in rows}, {name for name, row in self.sessions.items() if row in sessions}
        # A dropped proposal rests on no message, so all of the session's go.
        doomed = [row for row in self.changes if row.message in ids or (row.dropped and row.session_id in names)]
        doomed += [
            row for row in self.changes if not message_id and row.item and not row.spec and row.session_id == session_id
        ]
        said = [row.body["content"] or "" for row in rows if row.body and row.body["role"] == "user"]
        doomed += self._unborrow([*said, *(row.quote or "" for row in doomed)], {row.id for row in doomed})
        self._delete(doomed)
        held = {identity(value.value) for state in self._refold() for value in state.values}
        gone = {row.id for row in doomed}
        held |= {identity(stated(row)) for row in self.changes if row.item and row.op == "add" and row.id not in gone}
        given = (stated(row) for row in doomed if not row.dropped and row.op in ("set", "add"))
        lost = [value for value in given if identity(value) not in held]
        return self._finish({session: min(row.seq for row in rows) for session in sessions}, Mentions(lost))

    def _unborrow(self, texts: Sequence[str], gone: set[int]) -> list[AnyRow]:
        """A fact that took words from `texts` falls back to its own sentence. Returns the other changes that did."""
        lost, orphans = Words("\n".join(texts)), []
        for row in self.changes:
            if row.item and row.value and row.id not in gone and lost.among(row.value.get("borrowed", ())):
                if row.path != ["fact"] or not row.quote:
                    orphans.append(row)
                    continue
                row.value.update(text=row.quote, borrowed=[], entities=[], topics=[])
                self.run(update(t.changes).where(t.changes.c.id == row.id).values(value=row.value))
                self.touched_items.add((row.spec, row.item))
        return orphans

    def _delete(self, doomed: Sequence[AnyRow]) -> None:
        gone = {row.id for row in doomed if row.op != "define"}
        used = {
            (row.spec, *row.path)
            for row in self.changes
            if row.id not in gone and row.op in ("set", "add") and not row.dropped and not row.item
        }
        # A dynamic field's name can itself be private, so a field that never held anything else goes whole.
        unused = {(row.spec, *row.path) for row in self.changes if row.op == "define"} - used
        gone |= {row.id for row in self.changes if (row.spec, *row.path) in unused and not row.item}
        facts = [row for row in self.changes if row.path == ["fact"] and row.item and "text" in (row.value or ())]
        held = {row.item for row in facts if row.id not in gone}
        self.lost_facts = [row for row in facts if row.item not in held and row.message]
        self.touched_items |= {(row.spec, row.item) for row in doomed if row.item}
        for row in (row for row in doomed if row.id not in gone):
            unsourced = {"quote": None, "metadata": None, "message_id": None, "value": row.value | {"description": ""}}
            self.run(update(t.changes).where(t.changes.c.id == row.id).values(unsourced))
        for some in t.chunks(list(gone)):
            self.run(delete(t.changes).where(t.changes.c.id.in_(some)))
        self.deleted, self.counts["changes"] = doomed, len(gone)

    def _refold(self) -> list[State]:
        for spec in {spec for spec, _ in self.touched_items}:
            Items(self.connection, self.user, spec).renew(key for name, key in self.touched_items if name == spec)
        self.counts["changes"] += drop_implied(self.connection, self.user, self.deleted)
        names = {row.spec for row in self.changes if row.item is None} & self.profiles.keys()
        return [profiles.renew(self.connection, self.profiles[name], self.user.now) for name in names]

    def _finish(self, touched: Mapping[int, int], mentions: Mentions) -> Removed:
        """Withhold summaries, and bring the queue up to date. `touched` has each session's first changed message."""
        queued = self.run(select(*t.queue.c[schedule.KEY]).where(self._own(t.queue)))
        keys = [schedule.key_of(row) for row in queued if row.session in touched]
        withheld = withhold(self.connection, self.user, touched, mentions, self.lost_facts)
        self.counts["summaries"] = len(withheld)
        for key in {tuple(key.values()): key for key in (*keys, *withheld)}.values():
            schedule.recount(self.connection, key, self.user.now, tenant=self.tenant, bulk=False)
        self.run(update(t.work).where(self._own(t.work), t.work.c.detail.is_not(None)).values(detail=None))
        for some in t.chunks(list(touched)):
            self.run(update(t.sessions).where(t.sessions.c.id.in_(some)).values(has_forgotten=True))
        for profile in self.rebuilding:
            rebuilding.start(self.connection, profile, self.tenant)
        return Removed(dict(self.counts))

    def _messages(self, session_ids: Iterable[str], *columns: str, where: Sequence[Any] = ()) -> Iterator[AnyRow]:
        for some in t.chunks([self.sessions[name] for name in session_ids]):
            query = select(*t.messages.c[columns]).where(t.messages.c.session.in_(some), *where)
            yield from _with_quick_names(self.run(query.order_by(t.messages.c.session, t.messages.c.seq)))

    def _own(self, table: Any) -> Any:
        return table.c.owner == self.user.id
