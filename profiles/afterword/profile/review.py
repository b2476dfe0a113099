"""The model proposes and code decides: proposals become changes, or are dropped one by one with a reason."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from afterword.profile import dynamic
from afterword.profile.evidence import Evidence, Support, Unsupported, parts
from afterword.profile.fold import Change, Dropped, Op, Path, State, Verdict, applied, identity, nest
from afterword.profile.schema import Schema, Unfit, admit
from afterword.profile.slots import Slot, coerce
from afterword.profile.words import NO, Text, words
from afterword.text import one_line, to_json

MAX_VALUE_CHARS = 2000
# What models write where they should write null.
_NOTHING = re.compile(
    r"(null|none|n/?a|unknown|unspecified|not (yet )?(specified|mentioned|provided|stated|given|known)|-+)\.?", re.I
)


@dataclass(frozen=True, slots=True)
class Proposal:
    """`type` and `description` come with a proposal for a dynamic field."""

    field: str
    value: Any
    quote: str | None = None
    retract: bool = False
    type: str | None = None
    description: str = ""


def review(
    proposals: Sequence[Proposal], schema: Schema, known: State, evidence: Evidence, session_id: str, max_fields: int
) -> Verdict:
    return _Review(schema, known, evidence, session_id, max_fields).run(proposals)


class _Review:
    def __init__(self, schema: Schema, known: State, evidence: Evidence, session_id: str, max_fields: int) -> None:
        self.schema, self.evidence, self.session_id, self.max_fields = schema, evidence, session_id, max_fields
        self.known = schema.visible(known.values, known.fields)
        self.held = {(value.path, identity(value.value)) for value in self.known}
        self.slots = {slot.name.casefold(): slot for slot in schema.slots.values()}
        self.own = {field.path: field for field in known.fields if schema.dynamic and not self._is_fixed(field.path)}
        self.in_use = {value.path for value in self.known if value.path in self.own}
        self.definitions: dict[Path, dict[str, Any]] = {}  # proposed, and stored once they have a value
        self.changes: dict[tuple[Op, Path, Any], Change] = {}
        self.dropped: dict[tuple[Op, Path, Any], Dropped] = {}

    def run(self, proposals: Sequence[Proposal]) -> Verdict:
        for proposal in proposals:
            if proposal.retract:
                self._retract(proposal)
            elif found := self._slot(proposal):
                for path, value in self._values(*found, proposal.value):
                    self._learn(found[0], path, value, proposal.quote)
            elif coerce(proposal.value, {}) is not None:
                self._drop(Change("set", (proposal.field[:200],), proposal.value), "the schema has no such field")

        changes = _in_order(self._without_contradictions())
        own = [change for change in changes if change.path in self.own]
        base = self.schema.fixed(self.known)
        kept, refused = admit(
            [change for change in changes if change.path not in self.own],
            lambda some: self.schema.validate(nest(applied(base, _in_order(some)))),
        )
        dropped = [item for key, item in self.dropped.items() if key not in self.changes]
        dropped += [Dropped(change, f"it does not fit the schema: {reason}") for change, reason in refused]
        return Verdict(_in_order(own + kept), dropped)

    def _is_fixed(self, path: Path) -> bool:
        return path[0] in self.schema.root.get("properties", {})

    def _slot(self, proposal: Proposal) -> tuple[Slot, Path] | None:
        """The slot that a proposal means, and the key within it, if it names one."""
        name = proposal.field.strip()
        if slot := self.slots.get(name.casefold()):
            return slot, ()
        for slot in self.slots.values():
            if slot.kind == "map" and name.startswith(f"{slot.name}."):
                return slot, (name[len(slot.name) + 1 :],)
        if not self.schema.dynamic or not (name := dynamic.field_name(name)):
            return None
        pending = {path: Change("define", path, value) for path, value in self.definitions.items()}
        slot = dynamic.same_field(name, [*self.slots.values(), *map(dynamic.slot_for, (self.own | pending).values())])
        if slot is None and not proposal.retract and not self._is_fixed((name,)):
            kind = proposal.type if proposal.type in dynamic.TYPES else "text"
            description = one_line(proposal.description)[:120]
            self.definitions[name,] = {"type": "list" if isinstance(proposal.value, list) else kind}
            self.definitions[name,]["description"] = description
            slot = dynamic.slot_for(Change("define", (name,), self.definitions[name,]))
        return (slot, ()) if slot else None

    def _values(self, slot: Slot, key: Path, given: Any) -> Iterator[tuple[Path, Any]]:
        whole = slot.node.get("json") and slot.kind == "one"
        if isinstance(given, str) and slot.kind != "one" and given.lstrip().startswith(("[", "{")):
            given = coerce(given, {"json": True})
        for item in given if isinstance(given, list) and not whole else [given]:
            if slot.kind != "map":
                yield slot.path, coerce(item, slot.node)
                continue
            entries = {key[0]: item} if key else item if isinstance(item, dict) else {}
            if not key and set(entries) == {"key", "value"}:
                entries = {entries["key"] if isinstance(entries["key"], str) else "": entries["value"]}
            for name, raw in entries.items():
                if name := one_line(name)[:200]:
                    path, value = (*slot.path, self._key(slot, name)), coerce(raw, slot.node)
                    merges = isinstance(value, dict) and slot.node.get("properties")
                    yield from [((*path, part), value[part]) for part in value] if merges else [(path, value)]

    def _key(self, slot: Slot, name: str) -> str:
        size = len(slot.path)
        keys = (value.path[size] for value in self.known if value.path[:size] == slot.path)
        return next((key for key in keys if identity(key) == identity(name)), name)

    def _learn(self, slot: Slot, path: Path, value: Any, quote: str | None) -> None:
        closed = '"enum":' in to_json(slot.node)
        if value is None or (isinstance(value, str) and not closed and _NOTHING.fullmatch(value)):
            return
        change = Change("add" if slot.kind == "list" else "set", path, value, quote=quote)
        try:
            if len(to_json(value)) > MAX_VALUE_CHARS:
                raise Unsupported(f"it is longer than {MAX_VALUE_CHARS:,} characters")
            if isinstance(value, str) and not closed and not quote and _says_nothing(value, path[-1]):
                raise Unsupported("it says nothing about the user")
            if isinstance(value, dict) and not quote:
                value = self._supported_part(change)
            support = self.evidence.support(value, path[-1], quote, closed=closed)
            change = self._resting_on(replace(change, value=value), support)
            change = self._normalised(change) if self._is_fixed(path) else self._defined(change, slot)
        except Unsupported as reason:
            if (path, identity(value)) not in self.held:  # repeating what the prompt showed proposes nothing
                self._drop(change, str(reason))
            return
        key = (change.op, path, identity(value))
        if quote or key not in self.changes:
            self.changes[key] = change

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
        if not _is_of_type(change.value, slot):
            raise Unsupported("it is not of the field's type")
        if change.path not in self.in_use and len(self.in_use) >= self.max_fields:
            raise Unsupported(f"the user has {self.max_fields} dynamic fields, which is the limit")
        self.in_use.add(change.path)
        if change.path not in self.own:
            definition = self.definitions[change.path] | {"version": len(self.own) + 1}
            self.own[change.path] = replace(change, op="define", value=definition)
            self.changes["define", change.path, None] = self.own[change.path]
        return change

    def _retract(self, proposal: Proposal) -> None:
        value = coerce(proposal.value, {})
        slot, key = self._slot(proposal) or (None, ())
        path = slot.path if slot else tuple(proposal.field.split("."))
        change = Change("clear", path, quote=proposal.quote)
        if slot and slot.kind == "map" and (key or isinstance(value, str)):
            change = replace(change, path=(*path, self._key(slot, key[0] if key else value)))
        elif slot and value is not None:  # only the named value goes, so that a newer one is safe
            change = replace(change, op="remove", value=self._item(path, coerce(value, slot.node)))
        try:
            if not slot and not any(fixed[: len(path)] == path for fixed in self.schema.slots):
                raise Unsupported("the schema has no such field")
            change = self._resting_on(change, self.evidence.retraction(proposal.quote, value))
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
        """One message cannot both give a value and take it back. It takes it back if it holds a negation."""
        changes = dict(self.changes)
        for key, gone in self.changes.items():
            for op in ("set", "add") if gone.op == "remove" else ():
                if (given := changes.get((op, *key[1:]))) and given.message == gone.message:
                    del changes[key if NO.isdisjoint(words(gone.quote or "")) else (op, *key[1:])]
        return list(changes.values())

    def _resting_on(self, change: Change, support: Support) -> Change:
        line = support.line
        change = replace(change, at=line.at, message=line.message, message_id=line.message_id)
        return replace(change, session_id=self.session_id, quote=support.quote, basis=support.basis)

    def _drop(self, change: Change, reason: str) -> None:
        if len(to_json(change.value)) > MAX_VALUE_CHARS:
            change = replace(change, value=to_json(change.value)[:MAX_VALUE_CHARS])
        change = replace(change, session_id=self.session_id, quote=change.quote and change.quote[:MAX_VALUE_CHARS])
        self.dropped[change.op, change.path, identity(change.value)] = Dropped(change, reason)


def _says_nothing(value: str, label: str) -> bool:
    """A bare yes or no, or the field's own name, is found in many messages and means nothing there."""
    return value.casefold() in ("yes", "no") or dynamic.same_field(value, [Slot((label,), "one", {})]) is not None


def _in_order(changes: Sequence[Change]) -> list[Change]:
    """Within one message, what is taken back goes before what takes its place."""
    return sorted(changes, key=lambda change: (change.at, change.message, change.op in ("set", "add")))


def _is_of_type(value: Any, slot: Slot) -> bool:
    if slot.node.get("format") == "date":
        try:
            return date.fromisoformat(value).isoformat() == str(value)
        except (TypeError, ValueError):
            return False
    return type(value) in {"string": (str,), "number": (int, float), "boolean": (bool,)}[slot.node["type"]]
