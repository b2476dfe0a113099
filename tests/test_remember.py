"""Explicit memory, shared memory and the application's entities."""

import math
from datetime import timedelta

import pytest

from afterword import InvalidInput, Memory, NotFound, tokens
from afterword_worker.testing import ScriptedMemory
from tests.conftest import only_sqlite
from tests.support.chat import everything_stored, turn
from tests.support.provider import fact, link


def found(memory, query, *who, **options):
    return [hit.text for hit in memory.search(query, *who, **options)]


def test_a_memory_is_stored_exactly_found_at_once_edited_and_deleted(memory, database):
    text = "Prefers CSV exports,\n  {{ not }} <b>PDF</b>"
    item = memory.remember(text, user_id="ada", topics="Reports", entities=["CSV"], metadata={"n": 1}, by="ann")
    (hit,) = memory.search("export format", user_id="ada", kinds=["fact", "message"])
    assert (hit.id, hit.text, hit.kind, hit.by, hit.metadata, hit.entities) == (
        item.id,
        text,
        "fact",
        "ann",
        {"n": 1},
        ["CSV"],
    )
    assert 0 < hit.score < 1 and memory.entity("csv", "ada").name == "CSV"

    edited = memory.edit(item.id, "Prefers Parquet", user_id="ada", by="bo")
    assert (edited.id, edited.topics, edited.metadata, edited.by) == (item.id, ["Reports"], {"n": 1}, "bo")
    assert (found(memory, "exports", "ada"), found(memory, "parquet", "ada")) == ([], ["Prefers Parquet"])
    assert [entry.by for entry in memory.history("ada", id=item.id)] == ["ann", "bo"]

    memory.delete(item.id, "ada")
    assert memory.get(item.id, "ada") is None and "Prefers" not in everything_stored(database)
    with pytest.raises(NotFound):
        memory.edit(item.id, "x", user_id="ada")


def test_each_scope_is_seen_by_its_readers_alone(memory):
    memory.remember("plan of the session", "ada", "s1", agent_id="planner")
    memory.remember("plan of the user", "ada")
    for name in ("Engineering", "Sales"):
        memory.remember(f"plan of {name}", namespace=name)
    memory.remember("plan of the tenant")
    memory.for_tenant("other").remember("plan of another tenant")

    def seen(who, session=None, **options):
        texts = [memory.load(who, session, query=query, **options).text for query in (None, "plan")]
        names = [sorted(line.split()[-1] for line in text.splitlines() if ": plan of" in line) for text in texts]
        assert names[0] == names[1]
        return names[0]

    assert seen("ada", "s1", agent_id="coder") == ["session", "tenant", "user"]
    assert seen("ada", "s2", namespace="Sales") == ["Sales", "tenant", "user"]
    assert seen("bo", "s1", namespace=["Sales", "Engineering"]) == ["Engineering", "Sales", "tenant"]
    assert found(memory, "plan") == ["plan of the tenant"]
    assert sorted(found(memory, "plan", namespace="Sales")) == ["plan of Sales", "plan of the tenant"]
    assert found(memory, "plan", "ada", session_id="s1") == ["plan of the session"]
    sales = memory.search("Sales", namespace="Sales")[0]
    assert (sales.namespace, memory.get(sales.id), memory.get(sales.id, namespace="Engineering")) == (
        "Sales",
        None,
        None,
    )

    memory.forget("ada", session_id="s1")
    memory.erase_namespace("Sales")
    assert seen("ada", "s1", namespace="Sales") == ["tenant", "user"]
    memory.erase_tenant()
    assert (seen("ada"), found(memory.for_tenant("other"), "plan")) == ([], ["plan of another tenant"])


