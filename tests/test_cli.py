"""The command line."""

import json
import os
from pathlib import Path
from unittest.mock import Mock

import pytest
from click.testing import CliRunner
from rich.cells import cell_len

from afterword import Estimate, tokens
from afterword.text import to_json
from afterword_worker.cli import main
from afterword_worker.cli.estimates import described
from afterword_worker.cli.output import table
from tests.conftest import only_sqlite
from tests.support.chat import contents, turn, user
from tests.support.cli import _own_logging, lines, run  # noqa: F401
from tests.support.processes import WorkerProcess
from tests.support.provider import Error, fact, link, reply

CHAT = turn("I'm Zoë. I live in Turin.", "Hello!") + turn("yes") + turn("yes")


def records(**more):
    return [
        {"user_id": "ada", "session_id": "chat", "messages": CHAT[start : start + 2], **more} for start in (0, 2, 4)
    ]


def test_ingest_digests_prints_and_adds_nothing_the_second_time(database, provider):
    provider.script = lambda call: reply("Zoë said hello.", profile={"name": "Zoë", "occupation": "pilot"})
    Path("chat.json").write_text(json.dumps(CHAT))

    first = run("ingest", "chat.json", "--user", "ada")
    second = run("ingest", "chat.json", "--user", "ada", "--json")

    assert all(
        part in first for part in ("Stored 6 messages.", "name  Zoë  “I'm Zoë.”", "Zoë said hello.", "1 proposal")
    )
    assert (second["stored"], second["duplicates"], second["profile"], len(provider.calls)) == (
        0,
        6,
        {"name": "Zoë"},
        1,
    )
    assert "occupation  pilot  the user did not write it" in run("show", "ada", "--dropped")

    Path("chat.json").write_text(json.dumps(CHAT + turn("More")))
    assert run("ingest", "chat.json", "--user", "ada", "--json")["stored"] == 2


