"""The first tables, and the two views that agents in any language may read."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _tables()
    _partial_indexes()
    _terms()
    _views()


def _terms() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute("""
            CREATE TABLE afterword_terms (
                rowid bigint PRIMARY KEY REFERENCES afterword_entries ON DELETE CASCADE, terms tsvector NOT NULL)
        """)
        # With a pending list, every search would read all that was written since the last vacuum.
        op.execute("CREATE INDEX afterword_terms_index ON afterword_terms USING gin (terms) WITH (fastupdate = off)")
        op.execute("""
            CREATE TABLE afterword_signatures (
                entry bigint PRIMARY KEY REFERENCES afterword_entries ON DELETE CASCADE, owner bigint NOT NULL,
                embedder integer NOT NULL, shared boolean NOT NULL, signature bit(768) NOT NULL)
        """)
        op.execute("CREATE INDEX afterword_signatures_owner ON afterword_signatures (owner, embedder)")
        return
    op.execute("CREATE VIRTUAL TABLE afterword_terms USING fts5(terms, tokenize=ascii, detail=none, columnsize=0)")
    op.execute("""
        CREATE TRIGGER afterword_entries_deleted AFTER DELETE ON afterword_entries
        BEGIN DELETE FROM afterword_terms WHERE rowid = old.id; END
    """)


def _partial_indexes() -> None:
    op.execute("CREATE INDEX afterword_work_failed ON afterword_work (owner) WHERE error IS NOT NULL")
    op.execute("CREATE INDEX afterword_messages_kept ON afterword_messages (at, id) WHERE body IS NOT NULL")


def _views() -> None:
    postgresql = op.get_bind().dialect.name == "postgresql"
    time = "to_timestamp({})" if postgresql else "strftime('%Y-%m-%dT%H:%M:%SZ', {}, 'unixepoch')"
    now = "date_part('epoch', statement_timestamp())" if postgresql else "(julianday('now') - 2440587.5) * 86400"
    profile = "CAST(p.profile AS jsonb)" if postgresql else "p.profile"
    op.execute(f"""
        CREATE VIEW afterword_current_profiles AS
        SELECT u.tenant, u.user_id, p.spec,
               CASE WHEN p.expires_at IS NULL OR p.expires_at > {now} THEN {profile} END AS profile,
               {time.format("p.updated_at")} AS updated_at
        FROM afterword_profiles p JOIN afterword_users u ON u.id = p.owner
        WHERE p.generation = 0
    """)
    op.execute(f"""
        CREATE VIEW afterword_current_summaries AS
        SELECT u.tenant, u.user_id, s.session_id, m.spec, m.summary,
               {time.format("m.at")} AS last_message_at, {time.format("m.updated_at")} AS updated_at
        FROM afterword_summaries m
        JOIN afterword_sessions s ON s.id = m.session JOIN afterword_users u ON u.id = m.owner
        LEFT JOIN afterword_specs c ON c.name = m.spec
        WHERE m.generation = 0 AND m.summary IS NOT NULL AND (c.ttl_seconds IS NULL OR m.at + c.ttl_seconds > {now})
    """)


def _tables() -> None:
    op.create_table(
        "afterword_calls",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=True, nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("tokens", sa.Integer(), nullable=False),
        sa.Column("cost", sa.Double(), nullable=False),
        sa.Column("held_until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("afterword_calls_recent", "afterword_calls", ["model", "at"])
    op.create_table(
        "afterword_changes",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=True, nullable=False),
        sa.Column("owner", sa.BigInteger(), nullable=False),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("op", sa.Text(), nullable=False),
        sa.Column("path", sa.JSON(), nullable=False),
        sa.Column("value", sa.JSON().with_variant(sa.Text(), "sqlite")),  # or SQLite would round a bare number
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("message", sa.BigInteger(), nullable=False),
        sa.Column("session_id", sa.Text()),
        sa.Column("message_id", sa.Text()),
        sa.Column("quote", sa.Text()),
        sa.Column("basis", sa.Text()),
        sa.Column("author", sa.Text()),
        sa.Column("item", sa.Text()),
        sa.Column("agent_id", sa.Text()),
        sa.Column("metadata", sa.JSON()),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("superseded", sa.Boolean(), nullable=False),
        sa.Column("dropped", sa.Text()),
        sa.Column("model", sa.Text()),
        sa.Column("prompt_version", sa.Text()),
        sa.Column("recorded_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("afterword_changes_item", "afterword_changes", ["owner", "item"])
    op.create_index("afterword_changes_owner", "afterword_changes", ["owner", "spec", "generation", "id"])
    op.create_table(
        "afterword_entries",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=True, nullable=False),
        sa.Column("owner", sa.BigInteger(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("current", sa.Boolean(), nullable=False),
        sa.Column("learned", sa.Boolean(), nullable=False),
        sa.Column("message", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("first_at", sa.Double(), nullable=False),
        sa.Column("rank", sa.Double(), nullable=False),
        sa.Column("ends_at", sa.Double()),
        sa.Column("embedder", sa.Integer()),
        sa.Column("held_until", sa.Double(), nullable=False),
        sa.Column("traits", sa.LargeBinary(), nullable=False),
        sa.Column("vector", sa.LargeBinary()),
        sa.Column("session_id", sa.Text()),
        sa.Column("text", sa.Text()),
        sa.Column("data", sa.JSON()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("afterword_entries_embedder", "afterword_entries", ["embedder", "id"])
    op.create_index("afterword_entries_key", "afterword_entries", ["owner", "key", "spec", "generation"], unique=True)
    op.create_index("afterword_entries_rank", "afterword_entries", ["owner", "kind", "rank", "id"])
    op.create_table(
        "afterword_erasures",
        sa.Column("hash", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("hash"),
        sqlite_autoincrement=False,
    )
    op.create_table(
        "afterword_keys",
        sa.Column("id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("root", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("user_id", sa.Text()),
        sa.Column("agent_id", sa.Text()),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("rights", sa.JSON(), nullable=False),
        sa.Column("namespaces", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=False,
    )
    op.create_index("afterword_keys_expiry", "afterword_keys", ["expires_at"])
    op.create_index("afterword_keys_hash", "afterword_keys", ["hash"], unique=True)
    op.create_index("afterword_keys_root", "afterword_keys", ["root"])
    op.create_index("afterword_keys_user", "afterword_keys", ["tenant", "user_id"])
    op.create_table(
        "afterword_messages",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=True, nullable=False),
        sa.Column("owner", sa.BigInteger(), nullable=False),
        sa.Column("session", sa.BigInteger(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("message_id", sa.Text(), nullable=False),
        sa.Column("own_id", sa.Boolean(), nullable=False),
        sa.Column("turn_id", sa.Text()),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("forgotten", sa.Boolean(), nullable=False),
        sa.Column("masked_fingerprints", sa.JSON()),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("body", sa.JSON()),
        sa.Column("tokens", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("utc_offset", sa.Integer(), nullable=False),
        sa.Column("agent_id", sa.Text()),
        sa.Column("metadata", sa.JSON()),
        sa.Column("specs", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("afterword_messages_content", "afterword_messages", ["session", "fingerprint"])
    op.create_index("afterword_messages_order", "afterword_messages", ["session", "seq"], unique=True)
    op.create_index("afterword_messages_turn", "afterword_messages", ["session", "turn_id"])
    op.create_table(
        "afterword_profiles",
        sa.Column("owner", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("spec", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("generation", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("profile", sa.JSON(), nullable=False),
        sa.Column("dated", sa.JSON()),
        sa.Column("state", sa.JSON(), nullable=False),
        sa.Column("mode", sa.Text(), nullable=False),
        sa.Column("spec_version", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Double()),
        sa.Column("holds_until", sa.Double()),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.Column("trace", sa.Text()),
        sa.PrimaryKeyConstraint("owner", "spec", "generation"),
        sqlite_autoincrement=False,
    )
    op.create_index("afterword_profiles_due", "afterword_profiles", ["spec", "holds_until"])
    op.create_index("afterword_profiles_version", "afterword_profiles", ["spec", "spec_version"])
    op.create_table(
        "afterword_queue",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=True, nullable=False),
        sa.Column("owner", sa.BigInteger(), nullable=False),
        sa.Column("session", sa.BigInteger(), nullable=False),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("bulk", sa.Boolean(), nullable=False),
        sa.Column("messages", sa.Integer(), nullable=False),
        sa.Column("weight", sa.BigInteger(), nullable=False),
        sa.Column("first_seq", sa.Integer(), nullable=False),
        sa.Column("last_seq", sa.Integer(), nullable=False),
        sa.Column("due_seq", sa.Integer(), nullable=False),
        sa.Column("first_at", sa.Double(), nullable=False),
        sa.Column("last_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("retry_at", sa.Double(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("strikes", sa.Integer(), nullable=False),
        sa.Column("max_weight", sa.Integer()),
        sa.Column("error", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("afterword_queue_due", "afterword_queue", ["due_at"])
    op.create_index(
        "afterword_queue_session", "afterword_queue", ["owner", "session", "spec", "generation"], unique=True
    )
    op.create_index("afterword_queue_turn", "afterword_queue", ["bulk", "tenant", "due_at"])
    op.create_table(
        "afterword_rejects",
        sa.Column("job_id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("user_id", sa.Text()),
        sa.Column("payload", sa.Text(), nullable=False),
        sa.Column("error", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("job_id"),
        sqlite_autoincrement=False,
    )
    op.create_table(
        "afterword_samples",
        sa.Column("tenant", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("minute", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("pending", sa.Integer(), nullable=False),
        sa.Column("lag_seconds", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "minute"),
        sqlite_autoincrement=False,
    )
    op.create_table(
        "afterword_sessions",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=True, nullable=False),
        sa.Column("owner", sa.BigInteger(), nullable=False),
        sa.Column("session_id", sa.Text(), nullable=False),
        sa.Column("last_seq", sa.Integer(), nullable=False),
        sa.Column("has_forgotten", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("afterword_sessions_name", "afterword_sessions", ["owner", "session_id"], unique=True)
    op.create_table(
        "afterword_specs",
        sa.Column("name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("published", sa.Text(), nullable=False),
        sa.Column("ttl_seconds", sa.Double()),
        sa.Column("pricing", sa.JSON()),
        sa.PrimaryKeyConstraint("name"),
        sqlite_autoincrement=False,
    )
    op.create_table(
        "afterword_state",
        sa.Column("name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("value", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
        sqlite_autoincrement=False,
    )
    op.create_table(
        "afterword_summaries",
        sa.Column("session", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("spec", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("generation", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("owner", sa.BigInteger(), nullable=False),
        sa.Column("summary", sa.Text()),
        sa.Column("through_seq", sa.Integer(), nullable=False),
        sa.Column("asked", sa.Text()),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.Column("trace", sa.Text()),
        sa.PrimaryKeyConstraint("session", "spec", "generation"),
        sqlite_autoincrement=False,
    )
    op.create_index("afterword_summaries_latest", "afterword_summaries", ["owner", "spec", "generation", "at"])
    op.create_table(
        "afterword_usage",
        sa.Column("day", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("tenant", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("spec", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("model", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("worker", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("calls", sa.BigInteger(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
        sa.Column("cost", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("day", "tenant", "spec", "model", "worker"),
        sqlite_autoincrement=False,
    )
    op.create_table(
        "afterword_users",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=True, nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("user_id", sa.Text()),
        sa.Column("namespace", sa.Text()),
        sa.Column("secret", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("lease_token", sa.Text()),
        sa.Column("lease_until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("afterword_users_name", "afterword_users", ["tenant", "user_id"], unique=True)
    op.create_index("afterword_users_namespace", "afterword_users", ["tenant", "namespace"], unique=True)
    op.create_table(
        "afterword_work",
        sa.Column("session", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("spec", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("generation", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("seq", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("owner", sa.BigInteger(), nullable=False),
        sa.Column("summary_only", sa.Boolean(), nullable=False),
        sa.Column("weight", sa.Integer(), nullable=False),
        sa.Column("queued_at", sa.Double(), nullable=False),
        sa.Column("done_chars", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("detail", sa.Text()),
        sa.Column("reported", sa.Boolean(), nullable=False),
        sa.Column("trace", sa.Text()),
        sa.PrimaryKeyConstraint("session", "spec", "generation", "seq"),
        sqlite_autoincrement=False,
    )
    op.create_index("afterword_work_owner", "afterword_work", ["owner", "spec", "queued_at"])
    op.create_table(
        "afterword_workers",
        sa.Column("id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("alive_until", sa.Double(), nullable=False),
        sa.Column("report", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=False,
    )
