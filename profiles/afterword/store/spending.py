"""Tokens and cost: what was used, and the limits that hold across all workers."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from afterword.spec import DAY
from afterword.store.owners import upsert
from afterword.store.tables import NOW, calls, usage

_MINUTE = 62  # a call reaches the provider a little after its place was reserved
_LOCK_ID = 0x4166746572776F73
_TOTALS = ("calls", "input_tokens", "output_tokens", "cost")

_model, _now = bindparam("model", type_=calls.c.model.type), bindparam("now", type_=calls.c.at.type)
_PRUNE = delete(calls).where(
    calls.c.id.in_(
        select(calls.c.id)
        .where(calls.c.model == _model, calls.c.at < _now - _MINUTE, calls.c.held_until < _now)
        .with_for_update(skip_locked=True)
    )
)
_RECENT = select(func.count(), func.coalesce(func.sum(calls.c.tokens), 0)).where(
    calls.c.model == _model, calls.c.at > _now - _MINUTE
)
_SPENT = select(
    select(func.coalesce(func.sum(usage.c.cost), 0)).where(usage.c.day == bindparam("day")).scalar_subquery(),
    select(func.coalesce(func.sum(calls.c.cost), 0)).where(calls.c.held_until > _now).scalar_subquery(),
)
_RESERVE = insert(calls).returning(calls.c.id)
_SETTLE = update(calls).where(calls.c.id == bindparam("reservation"))


class Limits(NamedTuple):
    requests_per_minute: int | None
    tokens_per_minute: int | None
    daily_spend: float | None


class Spend(NamedTuple):
    """One call. A call that the provider did not answer has no tokens."""

    model: str
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0
    reservation: int | None = None


class OverLimit(Exception):
    """`lasting` says that the wait is for another day, and not for seconds."""

    def __init__(self, cause: str, *, lasting: bool = False) -> None:
        super().__init__(cause)
        self.lasting = lasting


def reserve(connection: Connection, model: str, limits: Limits, tokens: int, cost: float, seconds: float) -> int:
    """Hold a place for a call that takes at most `tokens`, `cost` and `seconds`."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK_ID})")
    now = connection.execute(NOW).scalar_one()
    key = {"model": model, "now": now}
    requests, used = connection.execute(_RECENT, key).one()
    if limits.requests_per_minute and requests >= limits.requests_per_minute:
        raise OverLimit(f"at the limit of {limits.requests_per_minute:,} requests a minute")
    if limits.tokens_per_minute and requests and used + tokens > limits.tokens_per_minute:
        raise OverLimit(f"at the limit of {limits.tokens_per_minute:,} tokens a minute")
    if limits.daily_spend is not None and cost:
        spent, held = connection.execute(_SPENT, {"day": int(now // DAY), "now": now}).one()
        if spent + held + cost > limits.daily_spend:
            cause = f"at the daily spending limit of ${limits.daily_spend:g}; the day ends at 00:00 UTC"
            raise OverLimit(cause, lasting=spent + cost > limits.daily_spend)
    connection.execute(_PRUNE, key)
    row = {"model": model, "at": now, "tokens": tokens, "cost": cost, "held_until": now + seconds}
    return int(connection.execute(_RESERVE, row).scalar_one())


@cache
def _add(dialect: str) -> Any:
    new = upsert(dialect, usage)
    sums = {name: usage.c[name] + new.excluded[name] for name in _TOTALS}
    return new.on_conflict_do_update(index_elements=list(usage.primary_key), set_=sums)


def settle(connection: Connection, spends: Iterable[Spend], *, recorded: bool = False) -> None:
    """Shrink reservations to what was used. A cost stays held until it is `recorded` as usage."""
    for spend in (spend for spend in spends if spend.reservation is not None):
        used = {"tokens": spend.input_tokens + spend.output_tokens} | (
            {"cost": 0, "held_until": 0} if recorded else {"cost": spend.cost}
        )
        connection.execute(_SETTLE, used | {"reservation": spend.reservation})


def record(connection: Connection, spends: Sequence[Spend], tenant: str, spec: str, worker: str, now: float) -> None:
    settle(connection, spends, recorded=True)
    for spend in sorted(spends, key=lambda spend: spend.model):
        if spend.input_tokens:
            key = {"day": int(now // DAY), "tenant": tenant, "spec": spec, "model": spend.model, "worker": worker}
            totals = dict(zip(_TOTALS, (1, spend.input_tokens, spend.output_tokens, spend.cost), strict=True))
            connection.execute(_add(connection.dialect.name), key | totals)
