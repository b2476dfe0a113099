"""A person's edits as changes. Each is checked against the schema, and raises before anything is written."""

from typing import Any, Literal

from afterword.errors import InvalidInput, choices
from afterword.profile import dynamic
from afterword.profile.fold import Change, Path, State, applied, identity, nest, under
from afterword.profile.schema import Schema, Unfit
from afterword.profile.slots import MAX_VALUE_CHARS, Slot, coerce
from afterword.text import to_json

Action = Literal["set", "clear", "pin", "unpin"]


def plan(action: Action, field: str, value: Any, pin: bool, schema: Schema, state: State) -> list[Change]:
    """`state` holds the values that readers see."""
    defined = _definition(field, value, schema, state) if action == "set" else []
    path = defined[0].path if defined else locate(field, schema, state)
    held = _under(state.values, path)
    if action == "unpin":
        if above := next((other for other in state.pins if other != path and under(path, other)), None):
            raise InvalidInput(f"{field} is pinned as a part of {'.'.join(above)}; unpin that")
        return [Change("unpin", path)]
    if action == "pin":
        wanted = held  # with the words that they rest on
    else:
        wanted = [] if action == "clear" else _values(path, value, schema, [*state.fields, *defined])
        wanted = _checked(field, path, wanted, schema, state)

    if pin or action == "pin":  # written out in full, so that no older message that is digested later can alter it
        return [*defined, Change("clear", path), *wanted, Change("pin", path)]
    is_plain = [(item.op, item.path) for item in wanted] == [("set", path)]
    return [*defined, *([] if is_plain else [Change("clear", path)]), *wanted]


def between(now: State, then: State) -> list[Change]:
    """The changes that turn one state into another."""

    def keyed(state: State) -> dict[Any, Change]:
        return {(value.op, value.path, identity(value.value)): value for value in state.values}

    have, want = keyed(now), keyed(then)
    altered = {path for _, path, _ in have.keys() ^ want.keys()}
    cleared = [Change("clear", path) for path in sorted(altered)]
    unpinned = [Change("unpin", path) for path in now.pins if path not in then.pins]
    pinned = [Change("pin", path) for path in then.pins if path not in now.pins]
    return [*unpinned, *cleared, *pinned, *(value for value in then.values if value.path in altered)]


def locate(field: str, schema: Schema, state: State) -> Path:
    """The path of a field, a nested model, or a dict's key, from its dotted name."""
    paths = {
        ".".join(slot.path[:n]): slot.path[:n] for slot in schema.slots.values() for n in range(1, len(slot.path) + 1)
    }
    paths |= {own.path[0]: own.path for own in state.fields if schema.dynamic}
    if field in paths:
        return paths[field]
    for slot in schema.slots.values():
        if slot.kind == "map" and field.startswith(f"{slot.name}.") and (key := field[len(slot.name) + 1 :]):
            head, _, part = key.rpartition(".")
            return (*slot.path, head, part) if head and part in slot.node.get("properties", ()) else (*slot.path, key)
    raise InvalidInput(f"unknown field {field[:80]!r}; " + (choices(field, paths) if paths else "there are none yet"))


def _definition(field: str, value: Any, schema: Schema, state: State) -> list[Change]:
    """Under a dynamic schema, setting a new field defines it."""
    known = [*schema.slots.values(), *map(dynamic.slot_for, state.fields)]
    is_fixed = schema.declares(tuple(field.split(".")))
    if (
        not schema.dynamic
        or is_fixed
        or not field
        or dynamic.field_name(field) != field
        or dynamic.same_field(field, known)
    ):
        return []
    kind = {bool: "boolean", int: "number", float: "number", list: "list"}.get(type(value), "text")
    return [Change("define", (field,), {"type": kind, "description": "", "version": len(state.fields) + 1})]


def _values(path: Path, value: Any, schema: Schema, fields: list[Change]) -> list[Change]:
    name = ".".join(path)
    own = next((dynamic.slot_for(field) for field in fields if field.path == path and path not in schema.slots), None)
    slot = own or schema.slots.get(path)
    if isinstance(value, str):  # as a command line gives it
        value = _from_text(value, slot, path, schema)
    if value is None:
        raise InvalidInput(f"no value is given for {name}; to empty a field, clear it")
    if slot and slot.kind == "list" and not isinstance(value, list):
        raise InvalidInput(f"{name} is a list; give all of its items as one")
    if own:
        made = [Change("add", path, item) for item in value] if own.kind == "list" else [Change("set", path, value)]
        if not all(dynamic.is_of_type(change.value, own) for change in made):
            raise InvalidInput(f"{name} holds {'a ' + own.node['type'] if own.kind == 'one' else 'texts'}")
    else:
        made = [change for change in schema.changes_for({path[-1]: value}, path[:-1]) if change.value is not None]
    for change in made:
        if not own and not schema.fixed([change]):
            inner = ".".join(change.path)
            raise InvalidInput(f"{inner} cannot be {to_json(change.value)[:80]}: the schema has no such field or shape")
        if len(to_json(change.value)) > MAX_VALUE_CHARS:
            raise InvalidInput(f"the value of {name} is longer than {MAX_VALUE_CHARS:,} characters")
    return made


def _from_text(text: str, slot: Slot | None, path: Path, schema: Schema) -> Any:
    if slot and slot.kind == "list":
        return coerce(text, {"json": True}) if text.lstrip().startswith("[") else [coerce(text, slot.node)]
    if slot and slot.kind == "one":
        return coerce(text, slot.node)
    if holder := schema.slot_of(path):  # a dict's entry, or a part of one
        is_part = len(path) > len(holder.path) + 1
        return coerce(text, holder.node["properties"][path[-1]] if is_part else holder.node)
    return coerce(text, {"json": True})


def _checked(field: str, path: Path, wanted: list[Change], schema: Schema, state: State) -> list[Change]:
    """`wanted` as the schema's validators leave it."""
    if not schema.declares(path):
        return wanted
    try:
        node: Any = schema.validate(nest(applied(schema.fixed(state.values), [Change("clear", path), *wanted])))
    except Unfit as reason:
        raise InvalidInput(f"the change to {field} does not fit the schema: {reason}") from None
    for key in path:
        node = node.get(key) if isinstance(node, dict) else None
    return [change for change in schema.changes_for({path[-1]: node}, path[:-1]) if wanted and change.value is not None]


def _under(values: list[Change], path: Path) -> list[Change]:
    return [value for value in values if under(value.path, path)]
