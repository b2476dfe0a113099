"""Fixed and dynamic schemas, in both modes, and schemas that change."""

import json
from dataclasses import dataclass
from datetime import date, datetime
from enum import Enum
from pathlib import Path
from typing import Annotated, Literal, Optional

import pytest
from pydantic import BaseModel, ConfigDict, Field, create_model, field_validator, model_validator

from afterword import ConfigError, Memory, SchemaMismatch
from tests.conftest import only_sqlite
from tests.support.chat import assistant, sql, user
from tests.support.provider import claim


class Level(Enum):
    BEGINNER = "beginner"
    EXPERT = "expert"


class Pet(BaseModel):
    name: str
    species: str
    age: int | None = None


class Address(BaseModel):
    city: str
    street: str


class Customer(BaseModel):
    full_name: str = Field(alias="fullName")
    email: str | None = None
    plan: Literal["free", "gold"] = "free"
    level: Level | None = None
    born: date | None = None
    vegetarian: bool | None = None
    tags: Optional[list] = None  # noqa: UP045
    seats: Annotated[list[int], Field(max_length=2)] = []
    pets: list[Pet] = []
    scores: dict[str, float] = {}
    homes: dict[str, Address] = {}
    address: Address | None = None
    low: int | None = None
    high: int | None = None

    @field_validator("email")
    @classmethod
    def lower(cls, value):
        if "@" not in value:
            raise ValueError("not an address")
        return value.lower()

    @model_validator(mode="after")
    def ordered(self):
        assert self.low is None or self.high is None or self.low <= self.high, "low is above high"
        self.full_name.strip()  # trips while the name is not known
        return self


def typed(schema=Customer):
    with Memory(schema=schema) as memory:
        return memory.load("ada")


def test_every_kind_of_field(app):
    app.start(schema=Customer).say(
        "I'm Ada King, ADA@Example.org, on Gold, born 10 December 1985. I'm vegetarian. Tag me vip. "
        "My cat Tom is 3. I got 9.5 in maths. I live in Turin. I have written compilers for ten years.",
        profile={
            "full_name": "Ada King",
            "email": "ADA@Example.org",
            "plan": "Gold",
            "born": "1985-12-10",
            "vegetarian": True,
            "tags": ["vip"],
            "pets": [{"name": "Tom", "species": "cat", "age": "3"}],
            "scores": [{"key": "maths", "value": 9.5}],
            "address.city": "Turin",
        },
        implied=[claim("level", "expert", "I have written compilers for ten years")],
    )

    context = typed()
    profile = context.profile
    assert app.dropped() == []
    assert isinstance(profile, Customer)
    assert (profile.full_name, profile.email, profile.plan) == ("Ada King", "ada@example.org", "gold")
    assert (profile.level, profile.born, profile.vegetarian) == (Level.EXPERT, date(1985, 12, 10), True)
    assert (profile.tags, profile.scores, profile.pets[0].age) == (["vip"], {"maths": 9.5}, 3)
    assert (profile.address.city, profile.address.street, context.missing) == ("Turin", None, ["address.street"])
    assert "one of beginner | expert" in app.provider.calls[0].system


def test_required_fields_wait_and_defaults_are_not_remembered(app):
    app.start(schema=Customer)
    assert (typed().profile.full_name, typed().missing) == (None, ["full_name"])

    assert app.say("Tag me vip.", profile={"tags": ["vip"], "plan": "free"}) == {"tags": ["vip"], "full_name": None}
    assert typed().profile.model_fields_set == {"tags"}
    assert "free" not in typed().text

    app.say("I'm Ada.", profile={"full_name": "Ada"})
    assert typed().profile == Customer(fullName="Ada", tags=["vip"])


def test_one_bad_change_is_dropped_and_the_rest_apply(app):
    app.start(schema=Customer).say("From 1 to 5.", profile={"low": 1, "high": 5})

    profile = app.say(
        "Mail me at nowhere. From 9. Seats 11, 12 and 13. I'm on platinum. I'm Ada.",
        profile={
            "email": "nowhere",
            "low": 9,
            "seats": [11, 12, 13],
            "plan": "platinum",
            "full_name": "Ada",
            "x": "Ada",
        },
    )

    assert profile == {"full_name": "Ada", "seats": [11, 12], "low": 1, "high": 5}
    reasons = {field: reason for field, _, reason in app.dropped()}
    assert set(reasons) == {"email", "low", "seats", "plan", "x"}
    assert "not an address" in reasons["email"]
    assert "low is above high" in reasons["low"]
    assert app.say("From 20 to 30.", profile={"low": 20, "high": 30}).items() >= {("low", 20), ("high", 30)}


