"""Writing the search index. All of it can be made again from changes, summaries and messages.

Terms are stored as hashes under their owner's key. So a lookup reads one owner's postings however many others there
are, no query can be read as syntax, and what an index keeps of deleted rows holds no text.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from hashlib import blake2b
from struct import Struct
from typing import Any

from sqlalchemy import ColumnElement, Connection, Text, and_, bindparam, cast, delete, exists, insert, literal, select

from afterword.knowledge.fold import Entry
from afterword.profile.words import questions
from afterword.search.terms import keywords, label, metadata_labels
from afterword.spec import Published
from afterword.store import tables as t
from afterword.store.owners import upsert
from afterword.store.tables import LIVE, UNEMBEDDED, AnyRow, chunks

CATCH_UP = 1000  # messages in one transaction
_MAX_TERMS = 20_000  # a tsvector holds a megabyte
_USUAL: dict[str, Any] = dict.fromkeys(("ends_at", "vector", "session_id"))
_USUAL |= {"current": True, "learned": False, "message": 0, "held_until": 0}
TRAITS = {
    "session": "q",
    "seq": "i",
    "size": "i",
    "about": "d",
    "at": "d",
    "asks": "?",
    "learned": "?",
}  # struct's codes
_pack = Struct("<" + "".join(TRAITS.values())).pack
_COLUMNS = frozenset(t.entries.c.keys())
_NEW_TERMS = insert(t.terms)
_THESE = and_(*(t.entries.c[name] == bindparam(name) for name in ("owner", "spec", "generation")))
_THESE &= t.entries.c.key.in_(bindparam("keys", expanding=True))
_TAKE_OUT = delete(t.entries).where(_THESE).returning(*t.entries.c["key", "text", "embedder", "vector"])
_SPOKEN = and_(t.messages.c.role.in_([literal("user"), literal("assistant")]), t.messages.c.tokens > 0)
_MESSAGES = (
    select(*t.messages.c["id", "session", "seq", "role", "body", "at", "agent_id", "metadata", "specs"])
    .add_columns(t.sessions.c.session_id)
    .join_from(t.messages, t.sessions, t.sessions.c.id == t.messages.c.session)
    .where(t.messages.c.body.is_not(None), _SPOKEN)
)
_BEGUN = select(t.messages.c.at).where(t.messages.c.session == t.sessions.c.id, t.messages.c.seq == 1).scalar_subquery()
_LATEST = (
    select(t.messages.c.agent_id, t.messages.c.metadata)
    .where(t.messages.c.session == bindparam("session"))
    .where(t.messages.c.agent_id.is_not(None) | t.messages.c.metadata.is_not(None))
    .order_by(t.messages.c.seq.desc())
    .limit(100)
)
_SUMMARY = (
    select(t.summaries.c.summary, t.summaries.c.at, t.sessions.c.session_id, _BEGUN.label("first_at"))
    .join(t.sessions, t.sessions.c.id == t.summaries.c.session)
    .where(t.summaries.c.session == bindparam("session"), t.summaries.c.spec == bindparam("spec"))
    .where(t.summaries.c.generation == LIVE, t.summaries.c.summary != "")
)
_UNINDEXED = (
    _MESSAGES.join(t.work, and_(t.work.c.session == t.messages.c.session, t.work.c.seq == t.messages.c.seq))
    .where(t.work.c.owner == bindparam("owner"), t.work.c.spec == bindparam("spec"), t.work.c.generation == LIVE)
    .where(
        ~exists().where(
            t.entries.c.owner == t.work.c.owner,
            t.entries.c.key == "m" + cast(t.messages.c.id, Text),
            t.entries.c.spec == t.work.c.spec,
        )
    )
    .limit(bindparam("size"))
)


def hashed(owner: AnyRow, terms: Iterable[str]) -> list[str]:
    keyed, prefix = blake2b(key=owner.secret.encode(), digest_size=6), f"{owner.id:x}x"
    made = []
    for term in terms:
        (digest := keyed.copy()).update(term.encode())  # half the work of keying each anew
        made.append(prefix + digest.hexdigest())
    return made


def replace(
    connection: Connection, owner: AnyRow, spec: str, generation: int, keys: Sequence[str], made: Sequence[Entry]
) -> None:
    """Put `made` in the place of the entries with `keys`. An unchanged text keeps its vector."""
    given = {"owner": owner.id, "spec": spec, "generation": generation, "keys": keys}
    old = {(row.key, row.text): row for row in connection.execute(_TAKE_OUT, given) if row.vector}
    kept = {row.key: row._asdict() for entry in made if (row := old.get((entry.key, entry.text)))}
    ids = _add(connection, owner, spec, generation, made, kept)
    sign(connection, {ids[key]: row["vector"] for key, row in kept.items()})


def sign(connection: Connection, vectors: dict[int, bytes]) -> None:
    """For entries that have just got their vectors in this transaction. Only PostgreSQL searches by signatures."""
    if vectors and connection.dialect.name == "postgresql":
        from afterword.search.vectors import signature

        connection.execute(_sign(), [{"id": number, "bits": signature(vector)} for number, vector in vectors.items()])


@cache
def _sign() -> Any:
    of = select(
        *t.entries.c["id", "owner", "embedder"], t.users.c.namespace.is_not(None), t.Bits(bindparam("bits", type_=Text))
    )
    of = of.join_from(t.entries, t.users, t.users.c.id == t.entries.c.owner).where(t.entries.c.id == bindparam("id"))
    new = upsert("postgresql", t.signatures).from_select(list(t.signatures.c), of)
    fresh = {name: new.excluded[name] for name in ("embedder", "signature")}
    return new.on_conflict_do_update(index_elements=["entry"], set_=fresh)


def add_messages(connection: Connection, owner: AnyRow, spec: str, rows: Iterable[Any], session: Any = None) -> None:
    """Those that are there already are passed over. `session` has the session of rows that do not."""
    made = []
    for row in rows:
        if row.role in ("user", "assistant") and (text := row.body["content"]):
            where = session or row
            labels = [label("session", where.session_id), *metadata_labels(row.metadata)]
            labels += [label("agent", row.agent_id)] if row.agent_id else []
            columns = {"session": where.session, "seq": row.seq, "message": row.id, "text": None}
            columns["asks"] = bool(questions(text[-8:]))
            made.append(Entry(f"m{row.id}", "message", spoken(row.body), row.at, None, labels, columns))
    _add(connection, owner, spec, LIVE, made, {})


def spoken(body: dict[str, Any]) -> str:
    """A message as it is searched: under its speaker's name, where it has one."""
    return f"{body['name']}: {body['content']}" if "name" in body else str(body["content"])


