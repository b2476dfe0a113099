"""Forgetting messages, sessions and values, and erasing users."""

import itertools
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterword import Memory, StoreUnavailable
from afterword.profile.fold import Change, fold, nest
from afterword.profile.mentions import Mentions
from afterword.store.sifting import SiftedMentions
from afterword.store.tables import metadata
from afterword_worker import Worker
from afterword_worker.testing import ScriptedMemory
from tests.conftest import only_sqlite
from tests.support.chat import assistant, contents, everything_stored, sql, tool_use, turn, user
from tests.support.provider import Error, claim, fact, link, reply
from tests.support.servers import wait_for
from tests.test_door import JOB, produce
from tests.test_fleet import Hold
from tests.test_main_job import Person


def retells(call):
    """A model whose summary holds all that it was shown, the profile too."""
    return reply(" ".join(call.user.split("\nSummarise")[0].split()[-80:]))


def test_forgetting_a_message_brings_back_the_value_before_it(app):
    app.say([user("I live in Oslo.", id="m1")], summary="Lives in Oslo.", profile={"location": "Oslo"})
    app.say(
        [user("I moved to Quito.", id="m2")], summary="Moved to Quito.", profile={"location": "Quito", "name": "Quito2"}
    )
    app.say("Hello.", "s2", summary="A greeting from Quito.")
    app.stop()

    assert app.memory.forget("ada", message_id="m2").counts == {"messages": 1, "changes": 2, "summaries": 2}

    context = app.memory.load("ada", "s1")
    assert (context.profile, context.summary, contents(context.messages)) == (
        {"location": "Oslo"},
        None,
        ["I live in Oslo."],
    )
    assert "Quito" not in everything_stored(app.database)
    assert len(app.provider.calls) == 3

    app.provider.script = lambda call: reply(f"Again: {call.said}", profile={"name": "Oslo"})
    app.start().memory.flush("ada")
    context = app.memory.load("ada", "s1")
    assert (context.profile, context.summary) == ({"location": "Oslo"}, "Again: ['I live in Oslo.']")


def test_forgetting_one_of_several_mentions_keeps_the_value(app):
    app.say([user("I like rye bread", id=f"m{number}") for number in range(3)], profile={"interests": ["rye bread"]})

    for number in (2, 0):
        app.memory.forget("ada", message_id=f"m{number}")
        assert app.memory.load("ada").profile == {"interests": ["rye bread"]}
    app.memory.forget("ada", message_id="m1")
    assert app.memory.load("ada").profile == {}


def test_forgetting_a_session_takes_its_pending_work_and_dynamic_fields(app):
    private = {"name": "secret_vice", "value": "quokkas", "type": "text", "description": "About the vice"}
    app.start(schema="dynamic").say(
        first := turn("I collect quokkas.", "How charming that is."), summary="On quokkas.", fields=[private]
    )
    app.memory.enqueue(
        second := turn("And wombats too.", "Better and better."), "ada", "s1", metadata={"note": "numbat"}
    )
    app.memory.enqueue(turn("Elsewhere."), "ada", "s2")

    app.memory.forget("ada", session_id="s1")

    assert app.memory.enqueue(first + second, "ada", "s1").stored == 0
    assert app.memory.enqueue(first, "ada", "s1").stored == 0
    assert not any(word in everything_stored(app.database) for word in ("quokka", "wombat", "numbat", "vice"))
    assert app.memory.load("ada").pending == app.memory.status().pending == 2


