"""Changes, and the cached fold of them that is a user's profile. Whoever writes holds the user's lock."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from math import inf
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, bindparam, delete, insert, select, update

from afterword.messages import local_time
from afterword.profile.fold import Change, State, Verdict, fold, nest
from afterword.profile.lines import shown
from afterword.profile.schema import Schema
from afterword.spec import DAY, Published
from afterword.store import owners
from afterword.store.tables import LIVE, AnyRow, changes, profiles

_FIELDS = tuple(field.name for field in fields(Change) if field.compare)
_cells = attrgetter(*_FIELDS)
_KEY = {"owner": "of", "spec": "under", "generation": "era"}  # an update cannot bind a parameter by a column's name
IS_OWN = and_(*(changes.c[name] == bindparam(bound) for name, bound in _KEY.items()))
_APPLIED = (
    select(*changes.c[*_FIELDS, "id"])
    .where(IS_OWN, changes.c.dropped.is_(None), changes.c.item.is_(None))
    .order_by(changes.c.id)
)
_IS_CACHE = and_(*(profiles.c[name] == bindparam(bound) for name, bound in _KEY.items()))
_CACHED = select(profiles.c.state, profiles.c.mode).where(_IS_CACHE)
_REPLACE, _DISCARD = update(profiles).where(_IS_CACHE), delete(profiles).where(_IS_CACHE)
_NEW_CACHE, _NEW_CHANGE = insert(profiles), insert(changes)
_UNTOLD = {"agent_id": None, "metadata": None}


class Reading(NamedTuple):
    profile: dict[str, Any]
    dated: dict[str, Any] | None
    expires_at: float | None
    holds_until: float | None


@dataclass(frozen=True)
class Profile:
    """Which profile. `model` is the spec's schema with its validators, in a process that has their code."""

    owner: int
    spec: Published
    generation: int = LIVE
    model: Schema | None = None

    @property
    def key(self) -> dict[str, Any]:
        return {"of": self.owner, "under": self.spec.name, "era": self.generation}

    @property
    def schema(self) -> Schema:
        return self.model or self.spec.schema

    def live(self, state: State, now: float) -> list[tuple[Change, float]]:
        """The values that a reader gets, each with the time at which it expires."""
        ends = {id(value): (value, end) for value, end in state.unexpired(now, self.spec.lifetime)}
        return [ends[id(value)] for value in self.schema.visible([value for value, _ in ends.values()], state.fields)]

    def stale_at(self, state: State, value: Change) -> float:
        return inf if state.is_pinned(value.path) else value.at + self.spec.stale_days * DAY

    def reading(self, state: State, now: float) -> Reading:
        live = self.live(state, now)
        aging = [(value, self.stale_at(state, value)) for value, _ in live]
        dated = [
            replace(value, value=f"{shown(value.value)} (as of {local_time(value.at):%Y-%m-%d})")
            if at <= now
            else value
            for value, at in aging
        ]
        expires_at = min((end for _, end in live), default=inf)
        holds_until = min([expires_at, *(at for _, at in aging if at > now)])
        return Reading(
            nest(value for value, _ in live),
            nest(dated) if any(at <= now for _, at in aging) else None,
            *(None if moment == inf else moment for moment in (expires_at, holds_until)),
        )


def current(connection: Connection, profile: Profile, now: float) -> State:
    cached = connection.execute(_CACHED, profile.key).first()
    if cached is None:
        return State()
    return _state(cached.state) if cached.mode == profile.spec.mode else refold(connection, profile, now)


def shown_to(connection: Connection, profile: Profile, session_id: str, now: float) -> State:
    """What the model may see while it digests a session. In replace mode that is the session's own values."""
    state = current(connection, profile, now)
    if profile.spec.mode == "replace" and state.session_id not in (None, session_id):
        own = (changes.c.session_id == session_id) | (changes.c.op == "define") | changes.c.author.is_not(None)
        state = refold(connection, profile, now, own)
    return replace(state, values=[value for value, _ in state.unexpired(now, profile.spec.lifetime)])


def refold(connection: Connection, profile: Profile, now: float, *only: ColumnElement[bool]) -> State:
    rows = connection.execute(_APPLIED.where(*only) if only else _APPLIED, profile.key)
    return fold(map(change_of, rows), now, profile.spec.mode)


def folded(rows: Iterable[AnyRow], now: float, mode: str) -> State:
    """The fold of whole rows of `changes`."""
    applied = (row for row in rows if not row.dropped and row.item is None)
    return fold((change_of([getattr(row, name) for name in (*_FIELDS, "id")]) for row in applied), now, mode)


def record(
    connection: Connection,
    profile: Profile,
    verdict: Verdict,
    now: float,
    source: Mapping[str, Any] | None = None,
    told: Mapping[int, Mapping[str, Any]] | None = None,
    trace: str | None = None,
) -> int | None:
    """`append`, and bring the cache up to date."""
    own = [change for change in verdict.changes if change.item is None]
    state = current(connection, profile, now) if own else None
    common = {"owner": profile.owner, "spec": profile.spec.name, "generation": profile.generation, **(source or {})}
    version = append(connection, common, verdict, now, told or {})
    if state and state.continues_with(own, now, profile.spec.mode):
        cache(connection, profile, fold(own, now, profile.spec.mode, state), now, trace=trace)
    elif state:
        cache(connection, profile, refold(connection, profile, now), now, trace=trace)
    return version


def append(
    connection: Connection, common: dict[str, Any], verdict: Verdict, now: float, told: Mapping[int, Mapping[str, Any]]
) -> int | None:
    """Store changes as one version. `common` has columns for all of them, and `told` for those of each message."""
    if not verdict.changes and not verdict.dropped:
        return None
    version = owners.next_version(connection, common["owner"])
    common = common | {"version": version, "superseded": False, "recorded_at": now}
    rows = [
        dict(zip(_FIELDS, _cells(change), strict=True), dropped=why, **told.get(change.message, _UNTOLD)) | common
        for change, why in [*((change, None) for change in verdict.changes), *verdict.dropped]
    ]
    connection.execute(_NEW_CHANGE, rows)
    return version


def renew(connection: Connection, profile: Profile, now: float) -> State:
    """After changes were deleted or moved."""
    cache(connection, profile, state := refold(connection, profile, now), now)
    return state


def cache(connection: Connection, profile: Profile, state: State, now: float, **more: Any) -> None:
    if state.last is None:
        connection.execute(_DISCARD, profile.key)
        return
    row = profile.reading(state, now)._asdict() | more
    row["state"] = vars(state) | {key: list(map(_cells, getattr(state, key))) for key in ("values", "fields")}
    row |= {"mode": profile.spec.mode, "spec_version": profile.spec.version, "updated_at": now}
    if not connection.execute(_REPLACE, row | profile.key).rowcount:
        connection.execute(_NEW_CACHE, row | {name: profile.key[bound] for name, bound in _KEY.items()})


def change_of(cells: Sequence[Any] | AnyRow) -> Change:
    return Change(cells[0], tuple(cells[1]), *cells[2:])


def _state(data: dict[str, Any]) -> State:
    values, definitions = (list(map(change_of, data[key])) for key in ("values", "fields"))
    return State(values, definitions, list(map(tuple, data["pins"])), data["session_id"], tuple(data["last"]))
