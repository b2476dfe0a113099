"""Changes that a person or the application makes: set, clear, pin, unpin and roll back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection, select

from afterword.errors import InvalidInput
from afterword.policy import Policy
from afterword.profile import edits
from afterword.profile.fold import Change, State, Verdict
from afterword.profile.schema import Schema
from afterword.spec import Published
from afterword.store import owners, profiles
from afterword.store.profiles import Profile
from afterword.store.tables import changes


@dataclass(frozen=True)
class Edited:
    """`version` is the user's after the edit. False only where `best_effort` stood in for an outage."""

    version: int = 0
    accepted: bool = True

    def __bool__(self) -> bool:
        return self.accepted


@dataclass(frozen=True)
class Editor:
    """`policy` makes the policy that this author's values must pass, if there is one."""

    tenant: str
    user_id: str
    spec: Published
    schema: Schema
    author: str
    policy: Callable[[], Policy] | None = None


def edit(connection: Connection, who: Editor, action: edits.Action, field: str, value: Any, pin: bool) -> Edited:
    user = owners.lock_or_create(connection, who.tenant, who.user_id)
    profile = Profile(user.id, who.spec)
    state = profiles.current(connection, profile, user.now)
    live = replace(state, values=[value for value, _ in profile.live(state, user.now)])
    planned = edits.plan(action, field, value, pin, who.schema, live)
    if action == "set" and who.policy:
        policy = who.policy()
        for change in planned:
            if change.op in ("set", "add", "define"):
                policy.require(".".join(change.path), None if change.op == "define" else change.value)
    return _record(connection, profile, state, planned, who, "edit", user)


def roll_back(connection: Connection, who: Editor, version: int) -> Edited:
    user = owners.lock_named(connection, who.tenant, who.user_id)
    profile = Profile(user.id if user else 0, who.spec)
    target = at_version(connection, profile, version, user.version if user else 0, user.now if user else 0)
    if not user:
        return Edited()
    owners.void_lease(connection, user.id)
    state = profiles.current(connection, profile, user.now)
    unexpired = [value for value, _ in target.unexpired(user.now, who.spec.lifetime)]
    planned = edits.between(state, replace(target, values=unexpired))
    return _record(connection, profile, state, planned, who, f"rollback to version {version}", user)


def at_version(connection: Connection, profile: Profile, version: int, latest: int, now: float) -> State:
    if type(version) is not int or not 0 <= version <= latest:
        raise InvalidInput(f"there is no version {version!r}; this user's run from 0, which is empty, to {latest}")
    return profiles.refold(connection, profile, now, changes.c.version <= version)


def _record(
    connection: Connection,
    profile: Profile,
    state: State,
    planned: Sequence[Change],
    who: Editor,
    basis: str,
    user: Any,
) -> Edited:
    # After all that is there, even within one tick of the clock. A restored value keeps the words that it rests on.
    at = max(user.now, state.last[0] + 1e-6 if state.last else 0)
    made = [replace(change, at=at, author=who.author, basis=basis) for change in planned]
    sources = select(*changes.c["message", "agent_id", "metadata"]).where(profiles.IS_OWN)
    rows = connection.execute(sources.where(changes.c.message.in_({c.message for c in made} - {0})), profile.key)
    told = {row.message: {"agent_id": row.agent_id, "metadata": row.metadata} for row in rows}
    return Edited(profiles.record(connection, profile, Verdict(made, []), at, told=told) or user.version)