def test_lists_maps_and_nested_models_change_by_value(app):
    app.start(schema=Customer).say(
        "I'm Ada. Tags: red wine, blue. Tom the cat, Rex the dog. 1 in art, 2 in maths. Via Po, Turin. Summer in Nice.",
        profile={
            "full_name": "Ada",
            "tags": ["red wine", "blue"],
            "pets": [{"name": "Tom", "species": "cat", "age": "7"}, {"name": "Rex", "species": "dog", "age": ""}],
            "scores": [{"key": "art", "value": 1}, {"key": "maths", "value": 2}],
            "homes": [{"key": "summer", "value": {"city": "Nice", "street": ""}}],
            "address": {"city": "Turin", "street": "Via Po"},
        },
    )
    assert app.dropped() == [("pets", {"age": 7}, "the user did not write it")]

    said = (
        "No more wine. Rex is gone. Drop my art mark. Forget where I live. Tom the cat is 4. Maths is 3. Rue Paradis."
    )
    profile = app.say(
        said,
        profile={
            "tags": ["red wine", "blue"],
            "pets": [{"name": "Tom", "species": "cat", "age": "4"}],
            "scores": [{"key": "Maths", "value": 3}],
            "homes": [{"key": "summer", "value": {"city": "", "street": "Rue Paradis"}}],
        },
        retracted=[
            claim("tags", "wine", "No more wine."),
            claim("pets", "Rex", "Rex is gone."),
            claim("scores", "art", "Drop my art mark."),
            claim("address", "", "Forget where I live."),
            claim("full_name", "", "I never said my name."),
        ],
    )

    assert profile == {
        "full_name": "Ada",
        "tags": ["blue"],
        "pets": [{"name": "Tom", "species": "cat", "age": 4}],
        "scores": {"maths": 3},
        "homes": {"summer": {"city": "Nice", "street": "Rue Paradis"}},
    }


@only_sqlite
def test_strict_recursive_and_union_fields(app):
    class Node(BaseModel):
        model_config = ConfigDict(strict=True, extra="forbid")
        label: str
        since: date | None = None
        parent: Optional["Node"] = None
        size: int | str | None = None
        pair: tuple[int, int] | None = None
        colours: set[str] = set()

    filled = {"since": "2020-05-04", "parent": '{"label": "root"}', "size": "big", "pair": "[3, 4]", "colours": ["red"]}
    app.start(schema=Node).say("Since 2020-05-04 under root, big, 3 by 4, red.", profile=filled)

    profile = typed(Node).profile
    assert app.dropped() == []
    assert (profile.since, profile.parent.label, profile.pair) == (date(2020, 5, 4), "root", (3, 4))
    assert (profile.size, profile.colours) == ("big", {"red"})


def test_a_json_schema_file(app):
    schema = {
        "type": "object",
        "required": ["name"],
        "properties": {
            "name": {"type": "string"},
            "age": {"type": ["integer", "null"], "minimum": 0, "maximum": 120},
            "since": {"type": "string", "format": "date"},
            "home": {"$ref": "#/definitions/home"},
        },
        "definitions": {
            "home": {"type": "object", "required": ["zip"], "properties": {"city": {"type": "string"}, "zip": {}}}
        },
    }
    Path("person.json").write_text(json.dumps(schema), encoding="utf-8-sig")

    filled = {"age": 300, "since": "spring", "home.city": "Turin"}
    profile = app.start(schema="person.json").say("I'm 300, in Turin since spring.", profile=filled)

    assert profile == {"home": {"city": "Turin", "zip": None}, "name": None}
    assert [field for field, *_ in app.dropped()] == ["age", "since"]


def test_a_changed_schema_hides_what_no_longer_fits_and_deletes_nothing(app):
    first = create_model("Person", name=(str, ...), floor=(str, ...), pet=(str, ...), likes=(str, ...))
    second = create_model("Person", name=(str, ...), floor=(int, ...), city=(str, ...), likes=(list[str], []))
    stored = {"name": "Ada", "floor": "top", "pet": "cat", "likes": "tea"}
    app.start(schema=first).say("Ada, top floor, a cat, tea.", profile=stored)
    assert typed(second).profile.model_dump() == {"name": "Ada", "floor": None, "city": None, "likes": []}

    app.start(schema=second)
    assert app.memory.load("ada").profile == {"name": "Ada", "floor": None, "city": None}
    assert "cat" not in app.memory.load("ada").text
    assert app.say("I'm in Turin.", profile={"city": "Turin"}) == {"name": "Ada", "city": "Turin", "floor": None}

    assert app.start(schema=first).memory.load("ada").profile == stored


