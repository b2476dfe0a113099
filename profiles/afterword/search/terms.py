"""The keywords of a text. They are made here and not by the database, so that both databases find the same."""

import re
import threading
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from Stemmer import Stemmer

from afterword.profile.fold import identity
from afterword.profile.words import is_unspaced, words
from afterword.text import to_json

STOP = frozenset(
    "a an the and or but if of at by for with about to from in into on as is are was were be been being am do does did "
    "has have had i me my mine we our you your he him his she her it its they them their this that these those what "
    "which who whom when where why how there so than too very would could should s d m ll re ve any some".split()
)
MAX_CHARS = 200_000  # of one text; from a longer one the middle is left out


class _Local(threading.local):
    def __init__(self) -> None:
        self.stemmer = Stemmer("english")


_local = _Local()


def stems(some: list[str]) -> list[str]:
    return list(_local.stemmer.stemWords(some))


def keywords(text: str) -> list[str]:
    """Each once. In a script without spaces they are its characters and their pairs."""
    if len(text) > MAX_CHARS:
        text = f"{text[: MAX_CHARS // 2]} {text[-MAX_CHARS // 2 :]}"
    found = words(text)
    stop = STOP.difference(map(str.lower, re.findall(r"\b[A-Z]{2,3}\b", text)))  # IT and WHO are names
    pairs = [] if text.isascii() else [a + b for a, b in pairwise(found) if is_unspaced(a) and is_unspaced(b)]
    return list(dict.fromkeys(stems([word for word in found if word not in stop] or found) + pairs))


def label(name: str, value: str) -> str:
    """A term that no text yields, by which a filter is answered from the same index as the keywords."""
    return f" {name}={value if name in ('agent', 'session') else identity(value)}"


def metadata_labels(data: Any, path: str = "") -> Iterator[str]:
    """One for each plain value, so a filter matches what contains it: some items of a list, a part of an object."""
    if isinstance(data, dict) and (data or not path):
        for key, value in data.items():
            yield from metadata_labels(value, path + to_json(key))
    elif isinstance(data, list) and data:
        for item in data:
            yield from metadata_labels(item, path)
    elif path:
        yield f" {path}={to_json(int(data) if isinstance(data, float) and data.is_integer() else data)}"
