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


def learned(said, **profile):
    with ScriptedMemory(Order) as memory:
        memory.reply(profile)
        memory.enqueue([user(text) if isinstance(text, str) else text for text in said], "ada", "s1")
        memory.flush("ada")
        return memory.load("ada").profile.model_dump(exclude_none=True)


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
