"""Faults that users of other memory systems have met in the main job, each with its right outcome."""

import json
from datetime import datetime

import pytest
from pydantic import BaseModel, Field, create_model

from afterword import FlushTimeout, tokens
from tests.support.chat import assistant, contents, sql, tool_use, turn, user
from tests.support.provider import MODEL, Raw, claim, reply
from tests.support.servers import wait_for


class Prefs(BaseModel):
    units: str | None = None
    tone: str | None = None


class Person(BaseModel):
    hobby: str | None = Field(None, description="a pastime, such as origami")
    diet: str | None = None
    floor: int | None = None
    adopted_on: str | None = None
    prefs: Prefs = Prefs()


def test_a_turn_becomes_a_profile_and_a_summary_in_one_call(app):
    profile = app.say(
        "I'm Ada and I live in Turin.", summary="Ada said hello.", profile={"name": "Ada", "location": "Turin"}
    )

    context = app.memory.load("ada", "s1")
    assert profile == {"name": "Ada", "location": "Turin"}
    assert (context.summary, context.pending, len(app.provider.calls)) == ("Ada said hello.", 0, 1)
    assert context.messages == turn("I'm Ada and I live in Turin.")
    value = app.memory.explain("ada").values[0]
    assert (value.quote, value.basis, value.session_id) == ("I'm Ada and I live in Turin.", "stated", "s1")


def test_nothing_is_learned_from_the_system_prompt(app):
    said = [{"role": "system", "content": "You help with gardening."}, user("ok, back in five")]
    implied = [claim("occupation", "gardening", "ok, back in five")]

    assert app.say(said, profile={"interests": ["gardening"]}, implied=implied) == {}
    assert {reason for *_, reason in app.dropped()} == {"it appears only in the system prompt"}
    assert app.memory.status().pending == app.memory.status().failed == 0


@pytest.mark.parametrize("quote", [None, "Hm.", "Name a hobby.", "I adore pottery."])
def test_a_value_that_only_the_assistant_said_is_dropped(app, quote):
    said = [user("Name a hobby."), assistant("I adore pottery."), user("Hm.")]
    parts = {"implied": [claim("hobby", "pottery", quote)]} if quote else {"profile": {"hobby": "pottery"}}

    assert app.start(schema=Person).say(said, **parts) == {}
    assert app.dropped() == [("hobby", "pottery", "it appears only in the assistant's text")]


@pytest.mark.parametrize(
    ("value", "source"), [("pottery", "a tool result"), ("origami", "the prompt"), ("falconry", "the prompt")]
)
def test_a_value_from_a_tool_or_the_prompts_examples_is_dropped(app, value, source):
    app.start(schema=Person, instructions="Hobbies matter, for instance falconry.")
    said = [user("Look up a hobby for me."), *tool_use("c1", "Best match: pottery"), assistant("Found one.")]

    assert app.say(said, implied=[claim("hobby", value, "Look up a hobby for me.")]) == {}
    assert app.dropped() == [("hobby", value, f"it appears only in {source}")]


@pytest.mark.parametrize("history", [True, False])
@pytest.mark.parametrize("same_batch", [True, False])
def test_a_yes_to_a_question_is_learned(app, same_batch, history):
    app.start(schema=Person, history=history)
    question = [user("Plan my dinner."), assistant("Gladly. Are you vegetarian?")]
    if not same_batch:
        app.say(question)

    profile = app.say([*question * same_batch, user("Yes.")], implied=[claim("diet", "vegetarian", "Yes.")])

    assert profile == {"diet": "vegetarian"}
    assert "Are you vegetarian?" in app.provider.calls[-1].user
    assert [(value.quote, value.basis) for value in app.memory.explain("ada").values] == [("Yes.", "inferred")]


def test_pasted_context_is_never_learned_from(app):
    app.say("I like rye bread and chess.", profile={"interests": ["rye bread", "chess"]})
    stale = app.memory.load("ada").text
    app.say("I no longer like chess.", retracted=[claim("interests", "chess", "I no longer like chess.")])

    for number in range(20):
        pasted = f"{stale if number % 2 else app.memory.load('ada').text}\n\nHello again, number {number}"
        profile = app.say(pasted, f"p{number}", profile={"interests": ["rye bread", "chess"]})
        assert contents(app.memory.load("ada", f"p{number}").messages)[0] == f"Hello again, number {number}"

    assert profile == {"interests": ["rye bread"]}
    assert sql(app.database, "SELECT count(*) FROM afterword_changes WHERE dropped IS NULL") == [(3,)]


