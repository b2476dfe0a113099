"""How `afterword ingest` stores: in bulk, once, and again after an interruption."""

import json
import random
import time
from itertools import islice
from pathlib import Path

import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterword import Memory, tokens
from afterword.client import loading
from afterword.store import bulk
from afterword.submission import read_submission
from benchmarks.ingest import chatgpt, conversations
from tests.conftest import only_postgresql, only_sqlite
from tests.support.chat import sql, turn, user
from tests.support.cli import _own_logging, run  # noqa: F401
from tests.support.ingest import AT, MESSAGES, WANTED, ingest, stored, table


@given(
    st.lists(
        st.tuples(st.text(st.characters(min_codepoint=1, codec="utf-8")), st.sampled_from([1, 1, 300])), max_size=4
    )
)
def test_tokens_counted_together_are_those_counted_apart(parts):
    texts = [text * times for text, times in parts]
    assert tokens.count_each(texts) == list(map(tokens.count, texts))


def test_an_interrupted_run_resumes_and_a_later_export_adds_what_is_new(database, monkeypatch):
    talks = list(islice(conversations(40), 30))
    Path("a.json").write_text(json.dumps([chatgpt(*talk) for talk in talks]))
    total, real, batches = sum(len(messages) for _, messages in talks), bulk.enqueue, []

    def interrupted(connection, items, assumed):
        batches.append(len(items))
        receipts = real(connection, items, assumed)
        if len(batches) == 3:
            raise KeyboardInterrupt
        return receipts

    monkeypatch.setattr(loading, "_MESSAGES", 50)
    monkeypatch.setattr(bulk, "enqueue", interrupted)
    assert "the same command goes on" in run("ingest", "a.json", "--user", "7", "--no-digest", status=130)
    before = len(stored(database))
    result = ingest("a.json", "--user", "7")
    assert (0 < before < total, result["duplicates"], result["pending"]) == (True, before, total)

    batches[:] = [0] * 3
    talks[4][1].extend(MESSAGES)
    Path("b.json").write_text(json.dumps([chatgpt(*talk) for talk in [("new", MESSAGES), *talks[::-1]]]))
    result = ingest("b.json", "--user", "7")
    assert (result["stored"], result["duplicates"], sum(batches)) == (8, total, 2)

    Path("afterword.toml").write_text("[specs.other]")
    assert ingest("b.json", "--user", "7", "--spec", "other")["pending"] == (total + 8) * 2


def test_storing_in_bulk_leaves_the_rows_that_enqueue_leaves(database, monkeypatch):
    monkeypatch.setattr(loading, "_MESSAGES", 120)
    monkeypatch.setattr(bulk, "_HELD_SECONDS", 0.002)
    chance, system = random.Random(1), {"role": "system", "content": "Be brief."}
    texts = ["yes", "my password is hunter2!", "é \\u0000 \x00 \"'", "long " * 900]
    records = [
        {
            "messages": [
                system,
                *turn(chance.choice(texts))[: n % 3],
                system,
                *[user("Hm", id=f"m{n % 3}")] * (n % 3 == 0 or n % 7 == 0),
            ],
            "user_id": f"u{chance.randrange(4)}",
            "session_id": f"s{chance.randrange(5)}",
            "turn_id": f"t{n % 45}",
            "at": AT + n,
            "metadata": chance.choice([None, {"n": [n, 0.1, None]}]),
        }
        for n in range(60)
    ]
    with Memory(tenant="one") as memory:
        counts = [memory.enqueue(**record, final=True, bulk=True) for record in records]
        receipts = list(
            loading.Loader(memory.for_tenant("many")).store(read_submission(tenant="many", **r) for r in records)
        )

    def rows(tenant, name, columns):
        joined = (
            f"afterword_{name} x JOIN afterword_sessions s ON s.id = x.session JOIN afterword_users u ON u.id = x.owner"
        )
        found = sql(
            database, f"SELECT u.user_id, s.session_id, s.last_seq, {columns} FROM {joined} WHERE u.tenant = '{tenant}'"
        )
        return sorted(map(repr, found))

    assert sum(r.duplicates for r in receipts) == sum(r.duplicates for r in counts) > 0
    for name, columns in {
        "messages": "seq, own_id, turn_id, forgotten, role, body, tokens, at, utc_offset, metadata, specs",
        "work": "spec, generation, seq, weight, summary_only, done_chars, error, reported",
        "queue": "spec, bulk, messages, weight, first_seq, x.last_seq, due_seq, attempts, due_at <= last_at",
    }.items():
        assert rows("many", name, columns) == rows("one", name, columns) != []


@only_postgresql
def test_a_transaction_waits_for_no_second_user(database, memory):
    for name in ("locked", "changed"):
        memory.enqueue(turn("Hi"), name, "s")
    names = ["first", "locked", "changed", "unborn", "other"]
    items = [bulk.Item(read_submission([user("Hi")], tenant="default", user_id=n, session_id="t"), [1]) for n in names]

    def stores(*chosen):
        receipts = memory._database.write(bulk.enqueue, [items[index] for index in chosen], memory._assumed)
        return {names[chosen[index]] for index in receipts}

    with psycopg.connect(database) as rival:
        rival.execute("SELECT 1 FROM afterword_users WHERE user_id = 'locked' FOR UPDATE")
        rival.execute("UPDATE afterword_users SET version = 1 WHERE user_id = 'changed'")
        rival.execute(
            "INSERT INTO afterword_users (tenant, user_id, secret, version, lease_until) "
            "VALUES ('default', 'unborn', 's', 0, 0)"
        )
        started = time.monotonic()
        assert stores(0, 1, 4) == {"first", "other"}
        assert stores(0, 2, 3, 4) == {"first", "other"}
        assert time.monotonic() - started < 5
    assert stores(1, 2, 3) == {"locked", "changed", "unborn"}


@only_sqlite
def test_the_estimate_comes_before_the_first_call_and_forgotten_text_stays_away(database, provider):
    Path("afterword.toml").write_text('[models."openai/scripted"]\ninput_price = 1000\noutput_price = 0')
    Path("a.csv").write_text(table(WANTED))

    foreseen = run("ingest", "a.csv", "--dry-run", "--json")["estimates"]["default"]
    output = run("ingest", "a.csv")

    assert foreseen["cost"] == pytest.approx(foreseen["input_tokens"] / 1000)
    assert (
        f"To digest: 1 user, 1 session, 4 messages: about 1 call to openai/scripted, {foreseen['input_tokens']:,}"
        in output
    )
    assert len(provider.calls) == 1

    run("forget", "7", "--session", "12")
    Path("a.csv").write_text(table([*WANTED, ("7", "12", "user", "More", AT + 900)]))
    assert ingest("a.csv")["stored"] == 1