def is_behind(connection: Connection, owner: int, spec: str) -> bool:
    return connection.execute(_UNINDEXED, {"owner": owner, "spec": spec, "size": 1}).first() is not None


def catch_up(connection: Connection, owner: AnyRow, spec: str) -> int:
    """A batch's commit indexes its messages. This does so for some that have not been digested yet."""
    rows = connection.execute(_UNINDEXED, {"owner": owner.id, "spec": spec, "size": CATCH_UP}).all()
    add_messages(connection, owner, spec, rows)
    return len(rows)


def renew_messages(
    connection: Connection, owner: AnyRow, specs: Iterable[Published], *which: ColumnElement[bool]
) -> None:
    names = [spec.name for spec in specs if spec.history]
    query = _MESSAGES.where(t.sessions.c.owner == owner.id, *which)
    ids = connection.scalars(query.with_only_columns(t.messages.c.id).order_by(t.messages.c.id)).all()
    for some in chunks(ids):
        rows = connection.execute(_MESSAGES.where(t.messages.c.id.in_(some))).all()
        for name in names:
            add_messages(connection, owner, name, [row for row in rows if name in row.specs])


def drop_messages(connection: Connection, owner: int, ids: Sequence[int]) -> None:
    for some in chunks(ids):
        keys = t.entries.c.key.in_([f"m{number}" for number in some])
        connection.execute(delete(t.entries).where(t.entries.c.owner == owner, keys, t.entries.c.kind == "message"))


def renew_summary(connection: Connection, owner: AnyRow, spec: str, session: int) -> None:
    key, made = f"summary_{session}", []
    if row := connection.execute(_SUMMARY, {"session": session, "spec": spec}).first():
        labels, data = [label("session", row.session_id)], {"session_id": row.session_id}
        for agent, metadata in connection.execute(_LATEST, {"session": session}):
            labels += [*[label("agent", agent or "")] * bool(agent), *metadata_labels(metadata)]
        made = [Entry(key, "summary", row.summary, row.at, data, labels, {"learned": True, "first_at": row.first_at})]
    replace(connection, owner, spec, LIVE, [key], made)


@cache
def _new(dialect: str) -> Any:
    return upsert(dialect, t.entries).on_conflict_do_nothing().returning(t.entries.c.id, t.entries.c.key)


def _add(
    connection: Connection, owner: AnyRow, spec: str, generation: int, made: Sequence[Entry], kept: dict[str, Any]
) -> dict[str, int]:
    common = _USUAL | {"owner": owner.id, "spec": spec, "generation": generation}
    rows, terms = [], {}
    for entry in made:
        found = keywords(" ".join([entry.text, *(entry.data or {}).get("topics", ())]))
        terms[entry.key] = " ".join(hashed(owner, list(dict.fromkeys([*entry.labels, *found]))[:_MAX_TERMS]))
        row: dict[str, Any] = dict.fromkeys(("at", "first_at", "rank"), entry.at)
        row |= {"key": entry.key, "kind": entry.kind, "text": entry.text, "data": entry.data} | entry.columns
        traits = {"about": entry.at, "size": len(found)} | row
        row = {name: value for name, value in row.items() if name in _COLUMNS}
        row["traits"] = _pack(*(traits.get(name, 0) for name in TRAITS))
        is_sought = generation == LIVE and entry.kind != "relation" and row.get("current", True)
        rows.append(common | row | {"embedder": UNEMBEDDED if is_sought else None} | kept.get(entry.key, {}))
    added = {key: number for number, key in connection.execute(_new(connection.dialect.name), rows)} if rows else {}
    if added:
        connection.execute(_NEW_TERMS, [{"rowid": number, "terms": terms[key]} for key, number in added.items()])
    return added
