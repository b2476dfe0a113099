"""What the speed benchmarks find in the store: one user made by the real pipeline, and a crowd made in SQL."""

from afterword_worker import Worker
from tests.support.chat import sql, turn
from tests.support.provider import MODEL, Provider, fact, link, reply

SIZES = {"usual": 1, "tenfold": 10}
_SYLLABLES = ("ba", "do", "fi", "gu", "ke", "lo", "mi", "nu", "pa", "ri")


def word(number):
    """A made-up word that is no form of another number's."""
    return "".join(_SYLLABLES[int(digit)] for digit in f"{number:04}"[::-1]) + "van"


def talk(numbers):
    """An even number's turn names a pastime, and an odd one's a visit."""
    said = (
        f"I visited the {word(n).title()} museum with my sister. We stayed until it closed, and had dinner nearby."
        if n % 2
        else f"I enjoy {word(n)} on weekends, mostly with friends from work. It takes my mind off the week."
        for n in numbers
    )
    return [message for text in said for message in turn(text, "That sounds like fun. " * 6)]


def _learned(call):
    pastimes = [said.split()[2] for said in call.said if said.startswith("I enjoy")]
    museums = [said.split()[3] for said in call.said if said.startswith("I visited")]
    return reply(
        "They talked about pastimes. " * 20,
        profile={"interests": pastimes},
        facts=[fact(f"Visited the {name} museum with their sister", topics="outings") for name in museums],
        entities=[{"name": name, "type": "museum"} for name in museums[::5]],
        relations=[link("user", "visited", name) for name in museums[::5]],
    )


def add_user(memory, url, user, scale=1):
    """5 sessions of 10 turns, 25 profile items, 25 facts, 5 entities and 5 remembered texts. `scale` multiplies all
    but the sessions.
    """
    with Provider(_learned, False) as provider, Worker(url, model=MODEL, api_base=provider.url, embedder="none"):
        for session in range(5):
            memory.enqueue(talk(range(session * 10 * scale, (session + 1) * 10 * scale)), user, f"s{session}")
        memory.flush(timeout=300)
    learned = memory.profile(user)["interests"], memory.memories(user, limit=1000).items
    assert list(map(len, learned)) == [25 * scale] * 2
    for number in range(5 * scale):
        memory.remember(f"Wants the {word(5000 + number)} report as a spreadsheet", user, id=f"text{number}")


def fill(url, users, messages_each, facts_each=0):
    """On PostgreSQL, users `filler1` and up with one digested session `s1`, a summary, and the first user's profile
    and facts. A million calls of `enqueue` would take longer than any benchmark.
    """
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
        """INSERT INTO afterword_entries
               (owner, key, spec, generation, kind, current, learned, message, at, first_at, rank, held_until, traits,
                text, data)
           SELECT u.id, key, spec, generation, kind, current, learned, message, at, first_at, rank, held_until, traits,
                  text, data
           FROM afterword_users u, (SELECT * FROM afterword_entries WHERE kind = 'fact' ORDER BY id LIMIT :facts) e
           WHERE u.user_id LIKE 'filler%' ORDER BY u.id""",
        "ANALYZE",
    ]
    for statement in statements:
        sql(url, statement, users=users, each=messages_each, facts=facts_each)