def test_a_client_with_another_model_is_told_how_to_configure_the_worker(app):
    assert typed().profile.full_name is None  # nothing is published yet
    app.start()

    with pytest.raises(SchemaMismatch, match=r"worker keeps UserProfile.*AFTERWORD_SCHEMA=tests.test_schemas:Customer"):
        typed()


def field(name, value, kind="text"):
    return {"name": name, "value": value, "type": kind, "description": f"About {name}"}


def test_dynamic_fields_are_typed_reused_capped_and_private(app):
    app.start(schema="dynamic", max_dynamic_fields=4)
    first = [field("Favourite Colour", "blue"), field("hobbies", "chess", "list"), field("age", "41", "number")]
    app.say("I'm 41. I love blue and chess.", fields=[*first, field("secret", "invented")])

    second = [field("favourite_color", "green"), field("user_hobby", "golf"), field("age", "old", "text")]
    profile = app.say(
        "Now green, golf. I'm old. A Fiat, a cat.", fields=[*second, field("car", "Fiat"), field("pet", "cat")]
    )

    assert profile == {"favourite_colour": "green", "hobbies": ["chess", "golf"], "age": 41, "car": "Fiat"}
    assert [(item.name, item.type, item.version) for item in app.memory.explain("ada").fields] == [
        ("favourite_colour", "text", 1),
        ("hobbies", "list", 2),
        ("age", "number", 3),
        ("car", "text", 4),
    ]
    assert [field for field, *_ in app.dropped()] == ["secret", "age", "pet"]
    assert "- hobbies (list): About hobbies" in app.provider.calls[1].user
    assert app.say("Hello", who="bo") == {}
    assert "hobbies" not in json.dumps(app.provider.calls[2].body)


def test_dynamic_fields_grow_beside_fixed_ones(app):
    app.start(dynamic=True)
    said = [user("I'm Ada, size 38."), assistant("Do you smoke?"), user("Yes")]

    profile = app.say(
        said,
        fields=[field("Name", "Ada"), field("shoe_size", "38", "number"), field("smoker", "true", "boolean")],
        implied=[claim("smoker", "true", "Yes")],
    )

    assert profile == {"name": "Ada", "shoe_size": 38, "smoker": True}
    assert app.dropped() == []


@pytest.mark.parametrize("schema", [None, "dynamic"])
def test_replace_mode_holds_what_the_newest_session_supports(app, schema):
    def say(said, session, **values):
        parts = {"fields": [field(*item) for item in values.items()]} if schema else {"profile": values}
        return app.say(said, session, **parts)

    app.start(mode="replace", schema=schema)
    say("I'm Ada.", "s1", name="Ada")
    assert say("I'm a nurse.", "s1", occupation="nurse") == {"name": "Ada", "occupation": "nurse"}

    assert say("I live in Turin.", "s2", location="Turin") == {"location": "Turin"}
    assert "Ada" not in app.provider.calls[-1].user
    assert say("Nothing new.", "s3") == say("Hm.", "s3", name="Invented") == {"location": "Turin"}

    assert say("I'm a doctor now.", "s1", occupation="doctor") == {"name": "Ada", "occupation": "doctor"}
    assert "Turin" not in app.provider.calls[-1].user
    assert len(app.start(mode="update", schema=schema).memory.load("ada").profile) == 3


@pytest.mark.parametrize("mode", ["update", "replace"])
def test_an_import_of_old_chats_does_not_overwrite_today(app, mode):
    app.start(mode=mode).say("I live in Turin.", "today", profile={"location": "Turin"})

    profile = app.say("I live in Oslo.", "old", options={"at": datetime(2020, 1, 1)}, profile={"location": "Oslo"})

    assert profile == {"location": "Turin"}
    assert sql(app.database, "SELECT count(*) FROM afterword_changes WHERE dropped IS NULL") == [(2,)]