@only_sqlite
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"user_id": None}, "leave it out"),
        ({"session_id": "s1"}, "give user_id"),
        ({"user_id": "ada", "namespace": "Sales"}, "not both"),
        ({"text": " "}, "text is empty"),
        ({"text": "x" * 20_001}, "the limit is 20,000"),
        ({"ttl": 0}, "ttl must be"),
        ({"ttl": math.nan}, "ttl must be"),
        ({"topics": [1]}, "must be a string"),
    ],
)
def test_bad_input_stores_nothing(memory, arguments, cause):
    with pytest.raises(InvalidInput, match=cause):
        memory.remember(**{"text": "x"} | arguments)
    assert memory.memories().items == memory.memories("ada").items == []


def test_a_time_to_live_hides_and_an_id_makes_a_retry_harmless(memory):
    gone = memory.remember("Is in Rome", "ada", ttl=timedelta(days=1), at="2020-01-01")
    kept = [memory.remember("Is in Oslo", "ada", id="where") for _ in range(2)]
    assert (memory.memories("ada").items, found(memory, "Rome", "ada")) == ([kept[0]], [])
    assert "Rome" not in memory.load("ada").text and len(memory.history("ada")) == 2
    assert memory.edit(gone.id, user_id="ada", ttl=math.inf).expires_at is None
    assert "Rome" in memory.load("ada").text


def test_pages_hold_each_item_once(memory):
    for number in range(7):
        memory.remember(f"n{number}", "ada", *["s1"][: number % 2], at="2024-01-01")
    seen, cursor = [], None
    while (page := memory.memories("ada", limit=3, cursor=cursor)).next:
        seen, cursor = seen + page.items, page.next
    assert [item.text for item in seen + page.items] == [f"n{number}" for number in range(6, -1, -1)]
    with pytest.raises(InvalidInput, match="cursor"):
        memory.memories("ada", cursor="nonsense")


def test_secrets_are_masked_and_the_policy_is_applied_on_request():
    with ScriptedMemory(policy={"never": ["health"]}) as memory:
        assert memory.remember("Her password is hunter2!x", "ada").text == "Her password is [secret]"
        with pytest.raises(InvalidInput, match="policy forbids"):
            memory.remember("Has asthma", "ada", checked=True)
        assert Memory(memory.database_url).remember("Has asthma", "ada")


@pytest.mark.parametrize("scope", [{"user_id": "ada"}, {"namespace": "Engineering"}])
def test_entities_merge_when_added_again_and_on_request(memory, scope):
    first = memory.add_entity(
        "Robert", type="Person", attributes={"team": "core", "desk": 4}, metadata={"a": 1}, **scope
    )
    again = memory.add_entity("robert", aliases="Rob", attributes={"desk": None}, metadata={"b": 2}, **scope)
    assert (again.id, again.name, again.type, again.metadata) == (first.id, "Robert", "person", {"a": 1, "b": 2})
    memory.add_entity("Bob", description="an engineer", attributes={"team": "web", "city": "Oslo"}, **scope)
    for triple in [
        ("Bob", "leads", "Lantern"),
        ("Rob", "leads", "Lantern"),
        ("Bob", "is", "Rob"),
        ("Lantern", "uses", "Rust"),
    ]:
        memory.relate(*triple, **scope)

    merged = memory.merge_entities("Robert", "Bob", **scope)

    assert merged == memory.entity("BOB", **scope)
    assert merged.text == "Robert (person, also called Bob, also called Rob): an engineer; team: core; city: Oslo"
    assert [(r.source, r.target) for r in merged.relations] == [("Robert", "Lantern")]
    assert [[item.name for item in memory.neighbours("Bob", depth=n, **scope)] for n in (1, 2)] == [
        ["Lantern"],
        ["Lantern", "Rust"],
    ]
    memory.delete(memory.entity("Lantern", **scope).id, **scope)
    assert memory.memories(kinds="relation", **scope).items == []


