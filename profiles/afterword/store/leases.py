"""Claiming a user. A lease is a random token on the user's row; whatever a worker writes is fenced by it."""

import secrets
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, func, literal, select, update

from afterword.store import owners
from afterword.store.tables import AnyRow, Now, queue, sessions, users


class Lease(NamedTuple):
    owner: int
    token: str


class Claim(NamedTuple):
    lease: Lease
    entry: AnyRow  # of the queue, with session_id, user_id and now


class LeaseLost(Exception):
    """Another worker holds the user now. The transaction is rolled back."""


_waiting, _holder = queue.alias("waiting"), users.alias("holder")
_after = bindparam("after", type_=queue.c.tenant.type)


@lru_cache(64)
def _ready(*specs: str) -> Any:
    """A statement for each set of specs, since a list as a parameter has it rewritten at every run."""
    return (
        select(_waiting.c.id)
        .join(_holder, _holder.c.id == _waiting.c.owner)
        .where(_waiting.c.due_at <= Now(), _waiting.c.retry_at <= Now(), _holder.c.lease_until < Now())
        .where(_waiting.c.spec.in_([literal(spec) for spec in specs]))
        .limit(1)
    )


@lru_cache(64)
def _next(*specs: str) -> Any:
    """Live work before bulk work, and within each the next tenant in turn. COALESCE stops at its first hit, and each
    of its arms walks an index in order, passing only the entries that are not due or whose user is held.
    """
    in_order = _ready(*specs).order_by(_waiting.c.tenant, _waiting.c.due_at)
    arms = (
        in_order.where(_waiting.c.bulk == bulk, turn).with_for_update(of=_holder, skip_locked=True).scalar_subquery()
        for bulk in (False, True)
        for turn in (_waiting.c.tenant > _after, _waiting.c.tenant <= _after)
    )
    return select(func.coalesce(*arms))


_ENTRY = (
    select(queue, sessions.c.session_id, users.c.user_id, Now().label("now"))
    .join(users, users.c.id == queue.c.owner)
    .join(sessions, sessions.c.id == queue.c.session)
    .where(queue.c.id == bindparam("entry"), queue.c.due_at <= Now(), queue.c.retry_at <= Now())
)
_UNTIL = Now() + bindparam("seconds", type_=users.c.lease_until.type)
_TAKE = update(users).where(users.c.id == bindparam("owner")).values(lease_token=bindparam("token"), lease_until=_UNTIL)
_HELD = (
    select(_holder.c.id)
    .where(_holder.c.id.in_(bindparam("owners", expanding=True)))
    .where(_holder.c.lease_token.in_(bindparam("tokens", expanding=True)))
    .with_for_update(skip_locked=True)
)
_RENEW = update(users).where(users.c.id.in_(_HELD)).values(lease_until=_UNTIL)
_RELEASE = (
    update(users)
    .where(users.c.id == bindparam("owner"), users.c.lease_token == bindparam("token"))
    .values(lease_token=None, lease_until=0)
)


def any_ready(connection: Connection, specs: Sequence[str]) -> bool:
    """A read, so that an idle worker takes no write lock."""
    return connection.execute(_ready(*specs)).first() is not None


def claim(connection: Connection, specs: Sequence[str], after_tenant: str, seconds: float) -> Claim | None:
    while (found := connection.scalar(_next(*specs), {"after": after_tenant})) is not None:
        # Read again under the lock: another worker may have finished it since the search began.
        if entry := connection.execute(_ENTRY, {"entry": found}).first():
            lease = Lease(entry.owner, secrets.token_hex(16))
            connection.execute(_TAKE, lease._asdict() | {"seconds": seconds})
            return Claim(lease, entry)
    return None


def renew(connection: Connection, leases: Collection[Lease], seconds: float) -> None:
    if leases:
        held = {"owners": [lease.owner for lease in leases], "tokens": [lease.token for lease in leases]}
        connection.execute(_RENEW, held | {"seconds": seconds})


def release(connection: Connection, lease: Lease) -> None:
    connection.execute(_RELEASE, lease._asdict())


def fence(connection: Connection, lease: Lease) -> AnyRow:
    """Lock the user, make sure that the lease still stands, and end it with this transaction."""
    user = owners.lock(connection, lease.owner)
    require(user is not None and user.lease_token == lease.token)
    assert user
    release(connection, lease)
    return user


def require(still_ours: bool) -> None:
    if not still_ours:
        raise LeaseLost
