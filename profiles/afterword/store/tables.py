"""The tables. `owner` is a row of `users`, and so stands for a tenant and a user. Times are epoch seconds.

Partial indexes are declared only in the migrations, since declaring one here would import every dialect.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, MetaData, Row, Table, Text, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import LargeBinary, NullType

LIVE, REBUILT = 0, 1  # the generation of derived rows that readers see, and the one that a rebuild is making

AnyRow = Row[*tuple[Any, ...]]
metadata = MetaData()
Json = JSON(none_as_null=True)
UNEMBEDDED, FAILED = 0, -1
SIGNATURE_BITS = 768


class Now(FunctionElement[float]):
    """The database's clock, which is the only one that a fleet shares."""

    type = Double()
    inherit_cache = True


@compiles(Now, "postgresql")
def _postgresql_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


@compiles(Now)
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


NOW = select(Now())


class HasItem(FunctionElement[bool]):
    """Whether a JSON list of strings holds a string."""

    type = Boolean()
    inherit_cache = True


@compiles(HasItem)
def _has_item(element: HasItem, compiler: Any, **options: Any) -> str:
    items, item = (compiler.process(clause, **options) for clause in element.clauses)
    each = "json_array_elements_text" if compiler.dialect.name == "postgresql" else "json_each"
    return f"EXISTS (SELECT 1 FROM {each}({items}) WHERE value = {item})"


class Bits(FunctionElement[str]):
    """A signature, from its text of ones and zeros."""

    inherit_cache = True


@compiles(Bits)
def _bits(element: Bits, compiler: Any, **options: Any) -> str:
    return f"CAST({compiler.process(element.clauses, **options)} AS bit({SIGNATURE_BITS}))"


