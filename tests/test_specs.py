"""Specs and settings."""

from pathlib import Path

import pytest

from afterword import ConfigError, Memory
from afterword.config import load_settings
from afterword_worker import Worker
from tests.conftest import only_sqlite
from tests.support.chat import contents, everything_stored, turn
from tests.support.provider import MODEL, reply

TWO_SPECS = """
[specs.support]
schema = "support_schema:Account"
instructions = "Mind the plan. {{ 7*7 }}"

[specs.tutor]
schema = "dynamic"
mode = "Replace"
model = "openai/tutor"
api_base = "{url}"
language = "Italian"
prompts.system = "tutor.txt"
"""


def test_two_specs_learn_different_things_from_one_stored_turn(app):
    Path("support_schema.py").write_text("import pydantic\nclass Account(pydantic.BaseModel):\n    plan: str = ''")
    Path("tutor.txt").write_text("Tutor in {{ language }}.")
    weak = {"name": "weak_at", "value": "algebra", "type": "text", "description": ""}
    app.provider.script = lambda call: reply(
        call.body["model"], profile={"plan": "gold"} if "plan" in call.system else {}, fields=[weak]
    )
    app.start(TWO_SPECS.replace("{url}", app.provider.url))
    Path("afterword.toml").unlink()

    with Memory() as memory:  # it knows the specs from SQL alone
        memory.enqueue(turn("I pay for gold and I fail algebra."), "ada", "s1", spec=["support", "tutor"])
        assert (memory.load("ada").pending, memory.load("ada", spec="tutor").pending) == (0, 2)
        memory.flush("ada")
        support, tutor, default = (memory.load("ada", "s1", spec=name) for name in ("support", "tutor", "default"))

    assert (support.profile, support.summary) == ({"plan": "gold"}, "scripted")
    assert (tutor.profile, tutor.summary) == ({"weak_at": "algebra"}, "tutor")
    assert (default.profile, default.summary, len(default.messages)) == ({}, None, 2)
    systems = {call.body["model"]: call.system for call in app.provider.calls}
    assert systems["tutor"] == "Tutor in Italian."
    assert systems["scripted"].endswith("Mind the plan. {{ 7*7 }}")


def test_a_stored_turn_can_be_sent_to_another_spec(app):
    app.start("[specs.default]\nhistory = false\n[specs.other]\n")
    app.say("I'm Ada.", options={"turn_id": "t"})

    profile = app.say("I'm Ada.", options={"turn_id": "t", "spec": "other"}, profile={"name": "Ada"})

    assert profile == {"name": "Ada"}
    assert len(app.memory.load("ada", "s1", spec="other").messages) == 2


@pytest.mark.parametrize(("off", "asked"), [("summary", "profile"), ("profile", "summary")])
def test_summary_and_profile_switch_off(app, off, asked):
    profile = app.start(**{off: False}).say("I'm Ada.", profile={"name": "Ada"})

    assert {"summary", "profile"} & set(app.provider.calls[0].schema["properties"]) == {asked}
    assert (bool(profile), bool(app.memory.load("ada", "s1").summary)) == (off == "summary", off == "profile")


def test_history_alone_needs_no_model(memory):
    with Worker(summary=False, profile=False):
        memory.enqueue(turn("Hi"), "ada", "s1")
        memory.flush("ada")
    assert memory.load("ada", "s1").messages == turn("Hi")


def test_with_history_off_messages_are_deleted_once_digested(app):
    app.start(history=False)
    said = turn("I'm Ada. My secret is quokka.", "Noted, wombat.") + turn("Bye", "Bye")
    app.memory.enqueue(said, "ada", "s1")
    assert app.memory.load("ada", "s1").messages == said

    assert app.say([], profile={"name": "Ada"}) == {"name": "Ada"}

    assert app.memory.load("ada", "s1").messages == []
    assert not any(word in everything_stored(app.database) for word in ("quokka", "wombat"))
    assert app.memory.enqueue(said + turn("New"), "ada", "s1").stored == 2


def test_a_message_stays_while_any_of_its_specs_needs_it(app):
    app.start("[specs.default]\n[specs.a]\nhistory = false\n[specs.b]\nhistory = false\n")
    app.memory.enqueue(turn("shared"), "ada", "s1", spec=["a", "default"])
    app.memory.enqueue(turn("fleeting"), "ada", "s1", spec=["a", "b"])

    app.memory.flush("ada", spec="a")
    assert "fleeting" in everything_stored(app.database)
    app.memory.flush("ada")

    assert contents(app.memory.load("ada", "s1").messages) == ["shared", "Noted."]


