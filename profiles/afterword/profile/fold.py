"""A profile is a fold over its changes.

The fold knows no schema and never fails. It orders changes by when their evidence was written, so neither the order
of digestion nor a replay decides what is current.
"""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any, Literal, NamedTuple

Path = tuple[str, ...]
Op = Literal["set", "add", "remove", "clear", "pin", "unpin", "define"]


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
    basis: str | None = None  # stated or inferred; of a person's change, edit or rollback
    author: str | None = None  # None for the model
    item: str | None = None  # the key of a fact, an entity or a relation, whose kind is then the path
    id: int = field(default=0, compare=False)  # the row, once it has been read back
    origin: int = field(default=0, compare=False)  # the row of the change that this one confirms


class Dropped(NamedTuple):
    change: Change
    reason: str


class Verdict(NamedTuple):
    """What became of a reply's proposals."""

    changes: list[Change]
    dropped: list[Dropped]


@dataclass(frozen=True)
class State:
    """`values` has the latest change behind each current value, expired or not. `last` is where the fold stopped."""

    values: list[Change] = field(default_factory=list)
    fields: list[Change] = field(default_factory=list)
    pins: list[Path] = field(default_factory=list)
    session_id: str | None = None
    last: tuple[float, int] | None = None

    def is_pinned(self, path: Path) -> bool:
        return _overlaps(path, self.pins)

    def continues_with(self, changes: Iterable[Change], now: float, mode: str) -> bool:
        """Whether folding `changes` onto this state gives what folding everything again would."""
        return all(
            (self.last is None or _order(change, now) >= self.last)
            and (mode == "update" or (change.author is None and self.session_id == change.session_id))
            for change in changes
        )

    def unexpired(self, now: float, lifetime: Callable[[Path], float]) -> list[tuple[Change, float]]:
        """Each live value, and when it ends. Expiry comes after the fold, so it uncovers no older value."""
        ends = (
            (value, inf if self.is_pinned(value.path) else value.at + lifetime(value.path)) for value in self.values
        )
        return [(value, end) for value, end in ends if end > now]


def fold(changes: Iterable[Change], now: float, mode: str = "update", start: State | None = None) -> State:
    ordered = sorted(changes, key=lambda change: _order(change, now))
    is_whole, start = start is None, start or State()
    last = _order(ordered[-1], now) if ordered else start.last
    learned = [change for change in ordered if change.author is None and change.op != "define"]
    session_id = learned[-1].session_id if learned else start.session_id
    if mode == "replace" and learned and is_whole:
        ordered = _of_session(ordered, session_id)
    fields = {change.path: change for change in (*start.fields, *ordered) if change.op == "define"}
    tree = _Tree(start.values, start.pins)
    for change in ordered:
        tree.apply(change)
    return State(tree.values(), list(fields.values()), tree.pins, session_id, last)


def _of_session(ordered: list[Change], session_id: str | None) -> list[Change]:
    """Replace mode: one session's changes, with the edits that are pinned or were made since it began."""
    pinning = _Tree((), ())
    for change in (change for change in ordered if change.op in ("pin", "unpin")):
        pinning.apply(change)
    kept, begun = [], False
    for change in ordered:
        own = change.author is None and change.session_id == session_id
        begun = begun or (own and change.op != "define")
        edit = change.author is not None and (begun or _overlaps(change.path, pinning.pins))
        if own or edit or change.op in ("define", "pin", "unpin"):
            kept.append(change)
    return kept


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


def applied(values: Iterable[Change], changes: Iterable[Change], pins: Sequence[Path] = ()) -> list[Change]:
    """The current values after `changes`, taken in the order given."""
    tree = _Tree(values, pins)
    for change in changes:
        tree.apply(change)
    return tree.values()


def identity(value: Any) -> Any:
    """Equal for two spellings of one value."""
    if isinstance(value, str):
        return " ".join(unicodedata.normalize("NFKC", value).casefold().replace("’", "'").split()).rstrip(".")
    if isinstance(value, dict):
        return frozenset((key, identity(item)) for key, item in value.items() if item is not None)
    if isinstance(value, list):
        return tuple(map(identity, value))
    return ("bool", value) if isinstance(value, bool) else value


def _order(change: Change, now: float) -> tuple[float, int]:
    return min(change.at, now), change.message


def under(path: Path, prefix: Path) -> bool:
    """Whether `path` is `prefix` or lies within it."""
    return path[: len(prefix)] == prefix


def within(name: str, field: str) -> bool:
    """`under`, for names with dots."""
    return under(tuple(name.split(".")), tuple(field.split(".")))


def _overlaps(path: Path, pins: Sequence[Path]) -> bool:
    return any(under(path, pin) or under(pin, path) for pin in pins)


def _confirming(change: Change, held: object) -> Change:
    if (
        change.author is None
        and isinstance(held, Change)
        and held.id
        and identity(held.value) == identity(change.value)
    ):
        return replace(change, origin=held.origin or held.id)
    return change


class _Items(dict[Any, Change]):
    """A list's items by identity."""

    def like(self, key: Any) -> list[Any]:
        """The items that `key` names. An object also names each item that has all of its fields."""
        if isinstance(key, frozenset):
            return [other for other in self if isinstance(other, frozenset) and key and key <= other]
        return [key] if key in self else []


class _Tree:
    def __init__(self, values: Iterable[Change], pins: Sequence[Path]) -> None:
        self.root: dict[str, Any] = {}
        self.pins = list(pins)
        for change in values:
            parent = self._parent(change.path)
            if change.op == "add":
                parent.setdefault(change.path[-1], _Items())[identity(change.value)] = change
            else:
                parent[change.path[-1]] = change

    def apply(self, change: Change) -> None:
        name = change.path[-1]
        if change.op in ("pin", "unpin"):
            self.pins = [pin for pin in self.pins if not under(pin, change.path)]
            self.pins += [change.path] * (change.op == "pin")
        elif change.op == "define":
            pass
        elif change.author is None and _overlaps(change.path, self.pins):
            # Clearing what holds a pinned value clears the rest of it.
            if change.op == "clear" and not any(under(change.path, pin) for pin in self.pins):
                for key in list(self._find(change.path)):
                    self.apply(replace(change, path=(*change.path, key)))
        elif change.op == "set":
            parent = self._parent(change.path)
            parent[name] = _confirming(change, parent.get(name))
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
                items[key] = replace(_confirming(change, items[key]), value=items[key].value)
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
