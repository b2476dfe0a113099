"""What the adapters' tests share: a scripted chat model, a known user, and what each of them was given."""

import json
from pathlib import Path

import pytest

from tests.support.chat import sql
from tests.support.chat_provider import ChatProvider, Say
from tests.support.provider import reply

EXAMPLES = Path(__file__).parents[2] / "examples"
HELLO = "Hello there."
LOOP = ["Weather?", "Let me check.", "Sunny", "Let me check.", "Sunny", HELLO]
CONFIG = {"configurable": {"user_id": "ada", "thread_id": "s1"}}


@pytest.fixture
def model(monkeypatch):
    with ChatProvider(lambda call: reply(profile={"name": "Ada"})) as provider:
        for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE", "AFTERWORD_API_BASE"):
            monkeypatch.setenv(name, provider.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("LANGSMITH_TRACING_V2", "false")
        yield provider


@pytest.fixture
def known(memory):
    memory.set("ada", "location", "Turin")
    return memory


@pytest.fixture
def stored(database):
    def read():
        rows = sql(database, "SELECT CAST(body AS TEXT) FROM afterword_messages WHERE NOT forgotten ORDER BY id")
        return [json.loads(body)["content"] for (body,) in rows]

    return read


def weather() -> str:
    """The weather."""
    return "Sunny"


def looping(model):
    model.says += [Say("Let me check.", "weather")] * 2


def told(model):
    return [prompt.count("location: Turin") for prompt in model.prompts]


def chat(client, messages, **more):
    return client.chat.completions.create(model="m", messages=messages, **more)


def has_a_word(event):
    return "Hello" in event.model_dump_json()
