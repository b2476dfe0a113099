"""A profile's schema, from a Pydantic model or JSON Schema: what may be written, and what a reader is shown."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from json import dumps, loads
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from afterword.errors import ConfigError
from afterword.profile.fold import Change, Path, nest
from afterword.profile.partial import partial, plain
from afterword.profile.slots import MAX_SLOTS, Node, Slot, find_slots, simplify
from afterword.text import to_json

T = TypeVar("T")


class Unfit(Exception):
    """The message says why a profile does not pass its schema."""


class Schema:
    def __init__(self, json: dict[str, Any], model: type[BaseModel] | None = None, *, dynamic: bool = False) -> None:
        self.json, self.model, self.dynamic = json, model, dynamic
        self.root = simplify(json, json)
        self.slots = {slot.path: slot for slot in find_slots(self.root)}
        if len(self.slots) > MAX_SLOTS:
            raise ConfigError(f"the schema has {len(self.slots)} fields; the limit is {MAX_SLOTS}")

    @classmethod
    def of(cls, model: type[BaseModel], *, dynamic: bool = False) -> "Schema":
        if not (isinstance(model, type) and issubclass(model, BaseModel)):
            raise ConfigError(f"a schema must be a Pydantic model class, not {model!r}")
        try:
            text = dumps(model.model_json_schema(by_alias=False))  # a default may be infinite, which JSON cannot say
            return cls(loads(text, parse_constant=lambda _: None), model, dynamic=dynamic)
        except (TypeError, NameError, RuntimeError) as error:
            raise ConfigError(f"{model.__name__} has no JSON Schema: {str(error).splitlines()[0]}") from None

    @property
    def title(self) -> str:
        return str(self.root.get("title") or ("a dynamic schema" if self.dynamic else "an untitled schema"))

    def declares(self, path: Path) -> bool:
        """Whether `path` is in a fixed field, and not a dynamic one."""
        return path[0] in self.root.get("properties", ())

    def slot_of(self, path: Path) -> Slot | None:
        """The slot that holds `path`. Below a map's slot the path goes on with a key."""
        if slot := self.slots.get(path):
            return slot if slot.kind != "map" else None
        above = (self.slots.get(path[:size]) for size in range(1, len(path)))
        return next((slot for slot in above if slot and slot.kind == "map"), None)

    def validate(self, profile: dict[str, Any]) -> dict[str, Any]:
        """`profile` as the model's validators leave it. Required fields may be absent."""
        if self.model is None:
            if error := next(self._validator.iter_errors(profile), None):
                raise Unfit(error.message[:200])
            return profile
        try:
            return dict(plain(_parse(partial(self.model), profile)))
        except ValidationError as error:
            if faults := [fault for fault in error.errors() if fault["type"] not in ("missing", "missing_argument")]:
                raise Unfit(faults[0]["msg"]) from None
            return profile  # a nested dataclass or TypedDict is incomplete, and `partial` cannot loosen those
        except Exception as error:  # a user's validator can raise anything
            raise Unfit(f"a validator raised {type(error).__name__}") from None

    def fixed(self, values: Sequence[Change]) -> list[Change]:
        """The values that have a slot here, of the right shape."""
        pairs = ((value, self.slot_of(value.path)) for value in values)
        return [v for v, slot in pairs if slot and (slot.kind == "map" or (slot.kind == "list") == (v.op == "add"))]

    def visible(self, values: Sequence[Change], fields: Sequence[Change] = ()) -> list[Change]:
        """The stored values that fit today's schema. The others are hidden, and come back if the schema does."""
        kept, _ = admit(self.fixed(values), lambda some: self.validate(nest(some)))
        order = {key: index for index, key in enumerate(self.root.get("properties", {}))}
        own = {field.path for field in fields if self.dynamic and not self.declares(field.path)}
        chosen = set(map(id, kept))
        shown = [value for value in values if id(value) in chosen or value.path in own]
        return sorted(shown, key=lambda value: order.get(value.path[0], len(order)))

    def missing(self, profile: dict[str, Any]) -> list[Path]:
        def walk(node: Node, data: Any, path: Path) -> Iterator[Path]:
            for key, child in node.get("properties", {}).items():
                if isinstance(data.get(key), dict):
                    yield from walk(child, data[key], (*path, key))
                elif key in node.get("required", ()) and data.get(key) is None:
                    yield (*path, key)

        return list(walk(self.root, profile, ()))

    def instance(self, profile: dict[str, Any]) -> BaseModel:
        assert self.model
        known = {key: value for key, value in profile.items() if key in self.model.model_fields}
        extra = {key: value for key, value in profile.items() if key not in known}
        extra = extra if self.model.model_config.get("extra") == "allow" else {}
        try:
            return _parse(self.model, known | extra)
        except Exception:  # required fields are not known yet, or this model differs from the worker's
            fitting = nest(self.visible(list(self.changes_for(known, ()))))
        try:
            return _parse(partial(self.model), fitting | extra)
        except Exception:  # its validators accept no profile as incomplete as this one
            return partial(self.model).model_construct(**fitting)

    def resembles(self, other: "Schema") -> bool:
        """Whether the two are versions of one schema."""
        mine, theirs = (set(schema.root.get("properties", ())) for schema in (self, other))
        return bool(mine & theirs) if self.title == other.title else 2 * len(mine & theirs) > len(mine | theirs)

    def changes_for(self, data: dict[str, Any], path: Path) -> Iterator[Change]:
        """The changes that would put `data` at `path`."""
        for key, value in data.items():
            slot = self.slots.get(here := (*path, key))
            if isinstance(value, list) and slot and slot.kind == "list":
                yield from (Change("add", here, item) for item in value)
            elif isinstance(value, dict) and not (slot and slot.kind == "one"):
                yield from self.changes_for(value, here)
            else:
                yield Change("set", here, value)

    @cached_property
    def _validator(self) -> Any:
        from jsonschema import Draft202012Validator, validators

        base = validators.validator_for(self.json, Draft202012Validator)
        return base(_without_demands(self.json), format_checker=base.FORMAT_CHECKER)


