"""Labelled conversations. All are checked before any call is paid for."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from io import StringIO
from pathlib import Path
from typing import Any

from pydantic import FiniteFloat, TypeAdapter

from afterword.config import read_text
from afterword.errors import InvalidInput
from afterword.formats import read_messages
from afterword.messages import Message, read_id
from afterword.profile.edits import locate
from afterword.profile.fold import State, identity
from afterword.profile.lines import shown
from afterword.profile.schema import Schema
from afterword.profile.slots import Node
from afterword.text import clean_json, to_json
from afterword_worker.files.names import own_id
from afterword_worker.files.sources import reported
from afterword_worker.files.values import read_values

Label = list[Any]  # what would be right; None among them means that so would no value
_NUMBER: tuple[TypeAdapter[Any], str] = TypeAdapter(int | FiniteFloat), "a number, such as 1200.5"
_TYPES = {"integer": _NUMBER, "number": _NUMBER, "boolean": (TypeAdapter(bool), "true or false")}
_DATE = re.compile(r"\d{4}(-\d\d(-\d\d(t.+)?)?)?")


@dataclass(frozen=True)
class Case:
    """`labels` has, for each dotted field, one label for each value that the field should hold."""

    id: str
    messages: list[Message]
    labels: dict[str, list[Label]]

    @cached_property
    def digest(self) -> str:
        said = [[message.body, str(message.at)] for message in self.messages]
        return sha256(to_json([self.id, said, self.labels]).encode()).hexdigest()[:16]


def read_cases(path: Path, schema: Schema) -> list[Case]:
    cases: dict[str, Case] = {}
    for number, item in enumerate(read_values(StringIO(read_text(path, "the cases")), str(path), _refuse), 1):
        with reported(item.place, _refuse):
            if (case := _case(item.value, number, schema)).id in cases:
                raise InvalidInput(f"the id {case.id!r} is used twice")
            cases[case.id] = case
    if not cases:
        raise InvalidInput(f"{path} holds no conversations")
    return list(cases.values())


def _refuse(place: str, cause: str) -> None:
    raise InvalidInput(f"{place}: {cause}") from None


def _case(record: Any, number: int, schema: Schema) -> Case:
    given = {key.strip().lower(): value for key, value in record.items()} if isinstance(record, dict) else {}
    if "messages" not in given or not isinstance(given.get("profile"), dict):
        raise InvalidInput('expected {"messages": [...], "profile": {...}}, where profile is what should be learned')
    if not (messages := read_messages(given["messages"]).messages):
        raise InvalidInput("it has no messages")
    labels = dict(_labels(clean_json(given["profile"]), ""))
    for name, wanted in labels.items():
        if schema.dynamic and not schema.declares(tuple(name.split("."))):
            continue
        if not (slot := schema.slot_of(locate(name, schema, State()))):
            raise InvalidInput(f'{name} has fields of its own; give it as an object, {{"field": "value"}}')
        labels[name] = [_fitted(name, label, slot.node) for label in wanted]
    return Case(read_id(own_id({"id": given.get("id")}) or number, "id"), messages, labels)


def _labels(node: dict[str, Any], prefix: str) -> Iterator[tuple[str, list[Label]]]:
    for key, value in node.items():
        if isinstance(value, dict) and not _is_choice(value):
            yield from _labels(value, f"{prefix}{key}.")
        elif wanted := [item for item in (value if isinstance(value, list) else [value]) if _is_given(item)]:
            labels = [item["any_of"] if _is_choice(item) else [item] for item in wanted]
            if [] in labels:
                raise InvalidInput(f"the any_of of {prefix + key} is empty; list what would be right")
            yield prefix + key, [[one if _is_given(one) else None for one in label] for label in labels]


def _fitted(name: str, label: Label, node: Node) -> Label:
    """In the field's type. A label that no value can meet would count against the model, whatever it did."""
    fitting = []
    for one in label:
        try:
            fitting.append(one if one is None else _typed(one, node))
        except InvalidInput as error:
            wanted = error
    if not fitting:
        raise InvalidInput(f"{name} can never be {shown(label[0])[:80]!r}; it is {wanted}")
    return fitting


def _typed(label: Any, node: Node) -> Any:
    text = identity(shown(label))
    if known := _TYPES.get(str(node.get("type"))):
        with suppress(ValueError):
            return known[0].validate_python(text)
        raise InvalidInput(known[1])
    if node.get("format") in ("date", "date-time") and not _DATE.fullmatch(text):
        raise InvalidInput("a date, such as 2026-03-01")
    if (options := [shown(option) for option in node.get("enum", ())]) and all(
        text not in identity(o) for o in options
    ):
        raise InvalidInput(f"one of {', '.join(options[:20])}")
    return label


def _is_given(label: Any) -> bool:
    """Every text contains an empty one, so that stands for no value."""
    return identity(label) not in (None, "")


def _is_choice(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"any_of"} and isinstance(value["any_of"], list)
