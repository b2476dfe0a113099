"""Dynamic fields: proposed by the model, owned by one user, reused before another is made, and capped."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

from afterword.profile.fold import Change
from afterword.profile.slots import Node, Slot
from afterword.profile.words import alike, words

TYPES: dict[str, Node] = {
    "text": {"type": "string"},
    "list": {"type": "string"},
    "number": {"type": "number"},
    "boolean": {"type": "boolean"},
    "date": {"type": "string", "format": "date"},
}
_FILLER = {"user", "users", "s", "the", "their", "my", "of", "a"}


def field_name(proposed: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", proposed)
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold()))[:60]


def slot_for(field: Change) -> Slot:
    kind = field.value["type"]
    return Slot(field.path, "list" if kind == "list" else "one", TYPES[kind], field.value["description"])


def same_field(name: str, slots: Iterable[Slot]) -> Slot | None:
    """The slot that `name` is another spelling of."""
    wanted = _stems(name)
    for slot in slots:
        known = _stems(slot.name)
        if len(known) == len(wanted) and all(map(_same_word, known, wanted)):
            return slot
    return None


def _stems(name: str) -> list[str]:
    found = words(name)
    return sorted(re.sub(r"ies$", "y", word) for word in [word for word in found if word not in _FILLER] or found)


def _same_word(one: str, other: str) -> bool:
    # One letter more or less in a long word is a spelling: colour and color.
    respelt = one[:3] == other[:3] and one[-1] == other[-1] and SequenceMatcher(None, one, other).ratio() >= 0.9
    return alike(one, other) or respelt