def chunks(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """Few enough for the parameters of one statement."""
    return (items[start : start + 500] for start in range(0, len(items), 500))


def _table(name: str, *parts: Any) -> Table:
    # Without AUTOINCREMENT, SQLite would give a deleted row's id to a new one.
    numbered = parts[0].name == "id" and parts[0].autoincrement is True
    return Table(f"afterword_{name}", metadata, *parts, sqlite_autoincrement=numbered)


def _id() -> Column[int]:
    return Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=True)


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _needed(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


users = _table(
    "users",
    _id(),
    _needed("tenant", Text),
    Column("user_id", Text),
    Column("namespace", Text),  # in place of a user: the owner of shared memory, with "" for the whole tenant's
    _needed("secret", Text),  # keys the fingerprints of this user's messages
    _needed("version", Integer),  # counts the writes to this user's profiles
    Column("lease_token", Text),
    _needed("lease_until", Double),
    Index("afterword_users_name", "tenant", "user_id", unique=True),
    Index("afterword_users_namespace", "tenant", "namespace", unique=True),
)

sessions = _table(
    "sessions",
    _id(),
    _needed("owner", BigInteger),
    _needed("session_id", Text),
    _needed("last_seq", Integer),
    _needed("has_forgotten", Boolean),
    Index("afterword_sessions_name", "owner", "session_id", unique=True),
)

messages = _table(
    "messages",
    _id(),
    _needed("owner", BigInteger),
    _needed("session", BigInteger),
    _needed("seq", Integer),
    _needed("message_id", Text),
    _needed("own_id", Boolean),  # whether the client gave message_id
    Column("turn_id", Text),
    _needed("fingerprint", Text),
    _needed("forgotten", Boolean),  # wholly, or some of its words
    Column("masked_fingerprints", Json),  # of what was left of it each time, which a client may load and send again
    _needed("role", Text),
    Column("body", Json),  # NULL once the text is deleted; the fingerprint stays, so a resend is still recognised
    _needed("tokens", Integer),
    _needed("at", Double),
    _needed("utc_offset", Integer),
    Column("agent_id", Text),
    Column("metadata", Json),
    _needed("specs", Json),
    Index("afterword_messages_order", "session", "seq", unique=True),
    Index("afterword_messages_content", "session", "fingerprint"),
    Index("afterword_messages_turn", "session", "turn_id"),
)

# One row for each message that a spec has not digested. With an error it is set aside, and otherwise pending.
work = _table(
    "work",
    _key("session", BigInteger),
    _key("spec", Text),
    _key("generation", Integer),
    _key("seq", Integer),
    _needed("owner", BigInteger),
    _needed("summary_only", Boolean),  # digested before, and read again for a summary that was withheld
    _needed("weight", Integer),  # the tokens that it takes in a prompt
    _needed("queued_at", Double),
    _needed("done_chars", Integer),  # of a message too long for one call
    Column("error", Text),
    Column("detail", Text),  # the provider's own words, which may quote the user
    _needed("reported", Boolean),  # whether a flush has raised for the error
    Column("trace", Text),
    Index("afterword_work_owner", "owner", "spec", "queued_at"),
)

# One row for each session and spec with pending work: its totals, and when it is due.
queue = _table(
    "queue",
    _id(),
    _needed("owner", BigInteger),
    _needed("session", BigInteger),
    _needed("spec", Text),
    _needed("generation", Integer),
    _needed("tenant", Text),
    _needed("bulk", Boolean),
    _needed("messages", Integer),
    _needed("weight", BigInteger),
    _needed("first_seq", Integer),
    _needed("last_seq", Integer),
    _needed("due_seq", Integer),  # messages up to this one wait for nothing
    _needed("first_at", Double),
    _needed("last_at", Double),
    _needed("due_at", Double),
    _needed("retry_at", Double),
    _needed("attempts", Integer),  # failures blamed on the first message
    _needed("strikes", Integer),  # failures in a row that were not blamed on anything
    Column("max_weight", Integer),  # set while a failed batch is being split
    Column("error", Text),
    Index("afterword_queue_session", "owner", "session", "spec", "generation", unique=True),
    Index("afterword_queue_turn", "bulk", "tenant", "due_at"),
    Index("afterword_queue_due", "due_at"),
)

changes = _table(
    "changes",
    _id(),
    _needed("owner", BigInteger),
    _needed("spec", Text),
    _needed("generation", Integer),
    _needed("op", Text),
    _needed("path", Json),
    Column("value", Json),
    _needed("at", Double),
    _needed("message", BigInteger),
    Column("session_id", Text),
    Column("message_id", Text),
    Column("quote", Text),
    Column("basis", Text),
    Column("author", Text),
    Column("item", Text),  # NULL for a change to the profile
    Column("agent_id", Text),
    Column("metadata", Json),
    _needed("version", Integer),
    _needed("superseded", Boolean),  # its message has been digested again by a rebuild that is under way
    Column("dropped", Text),  # the reason, for a proposal that was refused
    Column("model", Text),
    Column("prompt_version", Text),
    _needed("recorded_at", Double),
    Index("afterword_changes_owner", "owner", "spec", "generation", "id"),
    Index("afterword_changes_item", "owner", "item"),
)

# The cached fold of a user's changes: `state` is all of it, and `profile` what fitted the spec at `spec_version`.
profiles = _table(
    "profiles",
    _key("owner", BigInteger),
    _key("spec", Text),
    _key("generation", Integer),
    _needed("profile", Json),
    Column("dated", Json),  # the profile with dates beside its old values, if it has any
    _needed("state", Json),
    _needed("mode", Text),
    _needed("spec_version", Text),
    Column("expires_at", Double),  # of its next value
    Column("holds_until", Double),  # the next moment at which a value expires or becomes old
    _needed("updated_at", Double),
    Column("trace", Text),
    Index("afterword_profiles_due", "spec", "holds_until"),
    Index("afterword_profiles_version", "spec", "spec_version"),
)

summaries = _table(
    "summaries",
    _key("session", BigInteger),
    _key("spec", Text),
    _key("generation", Integer),
    _needed("owner", BigInteger),
    Column("summary", Text),
    _needed("through_seq", Integer),
    Column("asked", Text),  # with history off: the assistant's open question, which the next message may answer
    _needed("at", Double),
    _needed("updated_at", Double),
    Column("trace", Text),
    Index("afterword_summaries_latest", "owner", "spec", "generation", "at"),
)

# What can be found: each item as its changes fold, each summary, and each message for each of its specs.
entries = _table(
    "entries",
    _id(),
    _needed("owner", BigInteger),
    _needed("key", Text),
    _needed("spec", Text),  # "" for what every spec sees
    _needed("generation", Integer),
    _needed("kind", Text),
    _needed("current", Boolean),  # not superseded
    _needed("learned", Boolean),  # from a model, and so subject to its spec's time to live
    _needed("message", BigInteger),  # 0 unless it is one
    _needed("at", Double),
    _needed("first_at", Double),
    _needed("rank", Double),  # its use to an agent that has asked for nothing
    Column("ends_at", Double),
    Column("embedder", Integer),  # its vector's tag; UNEMBEDDED or FAILED without one; NULL if it needs none
    _needed("held_until", Double),  # by whoever is embedding it
    _needed("traits", LargeBinary),  # all else that ranking reads, packed, since a search reads thousands
    Column("vector", LargeBinary),
    Column("session_id", Text),
    Column("text", Text),  # NULL for a message, which is not stored twice
    Column("data", Json),
    Index("afterword_entries_key", "owner", "key", "spec", "generation", unique=True),
    Index("afterword_entries_rank", "owner", "kind", "rank", "id"),
    Index("afterword_entries_embedder", "embedder", "id"),
)

# An FTS5 table on SQLite, and a tsvector under a GIN index on PostgreSQL. The migration makes it, and a row goes with
# its entry.
terms = Table("afterword_terms", MetaData(), Column("rowid", BigInteger), Column("terms", NullType()))

# On PostgreSQL alone, likewise. It is narrow so that all of an owner's can be compared quickly.
signatures = Table(
    "afterword_signatures",
    MetaData(),
    Column("entry", BigInteger),
    Column("owner", BigInteger),
    Column("embedder", Integer),
    Column("shared", Boolean),
    Column("signature", NullType()),
)

state = _table("state", _key("name", Text), _needed("value", Json))

specs = _table(
    "specs",
    _key("name", Text),
    _needed("published", Text),
    Column("ttl_seconds", Double),  # for the view of summaries
    Column("pricing", Json),  # what a worker knows of a call's size and price, for estimates
)

# Who was erased and when, as a hash, so that a job from before then is discarded.
erasures = _table("erasures", _key("hash", Text), _needed("at", Double))

workers = _table(
    "workers",
    _key("id", Text),
    _needed("alive_until", Double),
    _needed("report", Json),
)

# Each worker adds to rows of its own, so that commits do not queue up behind one row.
usage = _table(
    "usage",
    _key("day", Integer),
    _key("tenant", Text),
    _key("spec", Text),
    _key("model", Text),
    _key("worker", Text),
    _needed("calls", BigInteger),
    _needed("input_tokens", BigInteger),
    _needed("output_tokens", BigInteger),
    _needed("cost", Double),
)

# Recent calls to models that have a limit. `cost` is what a call in flight may come to.
calls = _table(
    "calls",
    _id(),
    _needed("model", Text),
    _needed("at", Double),
    _needed("tokens", Integer),
    _needed("cost", Double),
    _needed("held_until", Double),
    Index("afterword_calls_recent", "model", "at"),
)

# Jobs from Redis that could not be stored as messages, kept whole.
rejects = _table(
    "rejects",
    _key("job_id", Text),
    _needed("tenant", Text),
    Column("user_id", Text),
    _needed("payload", Text),
    _needed("error", Text),
    _needed("at", Double),
)

# Who may call the server: keys, the tokens that they mint, browsers' sign-ins and one-time links. No secret is kept.
keys = _table(
    "keys",
    _key("id", Text),
    _needed("hash", Text),
    _needed("root", Text),  # the row that it came from and dies with, or its own id
    _needed("kind", Text),
    _needed("tenant", Text),
    Column("user_id", Text),
    Column("agent_id", Text),
    _needed("name", Text),
    _needed("rights", Json),
    _needed("namespaces", Json),  # what a token may read of shared memory
    _needed("created_at", Double),
    Column("expires_at", Double),
    Index("afterword_keys_hash", "hash", unique=True),
    Index("afterword_keys_root", "root"),
    Index("afterword_keys_user", "tenant", "user_id"),
    Index("afterword_keys_expiry", "expires_at"),
)

# Each tenant's backlog over time, for charts.
samples = _table(
    "samples",
    _key("tenant", Text),
    _key("minute", Integer),
    _needed("pending", Integer),
    _needed("lag_seconds", Double),
)
