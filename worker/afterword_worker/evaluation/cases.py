"""Labelled conversations. All are checked before any call is paid for."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

from afterword.errors import InvalidInput
from afterword.messages import Message, read_id
from afterword.profile.edits import locate
from afterword.profile.fold import State
from afterword.profile.schema import Schema
from afterword.submission import read_submission
from afterword.text import clean_json, to_json
from afterword_worker.files.sources import reported
from afterword_worker.files.values import read_values

Label = list[Any]  # what would be right; None among them means that so would no value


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
    def refuse(place: str, cause: str) -> None:
        raise _Refused(f"{place}: {cause}")

    cases: dict[str, Case] = {}
    try:
        with reported(str(path), refuse), path.open(encoding="utf-8-sig") as file:
            for number, item in enumerate(read_values(file, str(path), refuse), 1):
                with reported(item.place, refuse):
                    if (case := _case(item.value, number, schema)).id in cases:
                        raise InvalidInput(f"the id {case.id!r} is used twice")
                    cases[case.id] = case
    except _Refused as error:
        raise InvalidInput(str(error)) from None
    if not cases:
        raise InvalidInput(f"{path} holds no conversations")
    return list(cases.values())


class _Refused(Exception):
    pass


def _case(record: Any, number: int, schema: Schema) -> Case:
    given = {key.strip().lower(): value for key, value in record.items()} if isinstance(record, dict) else {}
    if "messages" not in given or not isinstance(given.get("profile"), dict):
        raise InvalidInput('expected {"messages": [...], "profile": {...}}, where profile is what should be learned')
    if not (messages := read_submission(given["messages"], tenant="-", user_id="-", session_id="-").messages):
        raise InvalidInput("it has no messages")
    labels = dict(_labels(clean_json(given["profile"]), ""))
    for name in () if schema.dynamic else labels:
        locate(name, schema, State())
    return Case(read_id(given.get("id", number), "id"), messages, labels)


def _labels(node: dict[str, Any], prefix: str) -> Iterator[tuple[str, list[Label]]]:
    for key, value in node.items():
        if isinstance(value, dict) and not _is_choice(value):
            yield from _labels(value, f"{prefix}{key}.")
        elif wanted := [item for item in (value if isinstance(value, list) else [value]) if item not in (None, "")]:
            yield prefix + key, [item["any_of"] if _is_choice(item) else [item] for item in wanted]


def _is_choice(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"any_of"} and isinstance(value["any_of"], list)
