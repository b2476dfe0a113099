"""Replies with several values for one field, or with the same words for several."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from afterword.profile.fold import Change
from afterword.profile.rivals import outdone
from afterword_worker.testing import ScriptedMemory
from tests.support.chat import assistant, user


class Order(BaseModel):
    shirt: str | None = Field(None, description="the colour of shirt")
    hat: str | None = Field(None, description="plain or striped")
    city: str | None = None
    country: str | None = None
    question: str | None = None
    allergies: list[str] = []
    goals: list[str] = []


def learned(said, **profile):
    with ScriptedMemory(Order) as memory:
        memory.reply(profile)
        memory.enqueue([user(text) if isinstance(text, str) else text for text in said], "ada", "s1")
        memory.flush("ada")
        return memory.load("ada").profile.model_dump(exclude_defaults=True)


@pytest.mark.parametrize(
    ("said", "proposed", "kept"),
    [
        (["Red, please.", "No, green."], {"shirt": ["red", "green"]}, {"shirt": "green"}),
        (["Red, please."], {"shirt": ["red", "green"]}, {"shirt": "red"}),
        (["I live in Oslo.", "I used to live in Rome."], {"city": ["Rome", "Oslo"]}, {"city": "Oslo"}),
        (["To Oslo, from Rome."], {"city": ["Rome", "Oslo"]}, {"city": "Oslo"}),
        (["Dark red, please."], {"shirt": ["dark red", "dark"]}, {"shirt": "dark red"}),
        (["Red.", "Is that colour in stock?"], {"shirt": ["red", "colour"]}, {"shirt": "red"}),
        (["Plain.", "No, striped."], {"hat": ["plain", "striped"]}, {"hat": "striped"}),
        (["A blue shirt."], {"shirt": "blue", "hat": "blue"}, {"shirt": "blue"}),
        (["A blue shirt and a blue hat."], {"shirt": "blue", "hat": "blue"}, None),
        (["A blue shirt.", "And a blue hat."], {"shirt": "blue", "hat": "blue"}, None),
        (["Both in blue."], {"shirt": "blue", "hat": "blue"}, None),
        (["I live in Mexico City."], {"city": "Mexico City", "country": "Mexico"}, None),
        (["Turkish, please."], {"shirt": "Turkish", "hat": "Turkish", "city": "Turkish"}, {}),
        (["Turkish shirt."], {"shirt": "Turkish", "hat": "Turkish", "city": "Turkish"}, {"shirt": "Turkish"}),
        (["Red, red and red."], {"shirt": "red", "hat": "red", "question": "red"}, None),
        (["I'm allergic to wool."], {"hat": "allergic to wool", "allergies": ["wool"]}, {"allergies": ["wool"]}),
        (["I will see Oslo city."], {"city": "Oslo", "goals": ["see Oslo city"]}, None),
        (["Hi! A question."], {"city": "Hi!"}, {}),
        ([assistant("I live in Oslo."), "What is it like in Oslo?"], {"city": "Oslo"}, {}),
        ([assistant("I live in Oslo."), "Lucky you, Oslo is lovely."], {"city": "Oslo"}, {}),
        ([assistant("I live in Oslo."), "I'm in Oslo too, and you?"], {"city": "Oslo"}, None),
        (["I'm in Oslo.", assistant("I love Oslo."), "Do you know Oslo?"], {"city": "Oslo"}, None),
        ([assistant("I love the red one."), "Red, then."], {"shirt": "red"}, None),
        ([assistant("I'm afraid red is all we have."), "Can you send red?"], {"shirt": "red"}, None),
        ([assistant("I would like to suggest red."), "Can you send red?"], {"shirt": "red"}, None),
        (["Is there any discount?"], {"shirt": "any"}, {}),
        (["Is there any discount?"], {"question": "Is there any discount?"}, None),
        ([assistant("Is that okay?"), "Yes."], {"question": "Is that okay?"}, {}),
        ([assistant("Please confirm: a red shirt."), "That is correct."], {"shirt": "red"}, None),
        ([assistant("You want a red shirt. Is that right?"), "Yes."], {"shirt": "red"}, None),
        ([assistant("Please confirm: a red shirt."), "No."], {"shirt": "red"}, {}),
        ([assistant("I like red. Please confirm your order."), "Yes."], {"shirt": "red"}, {}),
    ],
)
def test_what_stands(said, proposed, kept):
    assert learned(said, **proposed) == (proposed if kept is None else kept)


@given(st.lists(st.integers(1, 5), min_size=1, max_size=8))
def test_no_value_that_stays_was_said_after_the_last_one_listed(messages):
    changes = [Change("set", ("floor",), value, message=message) for value, message in enumerate(messages)]
    gone = [change for change, _ in outdone(changes, [])]
    assert [change for change in changes if change not in gone] == [c for c in changes if c.message <= messages[-1]]


def test_a_relation_is_read_from_one_line():
    with ScriptedMemory() as memory:
        memory.reply(relations=["user | works at | Acme", "nonsense"])
        memory.enqueue([user("I work at Acme.")], "ada", "s1")
        memory.flush("ada")
        assert [entity.name for entity in memory.neighbours("user", "ada")] == ["Acme"]
        assert [item.reason for item in memory.explain("ada").dropped] == ["it does not link two things"]


def test_a_copy_of_the_schemas_wording_is_dropped_with_a_reason():
    with ScriptedMemory(Order) as memory:
        memory.reply({"shirt": ["red", "colour"]})
        memory.enqueue([user("Red is my colour.")], "ada", "s1")
        memory.flush("ada")
        assert [item.reason for item in memory.explain("ada").dropped] == ["it repeats the schema's wording"]


@pytest.mark.parametrize(
    ("answer", "fact", "is_kept"),
    [
        ("Nice to meet you, Max.", "Hi, I'm Max.", False),
        ("My son is called Max.", "My son is called Max.", True),
        ("That's amazing!", "That's amazing!", False),
        ("It was a wedding in Rome.", "It was a wedding in Rome.", True),
        ("It's my birthday.", "It's my birthday.", True),
        ("Where do you walk?", "Where do you walk?", False),
        ("Hello!", "Hello!", False),
    ],
)
def test_small_talk_with_a_persona_is_no_fact(answer, fact, is_kept):
    with ScriptedMemory() as memory:
        memory.reply(facts=[fact])
        memory.enqueue([assistant("I'm Max. Where do you walk?"), user(answer)], "ada", "s1")
        memory.flush("ada")
        assert [item.text for item in memory.memories("ada").items] == [fact] * is_kept


def test_a_copy_of_the_task_does_not_replace_the_summary():
    with ScriptedMemory() as memory:
        for summary in ("Ada plans a trip.", "The user and the chat, in at most 100 words."):
            memory.reply(summary=summary)
            memory.enqueue([user(f"A trip, {len(summary)} days.")], "ada", "s1")
            memory.flush("ada")
        assert memory.load("ada", "s1").summary == "Ada plans a trip."


def test_a_question_in_the_first_person_tells_a_fact_in_russian_too():
    with ScriptedMemory() as memory:
        memory.reply(facts=["Кот Барсик болеет"])
        memory.enqueue([user("Почему мой кот Барсик болеет?")], "ada", "s1")
        memory.flush("ada")
        assert [item.text for item in memory.memories("ada").items] == ["Кот Барсик болеет"]
