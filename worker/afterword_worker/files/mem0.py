"""Mem0's memories, as `get_all()` returns them: a list, or pages with `results` and maybe a graph's `relations`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any

from afterword.errors import InvalidInput
from afterword.knowledge.given import read_text
from afterword.knowledge.item import USER
from afterword.messages import read_id
from afterword.store.transfer import FORMAT
from afterword.submission import read_metadata
from afterword_worker.files import names
from afterword_worker.files.items import Report
from afterword_worker.files.sources import Source
from afterword_worker.files.times import Times
from afterword_worker.files.values import read_values

_KEPT = ("run_id", "app_id", "actor_id", "role", "attributed_to")  # as metadata
_KEYS = {
    **{name: name.replace("_", "") for name in ("id", "memory", "categories", "updated_at", "expiration_date", *_KEPT)},
    **{name: name for name in ("relations", "count", "source", "relationship")},
    "results": "results memories",
    "target": "target destination",
}
_STRANGERS = 100  # a file that opens with so many other records is something else
_NO_USER = "no user_id; say whose memory this is with --user"


@dataclass(frozen=True)
class Fact:
    place: str
    user_id: str
    id: str
    text: str
    at: datetime | None
    updated_at: datetime | None
    ends_at: datetime | None
    topics: Any
    metadata: dict[str, Any]
    agent_id: Any


@dataclass(frozen=True)
class Link:
    place: str
    user_id: str
    parts: tuple[str, str, str]


class Reader:
    """`announced` is the most memories that a page says there are, and `seen` how many the files held."""

    def __init__(self, user_id: str | None, report: Report) -> None:
        self._user, self._report, self._times = user_id, report, Times(None)
        self.announced = self.seen = 0

    def read(self, source: Source) -> Iterator[Fact | Link]:
        """Faults are held back until one record is Mem0's, so that another kind of file gets one message."""
        held: list[tuple[str, str]] = []
        self._is_known = False

        def fault(place: str, cause: str) -> None:
            held.append((place, cause))
            while self._is_known and held:
                self._report(*held.pop(0))

        self._fault, is_empty = fault, True
        for item in read_values(source.text, source.name, fault) if source.is_json else ():
            if is_empty and isinstance(item.value, dict) and item.value.get("format") == FORMAT:
                raise InvalidInput(
                    "is an export of Afterword, which cannot come from a pipe, zip or folder; give its file"
                )
            is_empty = False
            yield from self._value(item.value, item.place, set())
            if len(held) >= _STRANGERS and not self._is_known:
                break
        if not self._is_known and not (is_empty and held):
            raise InvalidInput(
                "is not an export of Afterword and holds none of Mem0's memories; "
                "conversations go in through `afterword ingest`"
            )
        for place, cause in held:
            self._report(place, cause)

    def _value(self, value: Any, place: str, users: set[str | None]) -> Iterator[Fact | Link]:
        """`users` gathers whose memories a page holds, since its relations do not say."""
        keys = names.recognised(value, _KEYS) if isinstance(value, dict) else {}
        own = {name: value[key] for name, key in keys.items()}
        try:
            if isinstance(value, list):
                for index, item in enumerate(value):
                    yield from self._value(item, f"{place}[{index}]", users)
            elif "memory" in own:
                self._is_known, self.seen = True, self.seen + 1
                said = names.stated(value)
                user = self._user if said.get("user_id") in (None, "") else said["user_id"]
                users.add(None if user is None else str(user))
                yield self._fact(own, said, _whose(user), place)
            elif {"source", "relationship", "target"} <= own.keys():
                self._is_known = True
                yield self._link(own, names.stated(value).get("user_id"), users, place)
            elif lists := [name for name in ("results", "relations") if isinstance(own.get(name), list | dict)]:
                self._is_known |= not any(own[name] for name in lists)
                self.announced = max(self.announced, own["count"] if type(own.get("count")) is int else 0)
                for name in lists:
                    yield from self._value(own[name], f"{place}, {keys[name]}", users)
            else:
                raise InvalidInput('expected a memory of Mem0, which has its text under "memory"')
        except InvalidInput as error:
            self._fault(place, str(error))

    def _fact(self, own: dict[str, Any], said: dict[str, Any], user: str, place: str) -> Fact:
        text, expiry = read_text(own["memory"], "memory"), own.get("expiration_date")
        at, updated, end = map(self._times.read, (said.get("at"), own.get("updated_at"), expiry))
        if end and ":" not in str(expiry) and not str(expiry).isdigit():  # it holds through that day
            end += timedelta(days=1)
        more = {name: own[name] for name in _KEPT if own.get(name) is not None}
        more |= {"updated_at": updated.isoformat()} if updated and at and updated > at else {}
        metadata = read_metadata(said.get("metadata") or {}) | more
        id = names.own_id({"id": own.get("id")}) or sha256(f"{at and at.timestamp()} {text}".encode()).hexdigest()[:20]
        topics, agent = own.get("categories") or (), said.get("agent_id") or None
        return Fact(
            place, user, f"mem0_{read_id(id, 'id')}", text, at or updated, updated, end, topics, metadata, agent
        )

    def _link(self, own: dict[str, Any], named: object, users: set[str | None], place: str) -> Link:
        if named is None and len(users) > 1:
            raise InvalidInput("its page has several users, and a relation names none; export one user at a time")
        user = _whose(next(iter(users), self._user) if named is None else named)
        source, relation, target = (_spaced(read_text(own[key], key)) for key in ("source", "relationship", "target"))
        # Mem0 names the user's node by the id, and writes every name in lower case with underscores.
        is_user = re.compile(rf"(user id: ?)?{re.escape(_spaced(user))}(, (agent|run) id:.*)?", re.I).fullmatch
        source, target = (USER if is_user(end) else end for end in (source, target))
        return Link(place, user, (source, relation, target))


def _whose(user: object) -> str:
    if user is None:
        raise InvalidInput(_NO_USER)
    return read_id(user, "user_id")


def _spaced(name: str) -> str:
    return " ".join(name.replace("_", " ").split())
