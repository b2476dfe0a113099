"""What `load` reads."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, and_, bindparam, exists, func, literal, or_, select

from afterword import history
from afterword.context import Material, SessionSummary, Undigested
from afterword.history import Said
from afterword.messages import local_time
from afterword.spec import Published, from_text
from afterword.store import owners, profiles, specs, useful
from afterword.store import tables as t
from afterword.store.tables import AnyRow

RECENT_SESSIONS = 3
MAX_UNDIGESTED = 100

_spec = bindparam("spec", type_=t.specs.c.name.type)
_UNDONE = (t.work.c.spec == _spec) & (t.work.c.generation == t.LIVE)
_sharer = t.users.alias("sharer")
_CACHED = t.profiles.c["profile", "dated", "spec_version", "holds_until", "trace"]
_IS_LIVE = (t.profiles.c.spec == _spec) & (t.profiles.c.generation == t.LIVE)
_WHO = (
    select(
        select(t.specs.c.published).where(t.specs.c.name == _spec).scalar_subquery().label("published"),
        t.Now().label("now"),
        t.users.c.id.label("owner"),
        t.sessions.c.id.label("session"),
        select(func.sum(t.queue.c.messages))
        .where(t.queue.c.owner == t.users.c.id, t.queue.c.spec == _spec, t.queue.c.generation == t.LIVE)
        .scalar_subquery()
        .label("pending"),
        select(t.work.c.seq).where(t.work.c.owner == t.users.c.id, _UNDONE).exists().label("behind"),
        useful.has("fact").label("has_facts"),
        useful.has("note").label("has_notes"),
        exists().where(_sharer.c.tenant == bindparam("tenant"), _sharer.c.namespace == "").label("tenant_shares"),
        *_CACHED,
    )
    .select_from(select(literal(1)).subquery())
    .outerjoin(t.users, owners.IS_NAMED)
    .outerjoin(t.sessions, and_(t.sessions.c.owner == t.users.c.id, t.sessions.c.session_id == bindparam("session_id")))
    .outerjoin(t.profiles, and_(t.profiles.c.owner == t.users.c.id, _IS_LIVE))
)
_UNDIGESTED = (
    select(*t.messages.c["id", "body", "at", "utc_offset", "session", "seq"])
    .join_from(t.work, t.messages, and_(t.messages.c.session == t.work.c.session, t.messages.c.seq == t.work.c.seq))
    .where(t.work.c.owner == bindparam("owner"), _UNDONE, t.messages.c.role == "user")
    .order_by(t.work.c.queued_at.desc(), t.work.c.seq.desc())
    .limit(MAX_UNDIGESTED)
)
_PROFILE = select(*_CACHED).where(t.profiles.c.owner == bindparam("owner"), _IS_LIVE)
_SUMMARIES = (
    select(*t.summaries.c["session", "summary", "through_seq", "at", "trace"], t.sessions.c.session_id)
    .join(t.sessions, t.sessions.c.id == t.summaries.c.session)
    .where(t.summaries.c.spec == _spec, t.summaries.c.generation == t.LIVE, t.summaries.c.summary.is_not(None))
    .where(t.summaries.c.at > bindparam("since"))
)
_OWN_SUMMARY = _SUMMARIES.where(t.summaries.c.session == bindparam("session"))
_LATEST_SUMMARIES = (
    _SUMMARIES.where(t.summaries.c.owner == bindparam("owner"))
    .order_by(t.summaries.c.at.desc(), t.summaries.c.session.desc())
    .limit(RECENT_SESSIONS + 1)
)
_agent = bindparam("agent_id", type_=t.messages.c.agent_id.type)
_SAID = (
    select(t.messages.c.seq, t.messages.c.body, t.messages.c.tokens)
    .where(t.messages.c.session == bindparam("session"), t.messages.c.body.is_not(None))
    .where(t.messages.c.seq > bindparam("after"), t.messages.c.seq < bindparam("before"))
    .where(t.messages.c.role != "system", t.messages.c.role != bindparam("skipped"))
    .where(or_(_agent == "", t.messages.c.agent_id.is_(None), t.messages.c.agent_id == _agent))
    .order_by(t.messages.c.seq.desc())
    .limit(bindparam("size"))
)
_SAID_UNDIGESTED = _SAID.where(
    select(t.work.c.seq)
    .where(t.work.c.session == t.messages.c.session, _UNDONE, t.work.c.seq == t.messages.c.seq)
    .exists()
)


@dataclass(frozen=True)
class Request:
    tenant: str
    user_id: str
    session_id: str | None
    spec: str
    agent_id: str | None = None
    max_tokens: int | None = None
    last_turns: int | None = None
    include_tools: bool = False
    after_summary: bool = False
    namespaces: Sequence[str] = ("",)
    searches: bool = False  # so facts and shared memory are left to that


@dataclass(frozen=True)
class Recalled:
    spec: Published
    is_published: bool
    profile: dict[str, Any] = field(default_factory=dict)
    material: Material = field(default_factory=Material)
    pending: int = 0
    traces: tuple[str | None, ...] = ()


def recall(connection: Connection, request: Request, assumed: Mapping[str, Published]) -> Recalled:
    """Undigested messages are read before what they turn into. A commit in between can repeat one, but not hide it."""
    who = connection.execute(_WHO, vars(request)).one()
    spec = from_text(who.published) if who.published else specs.resolve(connection, [request.spec], assumed)[0]
    unasked = not request.searches
    may_share = unasked and (who.tenant_shares or any(request.namespaces))
    shared = useful.shared(connection, request.tenant, request.namespaces, spec, who.now) if may_share else []
    if who.owner is None:
        return Recalled(spec, bool(who.published), material=Material(shared=shared))
    key = {"owner": who.owner, "session": who.session, "spec": spec.name}
    key["since"] = spec.oldest(who.now)

    waiting = connection.execute(_UNDIGESTED, key).all() if who.behind else []
    undigested = [
        Undigested(
            row.body["content"], local_time(row.at, row.utc_offset), row.seq if row.session == who.session else None
        )
        for row in sorted(waiting, key=lambda row: (row.at, row.id))
    ]
    said = _said(connection, _SAID_UNDIGESTED, key, request, 0) if who.behind and not spec.history else []

    profile, dated, cached = {}, None, None
    if spec.profile:  # what the first statement read is complete only if nothing was undigested then
        cached = connection.execute(_PROFILE, key).first() if who.behind else who if who.spec_version else None
    if cached:
        profile, dated = cached.profile, cached.dated
        if cached.spec_version != spec.version or (cached.holds_until or math.inf) <= who.now:
            stored = profiles.Profile(who.owner, spec)
            profile, dated, *_ = stored.reading(profiles.current(connection, stored, who.now), who.now)

    latest = connection.execute(_LATEST_SUMMARIES, key).all() if spec.summary else []
    own = next((row for row in latest if row.session == who.session), None)
    if own is None and who.session and len(latest) > RECENT_SESSIONS:
        own = connection.execute(_OWN_SUMMARY, key).first()
    others = [row for row in latest if row.session != who.session][:RECENT_SESSIONS]
    recent = [SessionSummary(row.session_id, row.summary, local_time(row.at)) for row in reversed(others)]

    if spec.history:
        said = _said(connection, _SAID, key, request, own.through_seq if own and request.after_summary else 0)
    facts = useful.own(connection, who.owner, "fact", spec, who.now) if who.has_facts and unasked else []
    of_session = {"session_id": request.session_id, "size": useful.NOTES}
    notes = (
        useful.own(connection, who.owner, "note", spec, who.now, **of_session) if who.has_notes and who.session else []
    )
    material = Material(dated or profile, own.summary if own else None, recent, undigested, said, notes, facts, shared)
    traces = tuple(row.trace for row in (cached, own, *others) if row)
    return Recalled(spec, bool(who.published), profile, material, int(who.pending or 0), traces)


def _said(connection: Connection, query: Any, key: dict[str, Any], request: Request, after: int) -> list[Said]:
    """The end of the session, read in pages until it covers the budget or the turns asked for."""
    if key["session"] is None or request.last_turns == 0:
        return []
    given = key | {
        "agent_id": request.agent_id or "",
        "after": after,
        "skipped": "" if request.include_tools else "tool",
    }
    budget = math.inf if request.max_tokens is None else request.max_tokens
    turns = request.last_turns or math.inf
    rows: list[AnyRow] = []
    size = int(min(64, turns * 4))
    while True:
        page = connection.execute(query, given | {"before": rows[-1].seq if rows else 2**31 - 1, "size": size}).all()
        rows += page
        budget -= (spent := sum(tokens + history.MESSAGE_OVERHEAD for _, body, tokens in page if body["content"]))
        turns -= sum(body["role"] == "user" for _, body, _ in page)
        if len(page) < size or budget < 0 or turns <= 0:
            return history.dialogue([Said(*row) for row in reversed(rows)], include_tools=request.include_tools)
        size = 8 + int(size * min(4, 1.5 * budget / max(spent, 1)))  # enough, if the earlier ones are about as long
