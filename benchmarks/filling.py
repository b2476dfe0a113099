"""A large PostgreSQL store, made in SQL because a million calls of `enqueue` would take longer than any benchmark."""

from tests.support.chat import sql


def fill(url, users, messages_each):
    """Users `filler1` and up, each with one digested session `s1`, a summary and a profile."""
    statements = [
        """INSERT INTO afterword_users (tenant, user_id, secret, lease_until, version)
           SELECT 'default', 'filler' || n, md5(n::text), 0, 0 FROM generate_series(1, :users) n""",
        """INSERT INTO afterword_sessions (owner, session_id, last_seq, has_forgotten)
           SELECT id, 's1', :each, false FROM afterword_users WHERE user_id LIKE 'filler%'""",
        """INSERT INTO afterword_messages
               (owner, session, seq, message_id, own_id, fingerprint, role, body, tokens, at, utc_offset, specs,
                forgotten)
           SELECT s.owner, s.id, n, md5(s.id || '-' || n), false, left(md5(n || '-' || s.id), 24), role,
                  json_build_object('role', role, 'content', repeat('Some words of a chat. ', 5)), 30, 1.7e9, 0,
                  '["default"]', false
           FROM afterword_sessions s JOIN afterword_users u ON u.id = s.owner AND u.user_id LIKE 'filler%',
                generate_series(1, :each) n, LATERAL (SELECT (ARRAY['assistant', 'user'])[n % 2 + 1] AS role) r""",
        """INSERT INTO afterword_summaries (session, spec, generation, owner, summary, through_seq, at, updated_at)
           SELECT s.id, 'default', 0, s.owner, repeat('They talked about pastimes. ', 16), :each, 1.7e9, 1.7e9
           FROM afterword_sessions s JOIN afterword_users u ON u.id = s.owner AND u.user_id LIKE 'filler%'""",
        """INSERT INTO afterword_profiles (owner, spec, generation, profile, state, mode, spec_version, updated_at)
           SELECT u.id, spec, generation, profile, state, mode, spec_version, updated_at
           FROM afterword_users u, (SELECT * FROM afterword_profiles ORDER BY owner LIMIT 1) p
           WHERE u.user_id LIKE 'filler%'""",
        "ANALYZE",
    ]
    for statement in statements:
        sql(url, statement, users=users, each=messages_each)