def admit(candidates: Sequence[T], check: Callable[[list[T]], object]) -> tuple[list[T], list[tuple[T, str]]]:
    """Split `candidates` into those that pass `check` together, and the others with their reasons.

    Groups are tried before their halves, so values that only pass together get in, and good ones cost one check.
    """
    kept: list[T] = []
    refused: list[tuple[T, str]] = []

    def attempt(group: Sequence[T]) -> None:
        try:
            check([*kept, *group])
            kept.extend(group)
        except Unfit as reason:
            if len(group) == 1:
                refused.append((group[0], str(reason)))
            else:
                attempt(group[: len(group) // 2])
                attempt(group[len(group) // 2 :])

    if candidates:
        attempt(candidates)
    if kept and refused:  # one may have lacked only a value that came after it
        again, refused = [candidate for candidate, _ in refused], []
        attempt(again)
    return kept, refused


def _without_demands(node: Any) -> Any:
    """A JSON Schema that asks for no property to be present. Conditions stay as they are, since they only test."""
    if not isinstance(node, dict):
        return [_without_demands(item) for item in node] if isinstance(node, list) else node
    loose = {}
    for key, value in node.items():
        if key in ("properties", "patternProperties", "$defs", "definitions"):
            loose[key] = {name: _without_demands(inner) for name, inner in value.items()}
        elif key in ("dependencies", "dependentSchemas"):  # a list names properties that must be present
            loose[key] = {name: _without_demands(inner) for name, inner in value.items() if not isinstance(inner, list)}
        elif key in ("items", "additionalProperties", "allOf", "anyOf", "oneOf", "then", "else"):
            loose["anyOf" if key == "oneOf" else key] = _without_demands(value)
        elif key not in ("required", "dependentRequired", "minProperties"):
            loose[key] = value
    return loose


def _parse(model: type[BaseModel], profile: dict[str, Any]) -> BaseModel:
    # As JSON, because a strict model takes a date or an enum from JSON text but not from a Python string.
    return model.model_validate_json(to_json(profile), by_alias=False, by_name=True)
