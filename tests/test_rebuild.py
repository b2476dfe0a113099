"""Digesting stored conversations again."""

import pytest

from afterword_worker import Worker
from tests.support.chat import sql, turn, user
from tests.support.provider import MODEL, Error, fact, reply
from tests.test_fleet import Hold


def better(call):
    return reply(f"New: {' '.join(call.said)}", profile={"interests": ["chess", "golf", "judo"], "location": "Oslo"})


def no_second_generation(database):
    tables = ("work", "queue", "changes", "profiles", "summaries")
    return not any(sql(database, f"SELECT 1 FROM afterword_{name} WHERE generation > 0") for name in tables)


def test_readers_see_the_old_profile_until_the_new_one_is_ready(app):
    app.say("I like chess.", "s1", summary="Old.", profile={"dislikes": ["chess"]})
    app.say("I like golf, in Oslo.", "s2", summary="Old.", profile={"dislikes": ["golf"]})
    app.memory.set("ada", "location", "Turin", pin=True)
    app.memory.set("ada", "name", "Ada")
    before = app.memory.load("ada", "s1")
    app.provider.script = better
    app.provider.replies += [better, hold := Hold(better)]

    assert app.memory.rebuild("ada").started
    assert hold.reached.wait(20)
    assert app.memory.load("ada", "s1") == before
    app.memory.enqueue(turn("And judo."), "ada", "s1", final=True)
    hold.open.set()
    app.memory.flush("ada")
    app.memory.flush("ada")

    after = app.memory.load("ada", "s1")
    assert after.profile == {"name": "Ada", "location": "Turin", "interests": ["chess", "golf", "judo"]}
    assert [item.text for item in after.recent] == ["New: I like golf, in Oslo."]
    assert [entry.value for entry in app.memory.history("ada", "interests") if not entry.reason] == [
        "chess",
        "golf",
        "judo",
    ]
    assert no_second_generation(app.database)


def test_values_whose_messages_are_gone_or_fail_hold(app, impatient):
    app.start(history=False).say("I'm Ada.", summary="Old.", profile={"name": "Ada"})
    app.start(history=True).say([user("I like chess.")], summary="Old and chess.", profile={"dislikes": ["chess"]})
    app.say([user("poison: I'm a nurse.")], "s2", summary="Old nurse.", profile={"occupation": "nurse"})
    app.provider.script = lambda call: Error(400) if "poison" in call.user else better(call)

    app.memory.rebuild()
    app.memory.flush()

    assert app.memory.load("ada").profile == {"name": "Ada", "occupation": "nurse", "interests": ["chess"]}
    assert [item.text for item in app.memory.load("ada").recent] == ["Old and chess.", "Old nurse."]
    assert no_second_generation(app.database)


def test_forgetting_during_a_rebuild_starts_it_again(app):
    app.say([user("I like chess.", id="m1")], "s1")
    app.say("I like golf.", "s2")
    app.provider.script = better
    app.provider.replies += [better, hold := Hold(better)]
    app.memory.rebuild("ada")
    assert hold.reached.wait(20)

    app.memory.forget("ada", message_id="m1")
    hold.open.set()
    app.memory.flush("ada")

    assert app.memory.load("ada").profile == {"interests": ["golf"]}


def test_a_rebuild_applies_a_new_policy_and_keeps_earlier_versions(app):
    app.say("I'm in Oslo, with diabetes.", summary="Has diabetes.", profile={"location": "Oslo"})
    version = app.memory.set("ada", "name", "Ada").version
    app.provider.script = lambda call: reply("Has diabetes.", profile={"location": "Oslo"})

    app.start(policy={"never": ["health"]}).memory.rebuild("ada")
    app.memory.flush("ada")

    assert app.memory.load("ada", "s1").summary is None
    assert app.memory.profile("ada", version=version) == {"name": "Ada", "location": "Oslo"}


def test_the_estimate_comes_first_and_is_near_what_is_then_used(app):
    app.start(f'[models."{MODEL}"]\ninput_price = 1\noutput_price = 4')
    for number in range(3):
        app.say(
            [message for n in range(30) for message in turn(f"Some ordinary words of chat, number {n}.")],
            who=f"u{number}",
        )
    app.stop()
    used = app.memory.status().usage[0]["input_tokens"]

    estimate = app.memory.rebuild(dry_run=True)

    assert (estimate.users, estimate.messages, estimate.calls, estimate.started) == (3, 180, 3, False)
    assert estimate.input_tokens == pytest.approx(used, rel=0.25)
    assert estimate.cost == pytest.approx((estimate.input_tokens + 4 * estimate.output_tokens) / 1e6)
    Worker().run(burst=True)
    assert len(app.provider.calls) == 3


@pytest.mark.parametrize(
    ("edit", "again", "expected"),
    [
        ({"text": "Keeps wasps"}, ["Keeps bees in the garden", "Rows"], ["Keeps wasps", "Rows"]),
        ({"text": "Keeps wasps"}, ["Keeps hens"], ["Keeps hens", "Keeps wasps"]),
        ({"text": "Keeps wasps"}, ["Keeps bees and rows"], ["Keeps bees and rows", "Keeps wasps"]),
        ({}, ["Keeps bees in the garden"], ["Keeps bees in the garden"]),
    ],
)
def test_an_edit_holds_when_its_fact_is_learned_in_other_words(app, edit, again, expected):
    app.say("I keep bees in the garden, keep hens and row.", facts=[fact("Keeps bees"), fact("Rows")])
    (edited,) = (item for item in app.memory.memories("ada").items if "bees" in item.text)
    app.memory.edit(edited.id, user_id="ada", topics="hobby", **edit)
    app.provider.script = lambda call: reply(facts=list(map(fact, again)))

    for _ in range(2):
        app.memory.rebuild("ada")
        app.memory.flush("ada")
        assert sorted(item.text for item in app.memory.memories("ada").items) == expected
        assert app.memory.get(edited.id, "ada").topics == ["hobby"]


def test_a_merge_during_a_rebuild_holds(app):
    learned = {"entities": [{"name": "Bob"}]}
    app.say("I met Bob.", "s1", **learned)
    app.say("Hello.", "s2")
    app.memory.add_entity("Robert", "ada")
    app.provider.script = script = lambda call: reply(**learned)
    app.provider.replies += [script, hold := Hold(script)]
    app.memory.rebuild("ada")
    assert hold.reached.wait(20)

    app.memory.merge_entities("Robert", "Bob", "ada")
    hold.open.set()
    app.memory.flush("ada")

    assert [item.text for item in app.memory.memories("ada", kinds="entity").items] == ["Robert (also called Bob)"]