def test_a_forgotten_value_is_gone_from_everything_and_stays_gone(app):
    said = [user("I'm Ada and I live in Quito."), *tool_use("c", "weather in QUITO"), assistant("Quito is lovely.")]
    options = {"metadata": {"geo": "Quito"}}
    app.say(
        said,
        options=options,
        summary="Ada is in Quito.",
        profile={"name": "Ada", "location": "Quito", "interests": ["Quito"]},
    )
    app.say("Back from Quito's market.", "s2", summary="Shopping.", profile={"location": "Quito"})
    app.memory.enqueue(user("Quito again"), "ada", "s3")
    app.say("I live in Quito too.", who="bo", profile={"location": "Quito"})
    app.stop()
    app.memory.rollback("ada", 1)

    app.memory.forget("ada", "location", "quito")

    assert app.memory.load("bo").profile == {"location": "Quito"}
    app.memory.erase("bo")
    assert "quito" not in everything_stored(app.database).lower()
    context = app.memory.load("ada", "s1")
    assert contents(context.messages) == ["I'm Ada and I live in [forgotten].", "[forgotten] is lovely."]
    assert app.memory.explain("ada").values[0].quote == "I'm Ada and I live in [forgotten]."

    assert app.memory.enqueue(said + turn("One."), "ada", "s1").stored == 2
    assert app.memory.enqueue([*context.messages, *turn("One."), *turn("Two.")], "ada", "s1").stored == 2
    app.provider.script = lambda call: retells(call) | {"profile": {"location": ["Quito", "[forgotten]"]}}
    app.start().memory.flush("ada")
    app.memory.rebuild("ada")
    app.memory.flush("ada")
    assert app.memory.load("ada", "s1").summary
    assert "location" not in app.memory.load("ada").profile
    assert "quito" not in app.memory.load("ada", "s1").text.lower()


def test_forgetting_a_field_masks_quotes_and_numbers_only_where_they_were_taught(app):
    app.start(schema=Person).say(turn("My desk is on floor 2.", "Floor 2, noted."), profile={"floor": 2})
    app.say(
        "I have 2 cats. I never touch meat or fish.",
        implied=[claim("diet", "vegetarian", "I never touch meat or fish")],
    )

    app.memory.forget("ada", "floor")
    app.memory.forget("ada", "diet")

    assert contents(app.memory.load("ada", "s1").messages)[:3] == [
        "My desk is on floor [forgotten].",
        "Floor [forgotten], noted.",
        "I have 2 cats. [forgotten].",
    ]
    assert app.memory.history("ada") == []


def says(memory, text, session="s1", **profile):
    memory.reply(profile)
    memory.enqueue(turn(text), "ada", session)
    memory.flush()


def test_forgetting_spares_longer_values_and_everyday_words():
    with ScriptedMemory() as memory:
        says(memory, "I'm Will, from York, and I like running.", name="Will", location="York", interests=["running"])
        says(memory, "I will run to New York, not York.", "s2", location="New York")

        for field, value in {"name": "Will", "location": "York", "interests": "running"}.items():
            memory.forget("ada", field, value)

        assert memory.load("ada").profile == {"location": "New York"}
        assert memory.load("ada", "s2").messages[0] == user("I will run to New York, not [forgotten].")


def test_a_value_that_was_only_dropped_or_set_elsewhere_is_forgotten_too():
    Path("specs.toml").write_text("[specs.other]")
    with ScriptedMemory(config="specs.toml") as memory:
        memory.set("ada", "location", "Rome", pin=True)
        memory.set("ada", "location", "Tromsø", spec="other")
        memory.enqueue(tool_use("c", json.dumps({"Tromsø": "go to\nTromsø"})), "ada", "s1")
        says(memory, "I live in Tromsø.", location="Tromsø")

        memory.forget("ada", "location", "Tromsø")

        assert "Troms" not in everything_stored(memory.database_url)
        assert memory.load("ada").profile == {"location": "Rome"}


def test_what_is_forgotten_can_be_said_anew_but_not_resent():
    with ScriptedMemory() as memory:
        says(memory, "I am Ada and live in Oslo.", name="Ada", location="Oslo")
        memory.forget("ada", "location")
        loaded = memory.load("ada", "s1").messages
        memory.forget("ada", "name")

        assert memory.enqueue(loaded + turn("More."), "ada", "s1").stored == 2
        assert memory.enqueue(turn("I am Ada and live in Oslo."), "ada", "s1").stored == 0
        assert memory.enqueue(turn("I am Ada and live in Oslo."), "ada", "s1", turn_id="new").stored == 2
        assert memory.enqueue(turn("I am Ada and live in Oslo.", "Again?"), "ada", "s1").stored == 2


def test_a_deleted_message_is_not_restored_for_another_spec_after_forgetting():
    Path("specs.toml").write_text("[specs.default]\nhistory = false\n[specs.other]")
    with ScriptedMemory(config="specs.toml") as memory:
        memory.reply({"location": "Oslo"})
        memory.enqueue(said := user("I live in Oslo.", id="m1"), "ada", "s1")
        memory.flush()
        memory.forget("ada", "location")

        memory.enqueue(said, "ada", "s1", spec=["default", "other"])

        assert "Oslo" not in everything_stored(memory.database_url)