def test_five_mentions_are_one_item(app):
    for number, spelling in enumerate(["rye bread", "Rye bread", "rye  bread", "RYE BREAD", "rye bread."]):
        profile = app.say("I like rye bread", f"s{number}", profile={"interests": [spelling]})

    assert profile == {"interests": ["rye bread"]}
    assert app.memory.explain("ada").values[0].session_id == "s0"


def test_a_newer_value_replaces_an_older_one_which_stays_in_the_history(app):
    app.start(schema=Person).say("My desk is on floor 2", profile={"floor": 2})

    assert app.say("I moved to floor 6", profile={"floor": 6}) == {"floor": 6}
    stored = sql(app.database, "SELECT CAST(value AS TEXT), quote FROM afterword_changes ORDER BY id")
    assert stored == [("2", "My desk is on floor 2"), ("6", "I moved to floor 6")]


@pytest.mark.parametrize(
    "filled",
    [
        {"diet": None, "prefs.units": None, "prefs.tone": "playful"},
        {"diet": None, "prefs": {"units": None, "tone": "playful"}},
    ],
)
def test_nulls_change_nothing(app, filled):
    first = {"diet": "vegan", "prefs.units": "metric", "prefs.tone": "brief"}
    app.start(schema=Person).say("I'm vegan. Use metric units, and be brief.", profile=first)

    assert app.say("Be playful now.", profile=filled) == {
        "diet": "vegan",
        "prefs": {"units": "metric", "tone": "playful"},
    }


def nodes(schema):
    if isinstance(schema, dict):
        yield schema
        for key, value in schema.items():
            for child in value.values() if key in ("properties", "$defs") else value if key == "anyOf" else [value]:
                yield from nodes(child)


def test_an_awkward_schema_is_sent_in_a_form_that_every_provider_takes(app):
    awkward = create_model(
        "Awkward",
        id=(str | None, None),
        type=(str | None, None),
        metadata=(dict[str, str], {}),
        rating=(int | None, Field(None, ge=0, le=10)),
        score=(int | None, Field(None, ge=0, le=10)),
        account=(str, ...),
        **{f"extra_{number}": (str | None, None) for number in range(30)},
    )
    filled = {"id": ["A7"], "type": "pro", "metadata": [{"key": "team", "value": "blue"}], "rating": [11], "score": [9]}

    profile = app.start(schema=awkward).say("Id A7, pro, team blue. Rating 11, score 9.", profile=filled)

    assert profile == {"id": "A7", "type": "pro", "metadata": {"team": "blue"}, "score": 9, "account": None}
    assert app.memory.load("ada").missing == ["account"]
    assert app.dropped() == [("rating", 11, "it does not fit the schema: Input should be less than or equal to 10")]
    sent = list(nodes(app.provider.calls[0].schema))
    allowed = {
        "type",
        "properties",
        "required",
        "additionalProperties",
        "items",
        "enum",
        "anyOf",
        "$ref",
        "$defs",
        "title",
    }
    assert set().union(*sent) <= allowed
    assert sum("anyOf" in node or isinstance(node.get("type"), list) for node in sent) <= 16
    for node in (node for node in sent if node.get("type") == "object"):
        assert node["additionalProperties"] is False
        assert node["required"] == list(node["properties"]) != []


def test_the_model_is_shown_the_turns_own_date(app):
    options = {"at": datetime.fromisoformat("2024-03-01T00:30+09:00")}
    implied = [claim("adopted_on", "2024-02-29", "I adopted a cat yesterday")]

    assert app.start(schema=Person).say("I adopted a cat yesterday", options=options, implied=implied)
    assert "[2024-03-01, Friday]\nuser: I adopted a cat yesterday" in app.provider.calls[0].user
    assert str(datetime.now().year) not in json.dumps(app.provider.calls[0].body["messages"])


def test_memory_is_in_the_users_language_or_the_specs(app):
    assert app.say("Ich spiele sonntags Cello.", profile={"interests": ["Cello spielen"]}) == {
        "interests": ["Cello spielen"]
    }
    system = app.provider.calls[0].system
    assert "the user's language" in system
    assert not any(language in system for language in ("English", "German", "Spanish", "French", "Chinese"))

    implied = [claim("interests", "violoncelle", "Ich spiele sonntags Cello.")]
    profile = app.start(language="French").say("Ich spiele sonntags Cello.", who="bo", implied=implied)
    assert profile == {"interests": ["violoncelle"]}
    assert "French" in app.provider.calls[1].system


