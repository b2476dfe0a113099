"""The examples in the README and the docs run, and the docs name all that there is."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import afterword
from afterword import config
from afterword_worker import Worker
from afterword_worker.cli import main
from afterword_worker.metrics import Metrics
from tests.conftest import only_sqlite
from tests.support.chat import sql
from tests.support.provider import Raw, reply

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [(language, code) for language, code in found if language in languages]


@pytest.fixture
def model(provider):
    provider.script = lambda call: reply(profile={"name": "Ada", "location": "Turin"})
    return provider


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python", "toml")], ids=lambda page: page.name)
def test_python_and_toml_examples(request, page, model):
    if page.name == "deployment.md":
        request.getfixturevalue("redis_server")
    names = {"__name__": "example"}
    for language, code in blocks(page, "python", "toml"):
        if language == "toml":
            Path("afterword.toml").write_text(code)
            assert Worker().specs
        else:
            exec(code, names)
    if page.name == "deployment.md":
        Worker().run(burst=True)
        assert afterword.Memory().load("ada").profile == {"name": "Ada"}


def test_sql_examples(app):
    app.say("I'm Ada.", profile={"name": "Ada"})
    assert [len(sql(app.database, code)) for _, code in blocks(ROOT / "docs/how-it-works.md", "sql")] == [1, 1]


def test_command_line_examples(model):
    shutil.copytree(ROOT / "examples", "examples")
    (_, commands), *_ = blocks(ROOT / "docs/cli.md", "sh")
    (_, table), (_, record) = blocks(ROOT / "docs/ingest.md", "csv", "json")
    Path("record.jsonl").write_text(record)
    Path("table.csv").write_text(table)
    for line in [*commands.splitlines(), "afterword ingest record.jsonl table.csv"]:
        done = subprocess.run([sys.executable, "-m", "afterword_worker", *shlex.split(line)[1:]], capture_output=True)
        assert done.returncode == 0, done.stderr
    assert b"name  Ada" in done.stdout


@only_sqlite
def test_the_chat_example_remembers_its_user_in_a_second_session(database, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    provider.script = lambda call: reply(profile={"name": "Ada"}) if "response_format" in call.body else Raw("Hi!")

    for said in ("I'm Ada.\n", "Who am I?\n"):
        done = subprocess.run([sys.executable, ROOT / "examples/chat.py"], input=said, capture_output=True, text=True)
        assert (done.returncode, done.stderr, "bot> Hi!" in done.stdout) == (0, "", True)

    own, memory, question = provider.calls[2].body["messages"]
    assert (own["content"], question["content"]) == ("Be brief.", "Who am I?")
    assert "- name: Ada" in memory["content"]


def test_the_docs_name_every_setting_option_metric_and_public_name():
    keys = [
        key
        for kind in (config.Settings, config.Spec, config.ModelSettings, config.PolicySettings)
        for key in kind.key_names()
    ]
    options = [
        option for command in main.commands.values() for parameter in command.params for option in parameter.opts
    ]
    metrics = [family.name for family in Metrics().registry.collect() if family.name.startswith("afterword")]
    public = set(afterword.__all__) - {"Context", "Edited", "Estimate", "Explanation", "Receipt", "Removed", "Status"}
    wanted = [*keys, *main.commands, *(option for option in options if option.startswith("--")), *metrics, *public]

    assert [name for name in wanted if name not in MANUAL] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            text = (page.parent / path if path else page).read_text(errors="replace")
            assert not anchor or re.search(rf"^#+ {anchor.replace('-', '.')}$", text, re.M | re.I), (page.name, anchor)
