"""Explaining a profile, and correcting it."""

from datetime import UTC, datetime

import pytest
from pydantic import BaseModel

from afterword import InvalidInput, Memory
from tests.conftest import only_sqlite
from tests.support.chat import assistant, everything_stored, turn, user
from tests.support.provider import MODEL, claim, reply
from tests.test_fleet import Hold
from tests.test_schemas import Customer


def day(number):
    return datetime(2026, 1, number, tzinfo=UTC)


def test_each_value_says_where_it_came_from(app):
    options = {"at": day(1), "agent_id": "triage", "metadata": {"run": 7}}
    app.say([user("I live in Turin.", id="m1")], options=options, profile={"location": "Turin"})
    app.say("Still in Turin!", "s2", options={"at": day(9)}, profile={"location": "Turin"})

    (value,) = app.memory.explain("ada").values

    assert (value.field, value.value, value.quote, value.by) == ("location", "Turin", "I live in Turin.", None)
    assert (value.message_id, value.session_id, value.agent_id, value.metadata) == ("m1", "s1", "triage", {"run": 7})
    assert (value.at, value.confirmed_at, value.model) == (day(1), day(9), MODEL)
    app.start(instructions="Be brief.").say("I'm Ada.", profile={"name": "Ada"})
    assert len({item.prompt_version for item in app.memory.explain("ada").values} - {None}) == 2


def test_history_earlier_profiles_and_rollback(app):
    memory = app.memory
    app.say("Oslo, and chess.", options={"at": day(1)}, profile={"location": "Oslo", "interests": ["chess"]})
    app.say(
        "Turin, and golf.", options={"at": day(5)}, profile={"location": "Turin", "interests": ["golf"], "name": "X"}
    )
    assert memory.set("ada", "name", "Ada", pin=True, by="crm").version == 3
    first = {"location": "Oslo", "interests": ["chess"]}

    assert [(entry.version, entry.value) for entry in memory.history("ada", "location")] == [(1, "Oslo"), (2, "Turin")]
    assert [(entry.op, entry.by, entry.reason) for entry in memory.history("ada", "name")] == [
        ("set", None, "the user did not write it"),
        *((op, "crm", None) for op in ("clear", "set", "pin")),
    ]
    assert memory.profile("ada", as_of=day(3)) == memory.profile("ada", version=1) == first
    assert memory.profile("ada", as_of="2025-01-01") == memory.profile("ada", version=0) == {}

    latest = memory.load("ada").profile
    assert memory.rollback("ada", 1, by="ann").version == 4
    assert (memory.load("ada").profile, memory.explain("ada").pins) == (first, [])
    assert {(entry.by, entry.basis) for entry in memory.history("ada") if entry.version == 4} == {
        ("ann", "rollback to version 1")
    }
    assert memory.explain("ada").values[0].quote == "Oslo, and chess."
    memory.rollback("ada", 3)
    assert (memory.load("ada").profile, memory.explain("ada").pins) == (latest, ["name"])


@pytest.mark.parametrize("mode", ["update", "replace"])
def test_a_pinned_value_beats_the_conversation(app, mode):
    app.start(mode=mode).memory.enqueue(turn("I live in Oslo and like golf."), "ada", "s0")
    app.memory.set("ada", "location", "Turin", pin=True)
    app.memory.set("ada", "interests", ["chess"], pin=True)
    pinned = {"location": "Turin", "interests": ["chess"]}

    assert app.say([], "s0", profile={"location": "Oslo", "interests": ["golf"]}) == pinned
    retracted = [claim("location", "", "Forget Turin.")]
    assert app.say("Forget Turin. I'm Ada.", profile={"name": "Ada"}, retracted=retracted) == pinned | {"name": "Ada"}
    assert {reason for *_, reason in app.dropped()} == {"the field is pinned or read-only"}

    app.memory.unpin("ada", "location")
    assert app.say("I moved to Rome.", profile={"location": "Rome"})["location"] == "Rome"