def test_an_argument_beats_the_environment_which_beats_the_file(monkeypatch):
    toml = '\ufefflease_seconds = 5\r\n[specs.default]\r\nmodel = "a"\r\nquiet_seconds = 1\r\n[specs.other]\r\n'
    Path("afterword.toml").write_bytes(toml.encode())
    for name, value in {
        "AFTERWORD_MODEL": "b",
        "AFTERWORD_MODE": "replace",
        "DATABASE_URL": "x",
        "AFTERWORD_PORT": "1",
    }.items():
        monkeypatch.setenv(name, value)

    settings = load_settings(mode="update")

    default, other = settings.specs["default"], settings.specs["other"]
    assert (settings.lease_seconds, settings.database_url) == (5, "x")
    assert (default.model, default.mode, other.model, other.quiet_seconds) == ("b", "update", "b", 1)


@only_sqlite
@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"": "[specs.a]\nmodle = 'x'"},
            "afterword.toml: specs.a.modle is not a setting; did you mean 'mode' or 'model'",
        ),
        ({"": "model = 'x'"}, r"put it under \[specs.default\]"),
        ({"": "[specs.a]\nmode = 'merge'"}, "specs.a.mode: Input should be 'update' or 'replace'"),
        ({"": "[specs.a\n"}, "not valid TOML.*line 1"),
        ({"": "[specs.a]\nschema = 'nowhere:X'"}, "cannot import the schema nowhere:X: ModuleNotFoundError"),
        ({"": "[specs.a]\nschema = 'broken:X'", "broken.py": "1/0"}, "ZeroDivisionError"),
        ({"": "[specs.a]\nschema = 'json:loads'"}, "must be a Pydantic model class"),
        ({"": "[specs.a]\nschema = 'Customer'"}, "none of: package.module:Class"),
        ({"": "[specs.a]\nschema = 's.json'"}, "cannot read the schema .*s.json"),
        ({"": "[specs.a]\nschema = 's.json'", "s.json": '{"type": 5}'}, "not a valid JSON Schema"),
        ({"": "[specs.a]\nschema = 's.json'", "s.json": '{"name": "Ada"}'}, "has no fields"),
        ({"": "[specs.a]\nschema = 's.json'", "s.json": '{"$ref": "other.json"}'}, "only references within the file"),
        ({"": "[specs.a]\nschema = 's.json'", "s.json": '{"properties": {"a": {"default": NaN}}}'}, "not finite"),
        ({"": "[specs.a]\nschema = 's.json'", "s.json": '{"properties": {"a": {"maximum": 1e999}}}'}, "not finite"),
        ({"": "[specs.a]\nprompts.batch = 'p'", "p": "{{ mesages }}"}, "unknown variable mesages"),
        ({"": "[specs.a]\nprompts.batch = 'p'", "p": "Hello"}, "would never see the conversation"),
        ({"": "[specs.a]\nprompts.system = 'p'", "p": "\n{% if"}, "p, line 2"),
        ({"": "[specs.a]\nprompts.context = 'p'", "p": "$profil"}, "did you mean 'profile'"),
        ({"": "[specs.a]\nhistory = false\nsummary = false\nprofile = false"}, "would keep nothing"),
    ],
)
def test_a_bad_spec_names_the_place_and_the_cause(database, files, message):
    for name, text in files.items():
        Path(name or "afterword.toml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        Worker(model=MODEL)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("AFTERWORD_MODLE", "x", "did you mean AFTERWORD_MODE"),
        ("AFTERWORD_QUIET_SECONDS", "soon", "AFTERWORD_QUIET_SECONDS: Input should be a valid number"),
        ("AFTERWORD_DATABASE_URL", "mysql://root:hunter2@db/x", "^the database URL must look like [^2]*$"),
        ("AFTERWORD_CONFIG", "missing.toml", "cannot read the settings file missing.toml"),
        ("DYNO", "web.1", "disk is temporary"),
    ],
)
def test_a_bad_variable_is_named(monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError, match=message):
        Memory()


@pytest.mark.parametrize(
    "line",
    ["policy.never = ['health']", "read_only = ['name']", "retention_days = 30", "mode = 'replace'", "facts = false"],
)
def test_a_worker_without_the_settings_file_does_not_undo_its_safeguards(app, line):
    app.start(f"[specs.default]\n{line}").stop()
    Path("afterword.toml").unlink()

    with pytest.raises(ConfigError, match=f"its own {line[:4]}.*AFTERWORD_CONFIG"):
        app.start()

    assert app.start("").start().say("I'm Ada.", profile={"name": "Ada"}) == {"name": "Ada"}