def test_a_call_in_flight_cannot_bring_back_what_is_forgotten(app):
    app.provider.replies.append(hold := Hold(lambda call: reply("In Quito.", profile={"location": "Quito"})))
    app.start().memory.enqueue([user("I live in Quito.", id="m1"), user("Hello")], "ada", "s1", final=True)
    assert hold.reached.wait(20)

    app.memory.forget("ada", message_id="m1")
    hold.open.set()
    app.memory.flush("ada")
    app.stop()

    assert "Quito" not in everything_stored(app.database)
    assert app.provider.calls[-1].said == ["Hello"]


PLACES = st.sampled_from(["Oslo", "Turin", "Quito"])
FIELDS = st.sampled_from(["location", "interests"])
STEPS = st.lists(
    st.tuples(
        st.sampled_from(["say", "say", "say", "retract", "set", "pin", "unpin", "clear", "rollback", "forget"]),
        FIELDS,
        PLACES,
        st.integers(0, 9),
    ),
    min_size=2,
    max_size=14,
)


def folded(memory, mode, without=None):
    """The fold of the user's history as the client reports it."""
    rows = sql(memory.database_url, "SELECT message_id, id FROM afterword_messages")
    changes = [
        Change(e.op, (e.field,), e.value, e.at.timestamp(), dict(rows).get(e.message_id, 0), e.session_id, author=e.by)
        for e in memory.history("ada")
        if not e.reason and (without is None or e.message_id != without)
    ]
    return nest(fold(changes, 4e9, mode).values)


@settings(max_examples=60)
@given(STEPS, st.sampled_from(["update", "replace"]))
def test_the_stored_profile_is_always_the_fold_and_forgetting_leaves_the_fold_without_the_message(steps, mode):
    said, numbers = [], itertools.count()
    with ScriptedMemory(mode=mode, summary=False) as memory:
        for action, field, place, number in steps:
            value = [place] if field == "interests" else place
            if action in ("say", "retract"):
                said.append(message_id := f"m{next(numbers)}")
                text = f"This is about {place}."
                memory.reply(
                    **{"profile": {field: value}} if action == "say" else {"retracted": [claim(field, place, text)]}
                )
                at = None if number > 6 else 1_700_000_000 + number
                memory.enqueue(user(text, id=message_id), "ada", f"s{number % 2}", at=at)
                memory.flush()
            elif action == "forget" and said:
                expected = folded(memory, mode, without=(message_id := said.pop(number % len(said))))
                memory.forget("ada", message_id=message_id)
                assert memory.load("ada").profile == expected
            elif action == "rollback" and (history := memory.history("ada")):
                then = memory.profile("ada", version=(version := history[number % len(history)].version))
                memory.rollback("ada", version)
                assert unordered(memory.load("ada").profile) == unordered(then)
            elif action in ("set", "pin", "unpin", "clear"):
                getattr(memory, action)("ada", field, *[value] * (action == "set"))
            assert memory.load("ada").profile == folded(memory, mode)


def unordered(profile):
    return {field: set(value) if isinstance(value, list) else value for field, value in profile.items()}


def test_nothing_crosses_between_users_with_the_same_names(app):
    app.say([user("My project is Lantern.", id="m1")], who="bo", profile={"interests": ["Lantern"]})
    before = (app.memory.load("bo", "s1"), app.memory.history("bo"))

    app.say(
        [user("My project is Lantern too.", id="m1")],
        profile={"interests": ["Lantern"], "user_id": "bo"},
        retracted=[claim("interests", "Lantern", "My project is Lantern.") | {"user_id": "bo", "message_id": "m1"}],
    )
    app.memory.forget("ada", "interests")
    app.memory.forget("ada", message_id="m1")
    app.memory.for_tenant("acme").erase("bo")
    app.memory.erase("ada")

    assert (app.memory.load("bo", "s1"), app.memory.history("bo")) == before


NO_USER_DATA = {"specs", "workers", "calls", "erasures", "state", "keys", "samples"}


