"""The ready-made specs load, and keep what they are meant to."""

import shutil
from pathlib import Path

import pytest

from tests.conftest import only_sqlite

SPECS = Path(__file__).parent.parent / "examples/specs"


@pytest.fixture
def say(app):
    shutil.copytree(SPECS, ".", dirs_exist_ok=True)
    app.start(Path("afterword.toml").read_text())
    return lambda spec, said, **profile: app.say(said, options={"spec": spec}, profile=profile)


@only_sqlite
def test_customer_support(say):
    issue = {"name": "export fails", "status": "open", "reference": "4711"}
    say(
        "support",
        "I'm Ada, on the pro plan. The export fails, ticket 4711 is open.",
        name="Ada",
        plan="pro",
        issues=[issue],
    )
    profile = say(
        "support", "That export fails no more: resolved.", issues=[{"name": "export fails", "status": "resolved"}]
    )

    assert profile == {"name": "Ada", "plan": "pro", "issues": [issue | {"status": "resolved"}]}


@only_sqlite
def test_coding_assistant(say, app):
    project = {"name": "billing", "stack": ["Django"], "test_command": "make test"}
    said = "I use Neovim. Our billing project is Django; run make test. I'm migrating invoices."
    profile = say("coding", said, editor="Neovim", projects=[project], current_task="migrating invoices")

    assert profile == {"editor": "Neovim", "projects": [project], "current_task": "migrating invoices"}
    assert app.memory.load("ada", spec="support").profile == {}
