"""Dynamic fields: proposed by the model, owned by one user, reused before another is made, and capped."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import date
from typing import Any

from afterword.profile.fold import Change
from afterword.profile.slots import Node, Slot
from afterword.profile.words import words

TYPES: dict[str, Node] = {
    "text": {"type": "string"},
    "list": {"type": "string"},
    "number": {"type": "number"},
    "boolean": {"type": "boolean"},
    "date": {"type": "string", "format": "date"},
}
_SPELLINGS = ((r"(?<=..)ies$", "y"), (r"(?<=..[^s])s$", ""), (r"(?<=...)our", "or"), (r"(?<=...)is(e|ation)", r"iz\1"))
_FILLER = {"user", "users", "s", "the", "their", "my", "of", "a"}


def field_name(proposed: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", proposed)
    letters = (char if unicodedata.category(char)[0] in "LMN" else " " for char in spaced.casefold())
    return "_".join("".join(letters).split())[:60]


def slot_for(field: Change) -> Slot:
    kind = field.value["type"]
    return Slot(field.path, "list" if kind == "list" else "one", TYPES[kind], field.value["description"])


def same_field(name: str, slots: Iterable[Slot]) -> Slot | None:
    """The slot that `name` is another spelling of. A wrong match would overwrite a value, so few spellings count."""
    wanted = _stems(name)
    return next((slot for slot in slots if _stems(slot.name) == wanted), None)


def is_of_type(value: Any, slot: Slot) -> bool:
    if slot.node.get("format") == "date":
        try:
            return date.fromisoformat(value).isoformat() == str(value)
        except (TypeError, ValueError):
            return False
    return type(value) in {"string": (str,), "number": (int, float), "boolean": (bool,)}[slot.node["type"]]


def _stems(name: str) -> list[str]:
    stems = [word for word in words(name) if word not in _FILLER] or words(name)
    for variant, plain in _SPELLINGS:
        stems = [re.sub(variant, plain, word) for word in stems]
    return stems
