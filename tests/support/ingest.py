"""One small conversation as a table, and what `afterword ingest` has stored."""

import csv
import io
import json
from datetime import UTC, datetime

from tests.support.chat import sql
from tests.support.cli import run

AT = datetime(2024, 3, 1, 9, 30, tzinfo=UTC).timestamp()
SAID = [("user", 'I\'m Zoë; hi,\n"you"'), ("assistant", "Hello!"), ("user", "yes"), ("assistant", "Noted.")]
MESSAGES = [(f"m{n}", role, text, AT + 60 * n) for n, (role, text) in enumerate(SAID)]
WANTED = [("7", "12", role, text, at) for _, role, text, at in MESSAGES]
HEADER = ["user", "session", "role", "text", "time"]


def ingest(*arguments, status=0):
    return run("ingest", *arguments, "--no-digest", "--json", status=status)


def stored(database):
    rows = sql(
        database,
        "SELECT u.user_id, s.session_id, m.role, CAST(m.body AS TEXT), m.at FROM afterword_messages m "
        "JOIN afterword_sessions s ON s.id = m.session JOIN afterword_users u ON u.id = m.owner ORDER BY 1, 2, m.seq",
    )
    return [(who, session, role, json.loads(body)["content"], at) for who, session, role, body, at in rows]


def table(rows, header=HEADER, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows([header, *rows])
    return text.getvalue()