@only_sqlite
def test_fields_with_similar_names_stay_apart(app):
    said = {"medication": "warfarin", "meditation": "zazen", "employer": "Acme", "employees": "Bob", "पसंदीदा_पेय": "चाय"}
    fields = [field(*item) for item in said.items()]

    assert app.start(schema="dynamic").say(", ".join(said.values()), fields=fields) == said


@only_sqlite
def test_objects_and_lists_in_a_dict_gain_by_item(app):
    class Home(BaseModel):
        pets: list[Pet] = []
        tastes: dict[str, list[str]] = {}

    filled = {"pets": [{"name": "Rex", "species": "dog", "age": "3"}], "tastes": [{"key": "music", "value": ["jazz"]}]}
    app.start(schema=Home).say("Rex the dog is 3. I like jazz.", profile=filled)

    filled = {"pets": [{"name": "Rex", "species": "dog", "age": "4"}], "tastes": [{"key": "music", "value": ["blues"]}]}
    profile = app.say("Rex turned 4. I also like blues.", profile=filled)

    assert profile == {"pets": [{"name": "Rex", "species": "dog", "age": 4}], "tastes": {"music": ["jazz", "blues"]}}


@only_sqlite
def test_code_that_needs_required_fields_waits_for_them(app):
    @dataclass
    class Office:
        room: str
        wing: str

    class Named(BaseModel):
        first: str
        last: str
        handle: str = Field(default_factory=lambda data: data["first"].lower())
        home: Annotated[Address, Field(description="home")] | None = None
        office: Office | None = None

        @model_validator(mode="before")
        @classmethod
        def tidy(cls, data):
            return data | {"last": data["last"].title()}

        def model_post_init(self, context):
            assert self.first + self.last

    assert typed(Named).missing == ["first", "last"]
    app.start(schema=Named).say(
        "I'm Ada, in Oslo, room B.", profile={"first": "Ada", "home.city": "Oslo", "office.room": "B"}
    )

    assert app.dropped() == []
    assert typed(Named).profile.first == "Ada"


@only_sqlite
def test_a_json_schemas_conditions_still_hold(app):
    schema = {
        "properties": {"tea": {"type": "string"}, "coffee": {"type": "string"}},
        "not": {"required": ["tea", "coffee"]},
    }
    Path("drinks.json").write_text(json.dumps(schema | {"oneOf": [{"required": ["tea"]}, {"required": ["coffee"]}]}))

    profile = app.start(schema="drinks.json").say(
        "Green, and espresso.", profile={"tea": "Green", "coffee": "espresso"}
    )

    assert profile == {"tea": "Green"}


@only_sqlite
@pytest.mark.parametrize(
    "given",
    [
        {"schema": Customer},
        {"schema": "dynamic"},
        {"dynamic": True},
        {"schema": create_model("UserProfile", name=(str, ""))},
    ],
)
def test_a_worker_without_a_schema_does_not_replace_a_published_one(app, given):
    app.start().start().start(**given).stop()
    published = sql(app.database, "SELECT published FROM afterword_specs")

    with pytest.raises(ConfigError, match=r"--schema.*afterword:UserProfile"):
        app.start()

    assert sql(app.database, "SELECT published FROM afterword_specs") == published
    app.start(schema="afterword:UserProfile")
    assert app.start().say("I'm a pilot.", profile={"occupation": "pilot"}) == {"occupation": "pilot"}


@only_sqlite
@pytest.mark.parametrize(
    ("draft", "keyword"),
    [
        ("http://json-schema.org/draft-07/schema#", "dependencies"),
        ("https://json-schema.org/draft/2020-12/schema", "dependentSchemas"),
    ],
)
def test_a_field_does_not_wait_for_those_that_depend_on_it(app, draft, keyword):
    needs = {"card": {"required": ["city"], "properties": {"age": {"minimum": 18}}}}
    needs |= {"name": ["city"]} if keyword == "dependencies" else {}
    fields = {"name": {"type": "string"}, "card": {"type": "string"}, "city": {}, "age": {"type": "integer"}}
    Path("s.json").write_text(json.dumps({"$schema": draft, "properties": fields, keyword: needs}))
    app.start(schema="s.json").say("Ada, with a Visa.", profile={"name": "Ada", "card": "Visa"})

    assert app.say("I am 12.", profile={"age": 12}) == {"name": "Ada", "card": "Visa"}


@only_sqlite
def test_a_default_may_be_infinite(app):
    app.start(schema=create_model("Buyer", budget=(float, float("inf"))))
    assert app.say("I can spend 40.", profile={"budget": 40}) == {"budget": 40}
