"""A profile is a fold over its changes.

The fold knows no schema and never fails. It orders changes by when their evidence was written, so neither the order
of digestion nor a replay decides what is current.
"""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

Path = tuple[str, ...]
Op = Literal["set", "add", "remove", "clear", "define"]


@dataclass(frozen=True, slots=True)
class Change:
    """`add` and `remove` concern one item of a list. `define` creates a dynamic field: its value is the definition."""

    op: Op
    path: Path
    value: Any = None
    at: float = 0
    message: int = 0  # the message's row, which orders changes of the same moment
    session_id: str | None = None
    message_id: str | None = None
    quote: str | None = None
    basis: str | None = None  # stated or inferred
    expires_at: float | None = None


class Dropped(NamedTuple):
    change: Change
    reason: str


class Verdict(NamedTuple):
    """What became of a reply's proposals."""

    changes: list[Change]
    dropped: list[Dropped]


@dataclass(frozen=True)
class State:
    """`values` has the latest change behind each current value. `last` is where the fold stopped."""

    values: list[Change] = field(default_factory=list)
    fields: list[Change] = field(default_factory=list)
    session_id: str | None = None
    last: tuple[float, int] | None = None
    holds_until: float | None = None

    def holds_at(self, now: float) -> bool:
        return self.holds_until is None or now < self.holds_until

    def continues_with(self, changes: Iterable[Change], now: float, mode: str) -> bool:
        """Whether folding `changes` onto this state gives what folding everything again would."""
        return self.holds_at(now) and all(
            (self.last is None or _order(change, now) >= self.last)
            and (mode == "update" or self.session_id in (None, change.session_id))
            for change in changes
        )


def fold(changes: Iterable[Change], now: float, mode: str = "update", start: State | None = None) -> State:
    start = start or State()
    ordered = sorted(changes, key=lambda change: _order(change, now))
    session_id = next((c.session_id for c in reversed(ordered) if c.op != "define"), start.session_id)
    fields = {change.path: change for change in start.fields}
    tree = _Tree(start.values)
    for change in ordered:
        if change.op == "define":
            fields[change.path] = change
        elif mode == "update" or change.session_id == session_id:
            tree.apply(change)

    # Expiry comes last, so that an expired value uncovers no older one.
    current = tree.values()
    live = [change for change in current if change.expires_at is None or change.expires_at > now]
    moments = [change.expires_at for change in live if change.expires_at]
    if any(change.at > now for change in ordered):
        moments.append(now)
    last = _order(ordered[-1], now) if ordered else start.last
    return State(live, list(fields.values()), session_id, last, min(moments, default=None))


def nest(values: Iterable[Change]) -> dict[str, Any]:
    """Current values as a profile."""
    profile: dict[str, Any] = {}
    for change in values:
        node = profile
        for key in change.path[:-1]:
            node = node.setdefault(key, {})
        if change.op == "add":
            node.setdefault(change.path[-1], []).append(change.value)
        else:
            node[change.path[-1]] = change.value
    return profile


def applied(values: Iterable[Change], changes: Iterable[Change]) -> list[Change]:
    """The current values after `changes`, taken in the order given."""
    tree = _Tree(values)
    for change in changes:
        tree.apply(change)
    return tree.values()


def identity(value: Any) -> Any:
    """Equal for two spellings of one value."""
    if isinstance(value, str):
        return " ".join(unicodedata.normalize("NFKC", value).casefold().split()).rstrip(".")
    if isinstance(value, dict):
        return frozenset((key, identity(item)) for key, item in value.items() if item is not None)
    if isinstance(value, list):
        return tuple(map(identity, value))
    return ("bool", value) if isinstance(value, bool) else value


def _order(change: Change, now: float) -> tuple[float, int]:
    return min(change.at, now), change.message


class _Items(dict[Any, Change]):
    """A list's items by identity."""

    def like(self, key: Any) -> list[Any]:
        """The items that `key` names. An object also names each item that has all of its fields."""
        if isinstance(key, frozenset):
            return [other for other in self if isinstance(other, frozenset) and key and key <= other]
        return [key] if key in self else []


class _Tree:
    def __init__(self, values: Iterable[Change]) -> None:
        self.root: dict[str, Any] = {}
        for change in values:
            parent = self._parent(change.path)
            if change.op == "add":
                parent.setdefault(change.path[-1], _Items())[identity(change.value)] = change
            else:
                parent[change.path[-1]] = change

    def apply(self, change: Change) -> None:
        name = change.path[-1]
        if change.op == "set":
            self._parent(change.path)[name] = change
        elif change.op == "add":
            parent = self._parent(change.path)
            if not isinstance(parent.get(name), _Items):
                parent[name] = _Items()
            self._add(parent[name], change)
        elif (parent := self._find(change.path[:-1])) and name in parent:
            held = parent[name]
            if change.op == "clear" or (isinstance(held, Change) and identity(held.value) == identity(change.value)):
                del parent[name]
            elif isinstance(held, _Items):
                for key in held.like(identity(change.value)):
                    del held[key]

    @staticmethod
    def _add(items: _Items, change: Change) -> None:
        key = identity(change.value)
        if fuller := items.like(key):  # a restatement confirms, and keeps the spelling
            if key in fuller:
                items[key] = replace(change, value=items[key].value)
            return
        if isinstance(key, frozenset):  # an object that says more takes the place of one that said less
            for other in [other for other in items if isinstance(other, frozenset) and other < key]:
                del items[other]
        items[key] = change

    def _parent(self, path: Path) -> dict[str, Any]:
        node = self.root
        for key in path[:-1]:
            if type(node.get(key)) is not dict:
                node[key] = {}
            node = node[key]
        return node

    def _find(self, path: Path) -> dict[str, Any]:
        node = self.root
        for key in path:
            if type(node.get(key)) is not dict:
                return {}
            node = node[key]
        return node

    def values(self) -> list[Change]:
        def walk(node: Any) -> Iterable[Change]:
            return [node] if isinstance(node, Change) else [leaf for child in node.values() for leaf in walk(child)]

        return list(walk(self.root))