@pytest.mark.parametrize("whole_tenant", [False, True])
def test_erasure_leaves_nothing_and_no_job_brings_anything_back(redis_server, app, impatient, whole_tenant):
    """A new table fails this until the scene below fills it, or NO_USER_DATA names it."""
    who, tenant = "zanzibar-user", "zanzibar-tenant" if whole_tenant else "acme"
    memory, job = (
        app.memory.for_tenant(tenant),
        JOB | {"tenant": tenant, "user_id": who, "messages": turn("zanzibar job")},
    )
    items = [f"zanzibar{number}" for number in range(250)]
    learned = {"facts": [fact(f"Likes {item}") for item in items], "relations": [link("user", "likes", "zanzibar7")]}
    app.provider.script = lambda call: (
        Error(400, "zanzibar") if "poison" in call.user else reply("zanzibar", profile={"interests": items}, **learned)
    )
    app.start()
    produce(redis_server, job | {"spec": "unknown"})
    memory.enqueue(turn(" ".join(items)), who, "zanzibar-session", final=True, metadata={"note": "zanzibar"})
    memory.enqueue(user("zanzibar poison"), who, "failing", final=True)
    wait_for(lambda: (memory.status().failed, memory.status().pending) == (2, 0))
    memory.set(who, "name", "zanzibar", pin=True)
    memory.remember("zanzibar note", who, "running", topics="zanzibar", entities="zanzibar island")
    assert len(memory.memories(who, kinds="fact", limit=1000).items) == 250
    app.provider.script = hold = Hold(lambda call: reply("zanzibar", profile={"location": "zanzibar"}))
    memory.enqueue(turn("zanzibar, running"), who, "running", final=True)
    assert hold.reached.wait(20)
    redis = redis_server.client()
    produce(redis_server, job | {"_job_id": "queued", "_defer_by": 600})
    late = redis.get("arq:job:queued")
    tables = {name.removeprefix("afterword_") for name in metadata.tables} - NO_USER_DATA
    assert [name for name in tables if not sql(app.database, f"SELECT 1 FROM afterword_{name}")] == []

    counts = (memory.erase_tenant() if whole_tenant else memory.erase(who)).counts

    assert (counts["users"], counts["messages"], counts["redis_jobs"], counts["changes"]) == (1, 5, 1, 507)
    assert not any(b"zanzibar" in (redis.get(key) or b"") for key in redis.keys("arq:job:*"))
    if app.database.startswith("sqlite"):
        assert [path.name for path in Path().glob("test.db*") if b"zanzibar" in path.read_bytes()] == []
    redis.pipeline().set("arq:job:late", late).zadd("afterword:queue", {"late": 1}).execute()
    hold.open.set()
    wait_for(lambda: not redis.exists("arq:job:late"))
    app.stop()
    assert "zanzibar" not in everything_stored(app.database)
    assert sql(app.database, "SELECT * FROM afterword_terms") == []
    assert [name for name in tables - {"usage"} if sql(app.database, f"SELECT 1 FROM afterword_{name}")] == []

    app.provider.script = lambda call: reply(profile={"name": "Ada"})
    produce(redis_server, job | {"messages": turn("I'm Ada.")})
    Worker().run(burst=True)
    assert memory.load(who).profile == {"name": "Ada"}


@only_sqlite
def test_erasure_says_so_when_redis_could_not_be_cleared(redis_server, database):
    with Memory() as memory:
        memory.enqueue(turn("zanzibar"), "ada", "s1")
        redis_server.stop()
        with pytest.raises(StoreUnavailable, match="the rows are deleted, but Redis did not answer"):
            memory.erase("ada")
    assert "zanzibar" not in everything_stored(database)


_PIECES = [
    "Oslo",
    "OSLO",
    "Ｏslo",
    "Zürich",
    "zurich",
    "Straße",
    "STRASSE",
    "five",
    "5",
    "1,000",
    "1000",
    "C++",
    "-",
    " ",
]
_PHRASES = st.lists(st.sampled_from(_PIECES), min_size=1, max_size=2).map(" ".join)


@settings(max_examples=300)
@given(st.lists(_PHRASES, min_size=1, max_size=2), st.lists(_PHRASES, max_size=6).map(" ".join))
def test_sifting_passes_over_no_mention(values, text):
    assert SiftedMentions(values).masker(None)(text) == Mentions(values).masker(None)(text)
