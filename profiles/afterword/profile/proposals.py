"""What a model proposes, and the place in the profile that each proposal means."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from afterword.profile import dynamic
from afterword.profile.fold import Change, Path, State, identity
from afterword.profile.schema import Schema
from afterword.profile.slots import Slot, coerce
from afterword.text import one_line


@dataclass(frozen=True, slots=True)
class Proposal:
    """`type` and `description` come with a proposal for a dynamic field."""

    field: str
    value: Any
    quote: str | None = None
    retract: bool = False
    type: str | None = None
    description: str = ""


class Places:
    """`own` are the user's dynamic fields. `definitions` are proposed ones, which are stored once they have a value."""

    def __init__(self, schema: Schema, known: State) -> None:
        self.schema, self.known = schema, schema.visible(known.values, known.fields)
        self.slots = {slot.name.casefold(): slot for slot in schema.slots.values()}
        self.own = {field.path: field for field in known.fields if schema.dynamic and not schema.declares(field.path)}
        self.definitions: dict[Path, dict[str, Any]] = {}

    def slot(self, proposal: Proposal) -> tuple[Slot, Path] | None:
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
        if slot is None and not proposal.retract and not self.schema.declares((name,)):
            kind = proposal.type if proposal.type in dynamic.TYPES else "text"
            description = one_line(proposal.description)[:120]
            self.definitions[name,] = {"type": "list" if isinstance(proposal.value, list) else kind}
            self.definitions[name,]["description"] = description
            slot = dynamic.slot_for(Change("define", (name,), self.definitions[name,]))
        return (slot, ()) if slot else None

    def values(self, slot: Slot, key: Path, given: Any) -> Iterator[tuple[Path, Any]]:
        whole = slot.node.get("json") and slot.kind == "one"
        if (
            isinstance(given, str)
            and not whole
            and given.lstrip().startswith("[" if slot.kind == "one" else ("[", "{"))
        ):
            given = coerce(given, {"json": True})
        items = given if isinstance(given, list) and not whole else [given]
        for item in items:
            if slot.kind != "map":
                yield slot.path, coerce(item, slot.node)
                continue
            entries = {key[0]: item} if key else item if isinstance(item, dict) else {}
            if not key and set(entries) == {"key", "value"}:
                entries = {entries["key"] if isinstance(entries["key"], str) else "": entries["value"]}
            for name, raw in entries.items():
                if name := one_line(name)[:200]:
                    path, value = (*slot.path, self.key(slot, name)), coerce(raw, slot.node)
                    if isinstance(value, dict) and slot.node.get("properties"):
                        yield from (((*path, part), value[part]) for part in value)
                    elif slot.node.get("type") == "array":
                        yield from ((path, each) for each in (value if isinstance(value, list) else [value]))
                    else:
                        yield path, value

    def key(self, slot: Slot, name: str) -> str:
        size = len(slot.path)
        keys = (value.path[size] for value in self.known if value.path[:size] == slot.path)
        return next((key for key in keys if identity(key) == identity(name)), name)
