"""The reads that the inspector is made of, on both databases."""

import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterword import InvalidInput, NotFound
from afterword.store import activity
from afterword_worker.testing import ScriptedMemory
from tests.conftest import only_sqlite
from tests.support.chat import sql, tool_use, turn, user
from tests.support.servers import wait_for


def walk(read, *arguments, **options):
    page = read(*arguments, **options)
    return page.items + (walk(read, *arguments, **options | {"cursor": page.next}) if page.next else [])


def test_users_and_namespaces_are_listed_apart(app):
    memory = app.memory
    app.say("I'm Ada.", options={"at": "2026-03-01"}, profile={"name": "Ada"})
    app.stop()
    memory.enqueue(turn("Hi"), "ada", "older", at="2026-01-01")
    for who in ("Adam", "a_a", "a%", "李"):
        memory.remember("Likes tea", who)
    for namespace in ("", "billing", "billing", "legal"):
        memory.remember(f"A rule of {time.monotonic()}", namespace=namespace)
    memory.for_tenant("other").remember("Likes tea", "ada2")

    listed = {each.user_id: each for each in walk(memory.users, limit=2)}

    assert sorted(listed) == ["Adam", "a%", "a_a", "ada", "李"]
    ada = listed["ada"]
    assert (ada.name, ada.sessions, ada.pending, f"{ada.last_at:%F}") == ("Ada", 2, 2, "2026-03-01")
    assert (listed["李"].sessions, listed["李"].last_at) == (0, None)
    for prefix, found in {"AD": ["Adam", "ada"], "a_": ["a_a"], "a%": ["a%"], "/": []}.items():
        assert sorted(each.user_id for each in walk(memory.users, prefix, limit=1)) == found
    shared = [(each.namespace, each.items) for each in walk(memory.namespaces, limit=1)]
    assert shared == [("", 1), ("billing", 2), ("legal", 1)]


def test_sessions_and_changes_come_latest_first_and_without_what_is_forgotten(app):
    memory = app.memory
    for session, day, city in [("b", "02", "Oslo"), ("gone", "03", "Quito"), ("a", "02", "Lyon"), ("c", "01", "Rome")]:
        app.say(
            f"I live in {city}.", session, options={"at": f"2026-{day}-01"}, profile={"location": city}, summary=day
        )
    app.stop()
    memory.forget("ada", session_id="gone")
    memory.enqueue(user("Hi"), "ada", "new")
    memory.set("ada", "interests", ["chess", "opera"])

    listed = [(s.session_id, s.summary, s.messages, s.pending) for s in walk(memory.sessions, "ada", limit=1)]

    assert listed == [("new", None, 1, 1), ("a", "02", 2, 0), ("b", "02", 2, 0), ("c", "01", 2, 0)]
    assert [(each.text, each.forgotten) for each in memory.transcript("ada", "gone").items] == [(None, True)] * 2
    assert walk(memory.timeline, "ada", limit=2) == sorted(memory.history("ada"), key=lambda entry: -entry.version)
    other = memory.for_tenant("other")
    assert other.sessions("ada").items == other.timeline("ada").items == memory.timeline().items == []
    with pytest.raises(NotFound, match="no session 'a'"):
        other.transcript("ada", "a")
    for read in (memory.sessions, memory.timeline, lambda who, cursor: memory.transcript(who, "a", cursor=cursor)):
        with pytest.raises(InvalidInput, match="cursor"):
            read("ada", cursor="1~" + "9" * 30)


def test_the_timeline_names_a_fact_that_was_taken_back():
    with ScriptedMemory() as memory:
        memory.reply(facts=[{"text": "Owns a red canoe"}])
        memory.reply(retracted=[{"field": "f1", "value": "Owns a red canoe", "quote": "I no longer own a canoe."}])
        for said in ("I own a red canoe.", "I no longer own a canoe."):
            memory.enqueue(turn(said), "ada", "s1")
            memory.flush()
        changes = [(each.op, each.value["text"]) for each in memory.timeline("ada").items]
    assert changes == [("remove", "Owns a red canoe"), ("add", "Owns a red canoe")]


def test_any_window_of_a_transcript_leads_to_all_of_it(memory):
    said = [{"role": "system", "content": "Be brief."}]
    for number in range(5):
        said += [user(f"Question {number}"), *tool_use(f"call{number}", "Found")]
    ids = memory.enqueue(said, "ada", "s1").message_ids

    @settings(max_examples=30)
    @given(st.data(), st.integers(1, 17), st.booleans())
    def check(data, limit, tools):
        shown = [i for i, m in zip(ids, said, strict=True) if m["role"] != "system" and (tools or m["role"] != "tool")]
        around, options = data.draw(st.sampled_from(shown)), {"limit": limit, "include_tools": tools}
        page = memory.transcript("ada", "s1", around=around, **options)
        assert [each.message_id for each in page.items].index(around) == min(limit // 2, shown.index(around))
        items = page.items + (walk(memory.transcript, "ada", "s1", cursor=page.next, **options) if page.next else [])
        while page.previous:
            page = memory.transcript("ada", "s1", cursor=page.previous, **options)
            items = page.items + items
        assert [each.message_id for each in items] == shown
        assert any(each.tool_calls for each in items) == tools

    check()


def test_activity_tells_an_empty_queue_from_an_absent_worker(app):
    memory, other = app.memory, app.memory.for_tenant("other")
    memory.enqueue(turn("Hi"), "ada", "s1")
    sql(app.database, "UPDATE afterword_queue SET due_at = :at", at=time.time() - 90)
    now = int(time.time() // 60)
    for tenant, age, pending in [("", 9000, 0), ("default", 9000, 7), ("", 11000, 0), ("default", 11000, 9)]:
        sql(app.database, "INSERT INTO afterword_samples VALUES (:t, :m, :p, 0)", t=tenant, m=now - age, p=pending)

    for _ in ("one worker", "another"):
        memory._database.write(activity.sample)

    def seen(client, hours):
        return [each for each in client.activity(hours=hours).samples if each.pending is not None]

    assert len(memory.activity(hours=1).samples) == 60
    assert {(each.pending, 89 < each.lag_seconds < 150) for each in seen(memory, 1)} == {(2, True)}
    assert [each.pending for each in seen(memory, 168)][:2] == [7, 2]
    assert {each.pending for each in seen(other, 168)} == {0}
    assert sql(app.database, "SELECT min(minute) FROM afterword_samples") == [(now - 9000,)]

    app.say("Hello")
    days = memory.activity(days=3).days
    assert (len(days), sum(day.input_tokens for day in days)) == (3, memory.status().usage[0]["input_tokens"])
    assert not any(day.calls for day in other.activity().days)


@only_sqlite
def test_a_worker_samples_the_backlog_and_publishes_the_fields(app):
    app.memory.enqueue(turn("Hi"), "ada", "s1")
    app.start('[specs.default]\nread_only = ["diet"]')
    wait_for(lambda: any(each.pending == 2 for each in app.memory.activity(hours=1).samples))
    fields = {each.name: (each.kind, each.read_only) for each in app.memory.specs()[0].fields}
    assert (fields["diet"], fields["goals"]) == (("one", True), ("list", False))