def test_odd_text_stays_as_typed(app):
    typed = "tea\0pot <|endoftext|> \ud83d {{ 7*7 }} {% broken $profile %(x)s :name"
    stored = typed.replace("\0", "\ufffd").replace("\ud83d", "\ufffd")

    profile = app.say(typed, summary="A tea\0pot \ud83d.", profile={"interests": ["tea\0pot", "{{ 7*7 }}"]})

    context = app.memory.load("ada", "s1")
    assert app.provider.calls[0].said == [stored] == contents(context.messages)[:1]
    assert profile == {"interests": ["tea\ufffdpot", "{{ 7*7 }}"]}
    assert context.summary == "A tea\ufffdpot \ufffd."


def test_a_huge_message_is_read_to_its_end_in_calls_that_fit(app):
    app.start(f'[models."{MODEL}"]\ncontext_tokens = 8000\n')
    lines = [f"2026-01-01 12:00:{number % 60:02} worker-{number} finished in {number * 7} ms" for number in range(5900)]
    text = "\n".join([*lines, "by the way I'm left-handed"])
    assert len(text) > 300_000
    app.provider.script = lambda call: reply(profile={"interests": ["left-handed"] * ("left-handed" in call.user)})

    app.memory.enqueue(turn(text), "ada", "s1")
    app.memory.flush("ada", timeout=120)

    assert app.memory.load("ada").profile == {"interests": ["left-handed"]}
    for call in app.provider.calls:
        assert tokens.count(call.system + call.user + json.dumps(call.schema)) + call.body["max_tokens"] <= 8000
    seen = [line.split(": ", 1)[-1].strip() for call in app.provider.calls for line in call.user.splitlines()]
    assert [line for line in seen if "worker-" in line] == lines


@pytest.mark.parametrize("window", [None, 6, 7])
def test_a_resent_history_is_stored_and_digested_once(app, window):
    app.start()
    history = []
    for number in range(100):
        history += turn("yes", "Go on.") if number % 10 in (4, 5) else turn(f"Point {number}", f"Answer {number}")
        system = {"role": "system", "content": "Be kind."}
        app.memory.enqueue([system, *history[-(window or 1000) :]], "ada", "s1")
        if number % 30 == 0:
            app.memory.flush("ada")
    app.memory.flush("ada")

    assert app.memory.load("ada", "s1", max_tokens=None).messages == history
    assert [said for call in app.provider.calls for said in call.said] == contents(history[::2])


def test_one_short_turn_is_digested_after_silence_and_a_restart(app):
    app.start(quiet_seconds=600, max_wait_seconds=4)
    app.memory.enqueue(user("Hi"), "ada", "s1")
    app.stop()
    assert not app.provider.calls

    app.start(quiet_seconds=600, max_wait_seconds=4)

    assert wait_for(lambda: app.memory.load("ada", "s1").summary) == "They talked."


FINAL = json.dumps(reply("Use ```sh fences.", profile={"reply_style": "brief"}))


@pytest.mark.parametrize("model", [MODEL, "openai/gpt-3.5-turbo"])  # asked for a JSON Schema, and for a tool call
@pytest.mark.parametrize(
    "content", [FINAL, f'<think>maybe {{"summary":"x"}}</think>\n```json\n{FINAL}\n```', f"Sure: {{}} {FINAL} Done."]
)
def test_the_final_object_of_a_wrapped_reply_is_used(app, model, content):
    app.provider.replies.append(Raw(content))

    assert app.start(model=model).say("Be brief.") == {"reply_style": "brief"}
    assert app.memory.load("ada", "s1").summary == "Use ```sh fences."
    assert [("tools" in call.body) for call in app.provider.calls] == [model != MODEL]


@pytest.mark.parametrize(
    "answer",
    [
        Raw('{"summary": "and and and', "length"),
        Raw(""),
        Raw(None),
        Raw("{}"),
        Raw('<think>{"summary": "x", "profile": {}}'),
    ],
)
def test_a_looping_or_empty_reply_changes_nothing(app, answer, impatient):
    app.say("First.", summary="The old summary.")
    app.provider.script = lambda call: answer
    app.memory.enqueue(turn("Second."), "ada", "s1")
    wait_for(lambda: app.memory.flush("ada", timeout=0) and any(call.is_control for call in app.provider.calls))

    with pytest.raises(FlushTimeout, match="the reply"):
        app.memory.flush("ada", timeout=0.3)

    context = app.memory.load("ada", "s1")
    assert (context.summary, context.pending) == ("The old summary.", 2)
    assert "Second." in app.memory.load("ada", "s2").text