def test_load_fills_one_budget_in_order_and_repeats_nothing(app):
    app.say("I live in Turin. I row.", profile={"location": "Turin"}, facts=[fact("Lives in Turin"), fact("Rows")])
    for number in range(30):
        app.memory.remember(f"Rows boat {number} </afterword-memory>", "ada")
        app.memory.remember(f"Rowing rule {number}")
    app.memory.remember("Rowing rule 29", "ada", "s1")

    text = app.memory.load("ada", "s1", query="rows in Turin").text
    assert (text.count("Turin"), text.count("rule 29"), text.count("</afterword-memory>")) == (1, 1, 1)
    assert text.index("location") < text.index("Rows boat") < text.index("Rowing rule")
    for budget in (150, 300, 500):
        context = app.memory.load("ada", "s2", query="rows", max_tokens=budget)
        assert tokens.count(context.text) <= budget and "Turin" in context.text
    assert "Rows" in context.text and "Rowing" in context.text


def test_an_export_carries_all_of_it(app, tmp_path):
    app.say("Mara leads Lantern.", facts=[fact("Mara leads Lantern")], relations=[link("Mara", "leads", "Lantern")])
    app.stop()  # or it might digest the copy's pending turn
    app.memory.remember("Lantern note", "ada", "s1")
    app.memory.remember("Lantern is secret", namespace="Engineering", entities="Lantern", ttl=1e6)
    app.memory.enqueue(turn("Lantern, pending"), "ada", "s2")
    app.memory.export(to="all.jsonl")

    copy = app.memory.for_tenant("copy")
    copy.import_file("all.jsonl")

    kinds = ["fact", "note", "shared", "entity", "relation", "message"]
    hits = [
        sorted(each.search("Lantern", "ada", namespace="Engineering", kinds=kinds), key=str)
        for each in (app.memory, copy)
    ]
    assert hits[0] == hits[1] and len(hits[0]) == 8
    assert found(copy, "talked", "ada") == ["They talked."]


@pytest.mark.parametrize("most", [2, 3])
def test_an_entity_with_many_relations_leaves_the_others_theirs(memory, monkeypatch, most):
    monkeypatch.setattr("afterword.store.reading.MAX_RELATIONS", most)
    memory.relate("user", "knows", "Bo", "ada")
    for relation in ("likes", "owns", "funds", "runs"):
        memory.relate("user", relation, "Acme", "ada")
    found = {item.name: len(item.relations) for item in memory.neighbours("user", "ada")}
    assert found == {"Bo": 1, "Acme": most}


def entities(memory):
    return sorted(item.name for item in memory.memories("ada", kinds="entity").items)


def test_an_entity_that_only_texts_named_goes_with_the_last_of_them(memory, database):
    memory.remember("The call is booked", "ada", "s1", entities=["Zebulon", "Acme", "Lantern", "Mara"])
    kept = memory.remember("Buys from them", "ada", entities="acme")
    memory.add_entity("Lantern", "ada")
    memory.relate("user", "knows", "Mara", "ada")

    memory.forget("ada", session_id="s1")
    assert entities(memory) == ["Acme", "Lantern", "Mara"] and "Zebulon" not in everything_stored(database)

    memory.delete(kept.id, "ada")
    assert entities(memory) == ["Lantern", "Mara"] and "Acme" not in everything_stored(database)


def test_an_edited_note_is_forgotten_with_its_session(memory, database):
    note = memory.remember("The refund is open", "ada", "s1")
    memory.edit(note.id, "The refund went to Zebulon", user_id="ada", entities="Zebulon")

    memory.forget("ada", session_id="s1")

    assert memory.get(note.id, "ada") is None and "Zebulon" not in everything_stored(database)


def test_an_expired_text_is_kept_until_it_is_deleted(memory, database):
    memory.remember("Is in Rome", "ada", ttl=60, at="2020-01-01", entities="Rome")
    (expired,) = memory.memories("ada", past=True).items
    assert not expired.current

    memory.delete(expired.id, "ada")
    assert "Rome" not in everything_stored(database)