def test_edits_are_checked_by_the_model_and_recorded(app):
    app.start(schema=Customer)
    with Memory(schema=Customer) as memory:
        memory.set("ada", "email", "ADA@Example.org")
        memory.set("ada", "born", datetime(1985, 12, 10).date())
        memory.set("ada", "address", {"city": "Turin", "street": "Via Po"})
        memory.set("ada", "scores.maths", "9.5")
        memory.pin("ada", "address.city")
        memory.clear("ada", "born")
        memory.clear("ada", "plan", pin=True)

    profile = app.say(
        "Forget my address. I'm on gold.",
        profile={"plan": "gold"},
        retracted=[claim("address", "", "Forget my address.")],
    )

    assert profile == {
        "email": "ada@example.org",
        "scores": {"maths": 9.5},
        "address": {"city": "Turin", "street": None},
        "full_name": None,
    }
    assert {value.by for value in app.memory.explain("ada").values} == {"application"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda memory: memory.set("ada", "plna", "gold"), "unknown field 'plna'; did you mean 'plan'"),
        (
            lambda memory: memory.set("new", "plan", "platinum"),
            "does not fit the schema: Input should be 'free' or 'gold'",
        ),
        (lambda memory: memory.set("ada", "email", "nowhere"), "not an address"),
        (lambda memory: memory.set("ada", "low", 9), "low is above high"),
        (lambda memory: memory.set("ada", "seats", 3), "is a list"),
        (lambda memory: memory.set("ada", "address", {"planet": "Mars"}), "address.planet cannot be"),
        (lambda memory: memory.set("ada", "plan", None), "to empty a field, clear it"),
        (lambda memory: memory.set("ada", "low", float("nan")), "cannot be stored as JSON"),
        (lambda memory: memory.pin("ada", "nothing"), "unknown field"),
        (lambda memory: memory.history("ada", "nothing"), "unknown field"),
        (lambda memory: memory.rollback("ada", 9), "there is no version 9.*to 1"),
        (lambda memory: memory.profile("ada", version=-1), "there is no version -1"),
        (lambda memory: memory.forget("ada", "nothing"), "unknown field"),
        (lambda memory: memory.forget("ada", "high", 6), "does not hold that value"),
        (lambda memory: memory.forget("ada", message_id="m9"), "'m9' is not stored"),
        (lambda memory: memory.forget("ada", session_id="s9"), "no session 's9'"),
        (lambda memory: memory.forget("ada"), "say what to forget"),
    ],
)
def test_a_bad_request_is_refused_and_changes_nothing(database, call, message):
    with Memory(schema=Customer) as memory:
        memory.set("ada", "high", 5)  # before any worker has run
        before = everything_stored(database)

        with pytest.raises(InvalidInput, match=message):
            call(memory)

    assert everything_stored(database) == before


@only_sqlite
def test_a_read_only_field_is_never_offered_to_the_model_or_written_by_it(app):
    app.start(schema=Customer, read_only=["plan"]).memory.set("ada", "plan", "free")

    assert app.say("I'm on gold.", profile={"plan": "gold"})["plan"] == "free"
    assert "plan" not in app.provider.calls[0].schema["properties"]["profile"]["properties"]
    assert app.dropped() == [("plan", "gold", "the field is pinned or read-only")]


@only_sqlite
def test_setting_a_new_dynamic_field_defines_it(app):
    app.start(schema="dynamic").memory.set("ada", "shoe_size", 38)

    with pytest.raises(InvalidInput, match="shoe_size holds a number"):
        app.memory.set("ada", "shoe_size", "large")
    assert app.memory.load("ada").profile == {"shoe_size": 38}


def test_an_edit_made_during_a_call_survives_it(app):
    app.provider.script = hold = Hold(
        lambda call: reply(profile={"location": "Oslo", "interests": ["golf"], "name": "Al"})
    )
    app.start().memory.enqueue(turn("I'm Al, in Oslo, and like golf."), "ada", "s1", final=True)
    assert hold.reached.wait(20)

    app.memory.set("ada", "location", "Turin")
    app.memory.set("ada", "interests", ["chess"])
    app.memory.clear("ada", "name")
    hold.open.set()
    app.memory.flush("ada")

    assert app.memory.load("ada").profile == {"location": "Turin", "interests": ["chess"]}


@pytest.mark.parametrize("said", ["That's wrong.", "Forget that", "I quit jogging last week."])
@pytest.mark.parametrize("named", ["jogging", ""])
@only_sqlite
def test_the_user_can_take_a_value_back_in_the_chat(app, said, named):
    app.say([user("I like jogging."), assistant("So you enjoy jogging.")], profile={"interests": ["jogging"]})

    profile = app.say(said, profile={"interests": ["jogging"]}, retracted=[claim("interests", named, said)])

    assert profile == {}
    assert "assistant: So you enjoy jogging.\nuser: " in app.provider.calls[1].user


def test_a_very_large_number_is_kept_exactly(database):
    class Counted(BaseModel):
        count: int | None = None

    with Memory(schema=Counted) as memory:
        memory.set("ada", "count", 10**400 + 1)
        assert memory.history("ada")[0].value == 10**400 + 1
