"""The model proposes and code decides: proposals become changes, or are dropped one by one with a reason."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from afterword.profile import dynamic
from afterword.profile.evidence import Evidence, Unsupported, parts
from afterword.profile.fold import Change, Dropped, Op, Path, State, Verdict, applied, identity, nest, under
from afterword.profile.proposals import Places, Proposal
from afterword.profile.rivals import echoes, outdone
from afterword.profile.schema import Schema, Unfit, admit
from afterword.profile.slots import MAX_VALUE_CHARS, Slot, coerce
from afterword.profile.words import GREETINGS, NO, Text, words
from afterword.search.terms import STOP
from afterword.text import to_json

_LOCKED = "the field is pinned or read-only"
# What models write where they should write null.
is_nothing = re.compile(
    r"(null|none|n/?a|unknown|unspecified|not (yet )?(specified|mentioned|provided|stated|given|known)|-+)\.?", re.I
).fullmatch


class Review:
    """Of one reply. `known.pins` has every path that the model may not write."""

    def __init__(self, schema: Schema, known: State, evidence: Evidence, session_id: str, max_fields: int) -> None:
        self.is_locked, self.locks = known.is_pinned, known.pins
        self.schema, self.evidence, self.session_id, self.max_fields = schema, evidence, session_id, max_fields
        self.places = Places(schema, known)
        self.known, self.own = self.places.known, self.places.own
        self.held = {(value.path, identity(value.value)) for value in self.known}
        self.in_use = {value.path for value in self.known if value.path in self.own}
        self.changes: dict[Any, Change] = {}
        self.quoted: set[Any] = set()
        self.dropped: dict[tuple[Op, Path, Any], Dropped] = {}

    def run(self, proposals: Sequence[Proposal]) -> Verdict:
        for proposal in proposals:
            if proposal.retract:
                self._retract(proposal)
            elif found := self.places.slot(proposal):
                slot, values = found[0], list(self.places.values(*found, proposal.value))
                idle = echoes([value for _, value in values], self.schema.slots.values()) if slot.kind == "one" else []
                for path, value in values:
                    if value in idle:
                        self._drop(Change("set", path, value), "it repeats the schema's wording")
                    else:
                        self._learn(slot, path, value, proposal.quote)
            elif coerce(proposal.value, {}) is not None:
                self._drop(Change("set", (proposal.field[:200],), proposal.value), "the schema has no such field")

        found_by_code = [c for key, c in self.changes.items() if c.op in ("set", "add") and key not in self.quoted]
        for change, reason in outdone(found_by_code, [turn.text for turn in self.evidence.turns]):
            del self.changes[change.op, change.path, identity(change.value)]
            self._drop(change, reason)

        changes = _in_order(self._without_contradictions())
        own = [change for change in changes if change.path in self.own]
        base = self.schema.fixed(self.known)
        kept, refused = admit(
            [change for change in changes if change.path not in self.own],
            lambda some: self.schema.validate(nest(applied(base, _in_order(some), self.locks))),
        )
        # A statement made twice in one batch is two changes, so that forgetting one message leaves the other.
        again = [
            support.behind(change, self.session_id)
            for change in own + kept
            if change.op in ("set", "add") and change.basis == "stated"
            for support in self.evidence.repeats(change.quote or "", change.message)
        ]
        dropped = [item for key, item in self.dropped.items() if key not in self.changes]
        dropped += [Dropped(change, f"it does not fit the schema: {reason}") for change, reason in refused]
        return Verdict(_in_order(own + kept + again), dropped)

    def _learn(self, slot: Slot, path: Path, value: Any, quote: str | None) -> None:
        closed = '"enum":' in to_json(slot.node)
        if value is None or (isinstance(value, str) and not closed and is_nothing(value)):
            return
        is_item = slot.kind == "list" or (slot.kind == "map" and slot.node.get("type") == "array")
        change, outdated = Change("add" if is_item else "set", path, value, quote=quote), None
        try:
            if self.is_locked(path):
                raise Unsupported(_LOCKED)
            if len(to_json(value)) > MAX_VALUE_CHARS:
                raise Unsupported(f"it is longer than {MAX_VALUE_CHARS:,} characters")
            if isinstance(value, str) and not closed and not quote and _says_nothing(value, path[-1]):
                raise Unsupported("it says nothing about the user")
            if isinstance(value, dict) and not quote:
                value = self._supported_part(change)
            support = self.evidence.support(value, path[-1], quote, closed=closed)
            if slot.kind == "map" and not any(under(held.path, path) for held in self.known):
                self.evidence.refuse_if_borrowed(path[len(slot.path)], asked=True)
            if isinstance(value, dict) and is_item and (earlier := self._namesake(path, value)):
                value = earlier | value
                outdated = None if identity(earlier) <= identity(value) else earlier
            change = support.behind(replace(change, value=value), self.session_id)
            change = self._normalised(change) if self.schema.declares(path) else self._defined(change, slot)
        except Unsupported as reason:
            if (path, identity(value)) not in self.held:  # repeating what the prompt showed proposes nothing
                self._drop(change, str(reason))
            return
        key = (change.op, path, identity(value))
        if quote:
            self.quoted.add(key)
        if quote or key not in self.changes:
            self.changes[key] = change
        if outdated:
            self.changes["remove", path, identity(outdated)] = replace(change, op="remove", value=outdated)

    def _supported_part(self, change: Change) -> Any:
        """An object keeps the fields that the user gave, and loses those that the model filled in."""
        kept, lost = {}, []
        for key, value in change.value.items():
            try:
                self.evidence.support(value, key)
                kept[key] = value
            except Unsupported as reason:
                lost.append((replace(change, value={key: value}), str(reason)))
        held = [item.value for item in self.known if item.path == change.path and isinstance(item.value, dict)]
        if not kept:
            return change.value
        for part, why in lost:
            if not any(identity(part.value) <= identity(item) for item in held):
                self._drop(part, why)
        return kept

    def _namesake(self, path: Path, item: dict[str, Any]) -> dict[str, Any] | None:
        """The known object in a list that `item` says something new about."""
        if not (key := next((key for key in ("id", "name") if key in item), None)):
            return None
        known = [value.value for value in self.known if value.path == path and isinstance(value.value, dict)]
        alike = [other for other in known if identity(other.get(key)) == identity(item[key])]
        return alike[0] if len(alike) == 1 else None

    def _normalised(self, change: Change) -> Change:
        try:
            value: Any = self.schema.validate(nest([change]))
            for key in change.path:
                value = value[key]
            if change.op == "add":
                value = value[0] if len(value) == 1 else None if not value else change.value
        except (Unfit, KeyError, TypeError):
            return change  # it may need other fields beside it; the check of the whole profile decides
        if value is None:
            raise Unsupported("a validator removed it")
        return replace(change, value=value)

    def _defined(self, change: Change, slot: Slot) -> Change:
        if not dynamic.is_of_type(change.value, slot):
            raise Unsupported("it is not of the field's type")
        if change.path not in self.in_use and len(self.in_use) >= self.max_fields:
            raise Unsupported(f"the user has {self.max_fields} dynamic fields, which is the limit")
        self.in_use.add(change.path)
        if change.path not in self.own:
            definition = self.places.definitions[change.path] | {"version": len(self.own) + 1}
            self.own[change.path] = replace(change, op="define", value=definition)
            self.changes["define", change.path, None] = self.own[change.path]
        return change

    def _retract(self, proposal: Proposal) -> None:
        value = coerce(proposal.value, {})
        slot, key = self.places.slot(proposal) or (None, ())
        path = slot.path if slot else tuple(proposal.field.split("."))
        change = Change("clear", path, quote=proposal.quote)
        if slot and slot.kind == "list" and value is None:  # a quote that names an item does not mean the whole list
            said = Text(proposal.quote or "")
            named = [held.value for held in self.known if held.path == path and any(map(said.find, parts(held.value)))]
            value = named[0] if len(named) == 1 else None
        if slot and slot.kind == "map" and (key or isinstance(value, str)):
            change = replace(change, path=(*path, self.places.key(slot, key[0] if key else value)))
        elif slot and value is not None:  # only the named value goes, so that a newer one is safe
            change = replace(change, op="remove", value=self._item(path, coerce(value, slot.node)))
        try:
            if not slot and not any(under(fixed, path) for fixed in self.schema.slots):
                raise Unsupported("the schema has no such field")
            if any(under(change.path, lock) for lock in self.locks):
                raise Unsupported(_LOCKED)
            change = self.evidence.retraction(proposal.quote, value).behind(change, self.session_id)
            self.changes[change.op, change.path, identity(change.value)] = change
        except Unsupported as reason:
            self._drop(change, str(reason))

    def _item(self, path: Path, named: Any) -> Any:
        """The known value that the model means, in its stored spelling."""
        if (path, identity(named)) in self.held:
            return named
        items = [value.value for value in self.known if value.path == path]
        like = [item for item in items if all(Text(" ".join(parts(item))).find(part) for part in parts(named))]
        return like[0] if len(like) == 1 else named

    def _without_contradictions(self) -> list[Change]:
        """A reply that takes a known value back often repeats it too. One that was not known cannot be taken back."""
        changes = dict(self.changes)
        for key, gone in self.changes.items():
            for twin in (("set", *key[1:]), ("add", *key[1:])) if gone.op == "remove" else ():
                if twin in changes and key[1:] in self.held and twin not in self.quoted:
                    del changes[twin]
                elif twin in changes and changes[twin].message == gone.message:
                    del changes[key if NO.isdisjoint(words(gone.quote or "")) else twin]
        return list(changes.values())

    def _drop(self, change: Change, reason: str) -> None:
        if len(to_json(change.value)) > MAX_VALUE_CHARS:
            change = replace(change, value=to_json(change.value)[:MAX_VALUE_CHARS])
        change = replace(change, session_id=self.session_id, quote=change.quote and change.quote[:MAX_VALUE_CHARS])
        self.dropped[change.op, change.path, identity(change.value)] = Dropped(change, reason)


def _says_nothing(value: str, label: str) -> bool:
    """A word like "yes" or "any", or the field's own name, is in many chats and means nothing there."""
    is_empty = value.casefold().rstrip("!.") in {"yes", "no", *GREETINGS} or (value.islower() and value in STOP)
    return is_empty or dynamic.same_field(value, [Slot((label,), "one", {})]) is not None


def _in_order(changes: Sequence[Change]) -> list[Change]:
    """Within one message, what is taken back goes before what takes its place."""
    return sorted(changes, key=lambda change: (change.at, change.message, change.op in ("set", "add")))