@only_sqlite
@pytest.mark.parametrize(
    "data",
    [
        json.dumps(CHAT, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(CHAT, ensure_ascii=False).encode("utf-16"),
        json.dumps({"messages": CHAT, "title": "ignored"}).encode(),
        json.dumps([{"Role": item["role"].title(), "Content": item["content"]} for item in CHAT]).encode(),
        json.dumps(records()).encode(),
        lines(CHAT).encode(),
        ("\n" + lines(records()).replace("\n", "\r\n\r\n")).encode(),
        b"".join(lines([record]).encode("utf-8-sig") for record in records()),
    ],
    ids=range(8),
)
def test_every_way_of_saving_a_conversation_reads_the_same(database, provider, data):
    Path("chat.json").write_bytes(data)
    for _ in range(2):
        run("ingest", "chat.json", "--user", "ada")

    assert run("show", "ada", "--json")["messages"] == CHAT
    assert len(provider.calls) == 1


@only_sqlite
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "bad.json: cannot be read: No such file"),
        (b"", "bad.json: holds no messages"),
        (b"user: hello", "bad.json, line 1: not valid JSON: Expecting value at line 1, column 1"),
        (b"PK\x03\x04\xff\xfe", "bad.json: the zip is cut short"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"name": "package"}', "bad.json, line 1: the message has no role and is of no known format"),
        (b"[1, 2]", "bad.json, line 1, item 1: expected chat messages"),
        (lines(CHAT).encode(), "bad.json, line 1: no user_id; say whose conversation this is with --user"),
        (lines([user("a"), {"role": "robot"}]).encode(), "bad.json, line 2: the message has the unknown role 'robot'"),
        (lines([*records(), {"user_id": "", "messages": CHAT}]).encode(), "bad.json, line 4: user_id is empty"),
        (lines(records(timestamp="last week")).encode(), "bad.json, line 1: at is not a time"),
        (lines(records(spec="tutor")).encode(), "unknown spec 'tutor'"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_named_and_the_good_one_goes_in(database, data, message):
    Path("good.json").write_text(json.dumps(records()))
    if data is not None:
        Path("bad.json").write_bytes(data)

    assert message in run("ingest", "bad.json", "good.json", "--no-digest", status=2)
    assert run("show", "ada", "--session", "chat", "--json")["messages"] == CHAT


@only_sqlite
def test_ingest_without_a_model_stores_nothing_and_shows_the_choices(database):
    Path("chat.json").write_text(json.dumps(records()))
    refusal = run("ingest", "chat.json", status=2)
    assert "ollama/" in refusal
    assert "--no-digest" in refusal
    assert run("status", "--json")["pending"] == 0

    assert "They wait for a worker" in run("ingest", "chat.json", "--no-digest")
    assert run("status", "--json")["pending"] == 6


@only_sqlite
def test_ingest_with_a_bad_key_keeps_the_messages_for_the_next_run(database, provider):
    Path("chat.json").write_text(json.dumps(records()))
    provider.replies.append(Error(401))

    assert "the API key is missing or wrong" in run("ingest", "chat.json", status=1)
    assert "the API key is missing or wrong" in run("status")
    assert run("ingest", "chat.json", "--json")["summary"] == "They talked."


def test_a_dry_run_shows_the_prompt_that_is_then_sent(provider):
    Path("chat.json").write_text(json.dumps(records(at="2026-01-01T10:00:00Z")))

    text, shown = run("ingest", "chat.json", "--dry-run"), run("ingest", "chat.json", "--dry-run", "--json")
    assert not Path("afterword.db").exists()
    assert not provider.calls
    run("ingest", "chat.json")

    (call,) = provider.calls
    assert shown["calls"][0]["messages"] == call.body["messages"]
    assert shown["input_tokens"] == sum(map(tokens.count, (call.system, call.user, to_json(call.schema))))
    assert call.user in text
    assert f"1 call, {shown['input_tokens']} input tokens" in text


def test_with_redis_ingest_leaves_the_digesting_to_a_worker_process(database, provider, redis_server):
    Path("chat.json").write_text(json.dumps(records()))

    assert "The workers will digest them" in run("ingest", "chat.json", "--tenant", "acme")
    state = run("status", "--json")
    assert (state["pending"], state["failed"], provider.calls) == (6, 0, [])
    assert "6 messages pending, due now; no live worker" in run("show", "ada", "--tenant", "acme")
    with WorkerProcess("--burst") as worker:
        assert worker.wait(60) == 0
        events = [json.loads(line)["event"] for line in worker.log.splitlines()]

    assert events == ["serving", "digested"]
    assert run("show", "ada", "--tenant", "acme", "--json")["summary"] == "They talked."
    assert run("status", "--tenant", "other", "--json")["usage"] == []
    assert "acme    default  openai/scripted  1" in run("status")


@only_sqlite
def test_show_writes_stored_text_as_text(memory):
    said = "\x1b[2J\x9b[bold]hi[/bold] :smile: \u202e"
    memory.enqueue(user(said), "ada", "s1")

    text = run("show", "ada", "--session", "s1")

    assert r"\x1b[2J\x9b[bold]hi[/bold] :smile: \u202e" in text
    assert "1 message pending, due in " in text
    assert contents(run("show", "ada", "--session", "s1", "--json")["messages"]) == [said]


def test_migrate(database):
    assert "is now up to date" in run("migrate")
    assert "was already up to date" in run("migrate")


def test_a_file_that_is_no_database(monkeypatch):
    Path("afterword.db").write_text("not a database" * 100)
    assert "file is not a database" in run("status", status=1)


@only_sqlite
def test_messages_that_name_their_users_are_kept_apart(database, provider):
    rows = [
        user("I'm Ada", user_id="ada", session_id="a"),
        user("I'm Bo", user_id="bo"),
        user("Bye", user_id="ada", session_id="a"),
    ]
    Path("table.jsonl").write_text(lines(rows))
    run("ingest", "table.jsonl", "--user", "ada")

    assert contents(run("show", "ada", "--json")["messages"]) == ["I'm Ada", "Bye"]
    assert contents(run("show", "bo", "--json")["messages"]) == ["I'm Bo"]


@only_sqlite
def test_correcting_and_erasing_from_the_command_line(database, provider):
    provider.script = lambda call: reply(profile={"name": "Zoë", "location": "Turin"})
    Path("chat.json").write_text(json.dumps(records(at="2020-01-01T10:00:00Z")))
    run("ingest", "chat.json")

    assert "last said 2020-01-01" in run("show", "ada", "--stale")
    assert run("set", "ada", "location", "Oslo", "--pin", "--by", "ann") == "location: Oslo, pinned (version 2)\n"
    assert run("set", "ada", "interests", '["go", "tea"]', "--json")["values"] == ["go", "tea"]
    assert "set by ann (pinned)" in run("show", "ada")
    assert "did you mean 'location'" in run("set", "ada", "locaton", "Oslo", status=2)
    assert "edit by ann" in run("history", "ada", "location")
    assert run("history", "ada", "--as-of", "2021-01-01", "--json") == {"profile": {"name": "Zoë", "location": "Turin"}}
    assert run("rollback", "ada", "1", "--json")["profile"] == {"name": "Zoë", "location": "Turin"}
    assert "1 message masked" in run("forget", "ada", "location", "Turin")
    assert "add --yes" in run("rebuild", status=2)
    assert "1 user, 1 session, 6 messages: about 1 call to openai/scripted" in run("rebuild", "--yes")

    Path("all.jsonl").write_text(CliRunner().invoke(main, ["export"]).stdout)
    assert "add --yes" in run("erase", "--whole-tenant", status=2)
    assert run("erase", "ada", "--json")["messages"] == 6
    assert run("show", "ada", "--json")["profile"] == {}
    assert "Imported 1 user, 1 session, 6 messages" in run("import", "all.jsonl")
    assert run("show", "ada", "--json")["profile"] == {"name": "Zoë"}


@only_sqlite
def test_remember_search_show_and_forget(app):
    app.say("Mara leads Lantern.", facts=[fact("Mara leads Lantern")], relations=[link("Mara", "leads", "Lantern")])
    run("remember", "Lantern \x1b[2J ships in May", "--namespace", "Engineering")
    assert "one of --user" in run("remember", "for whom?", status=2)

    assert "Facts" in run("show", "ada") and "Mara leads Lantern" in run("history", "ada")
    assert "Give --user" in run("search", "lantern")
    assert "Lantern \\x1b[2J ships" in run("search", "lantern", "--namespace", "Engineering")
    (hit,) = run("search", "lantern", "--user", "ada", "--kind", "fact", "--json")["hits"]
    run("forget", "ada", "--id", hit["id"])
    assert run("show", "ada", "--json")["facts"] == []
    assert run("erase", "--namespace", "Engineering", "--yes", "--json")["entries"] == 1


def test_an_estimate_tells_a_free_model_from_a_cheap_one():
    told = [described(Estimate(cost=cost)).rpartition(", ")[2] for cost in (0, 1e-6, 0.0123, 12.5)]
    assert told == ["at no charge.", "for less than $0.0001.", "for about $0.0123.", "for about $12.50."]


def test_a_table_wraps_its_widest_columns_and_loses_no_text(capsys):
    table("Title", [("a", "word " * 40, "語" * 90), ("longer", "two\nlines", "")], header=("id", "said", "more"))
    lines = (out := capsys.readouterr().out).splitlines()
    assert max(map(cell_len, lines)) <= 120 and (out.count("word"), out.count("語")) == (40, 90)
    assert lines[-2:] == ["  longer  two", "          lines"]


@only_sqlite
def test_ingest_without_a_schema_leaves_the_applications_alone_and_stores_nothing(app):
    Path("plan.json").write_text('{"title": "Account", "properties": {"plan": {"type": "string"}}}')
    app.start(schema="plan.json").say("I pay for gold.", profile={"plan": "gold"})
    app.stop()
    Path("chat.json").write_text(json.dumps(CHAT))

    assert "keeps Account" in run("ingest", "chat.json", "--user", "ada", status=2)

    assert (app.memory.load("ada").profile, app.memory.status().pending) == ({"plan": "gold"}, 0)
    assert run("ingest", "chat.json", "--user", "ada", "--schema", "plan.json", "--json")["profile"] == {"plan": "gold"}


@only_sqlite
def test_an_account_without_a_name_can_make_changes(memory, monkeypatch):
    monkeypatch.setattr("getpass.getuser", Mock(side_effect=KeyError("uid not found")))
    run("set", "ada", "name", "Ada")
    assert memory.history("ada")[-1].by == f"uid {os.getuid()}"


@only_sqlite
def test_an_export_that_is_piped_in_is_told_from_a_strange_file(memory):
    memory.set("ada", "name", "Ada")
    memory.export(to="all.jsonl")
    done = CliRunner().invoke(main, ["import", "-", "--tenant", "other"], input=Path("all.jsonl").read_bytes())
    assert done.exit_code == 2 and "is an export of Afterword, which cannot come from a pipe" in done.output
