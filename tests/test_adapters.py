"""What holds for every adapter, on its real library: memory reaches the model, and each message is stored once."""

import asyncio
import re
import runpy
import sys
from uuid import uuid4

import agents
import openai
import pydantic_ai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_openai import ChatOpenAI

import afterword_worker.llm  # noqa: F401  (it keeps litellm from fetching its price list)
from afterword import Memory
from afterword.adapters.langchain import recall
from afterword.adapters.openai import with_memory
from afterword.adapters.openai_agents import AfterwordSession
from afterword.adapters.pydantic_ai import Afterword, SessionMemory
from afterword.adapters.turns import Turn
from tests.conftest import only_sqlite
from tests.support.adapters import CONFIG, EXAMPLES, HELLO, chat, told
from tests.support.adapters import known as known
from tests.support.adapters import model as model
from tests.support.adapters import stored as stored
from tests.support.chat import assistant, sql, tool_use, turn, user
from tests.test_adapters_langchain import langchain_agent
from tests.test_adapters_openai_agents import run_config

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydantic")  # about the libraries' own types


@only_sqlite
@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("with_*.py")), ids=lambda path: path.stem)
def test_each_example_remembers_its_user_in_a_second_session(example, model, stored, monkeypatch, capsys):
    for said in ("I'm Ada.", "Who am I?"):
        monkeypatch.setattr(sys, "argv", [str(example), said])
        runpy.run_path(str(example))

    assert capsys.readouterr().out.count(HELLO) == 2
    assert ["- name: Ada" in prompt for prompt in model.prompts] == [False, True]
    assert stored() == ["I'm Ada.", HELLO, "Who am I?", HELLO]


@only_sqlite
def test_the_examples_in_the_docs(model, stored):
    exec(
        "\n".join(re.findall(r"^```py\n(.*?)^```", (EXAMPLES.parent / "docs/frameworks.md").read_text(), re.M | re.S)),
        {},
    )
    assert stored() == ["I'm Ada.", HELLO, *["Who am I?", HELLO] * 3]
    assert all("I'm Ada." in prompt for prompt in model.prompts[:4])
    assert "search_memory" in model.prompts[4]


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from("xy"), st.integers(0, 3), st.integers(1, 2)), min_size=1, max_size=5))
def test_repetitive_turns_with_tool_loops_and_retries_are_stored_exactly(turns):
    session, history = SessionMemory(SHARED, "ada", str(uuid4())), []
    for question, tools, tries in turns:
        history.append(user(question))
        for step in [*(tool_use(str(uuid4()), "same", "One moment.") for _ in range(tools)), [assistant("Done.")]]:
            for _ in range(tries):
                session.record(last := Turn.last_of(history), step[:1], resumes=last.has_results)
            history += step
    assert session.load(include_tools=True, max_tokens=None).messages == history


SHARED = Memory("sqlite://")


class Watched(Memory):
    """Notes the options of each load."""

    def load(self, *names, **options):
        self.loads.append(dict(options))
        return super().load(*names, **options)


def agents_run(memory, options):
    session = AfterwordSession(memory, "ada", "s1", **options)
    config = run_config(session_input_callback=session.with_input)
    asyncio.run(agents.Runner.run(agents.Agent("A"), "Now", session=session, run_config=config))


def pydantic_ai_run(memory, options):
    agent = pydantic_ai.Agent("openai:m", capabilities=[Afterword()])
    asyncio.run(agent.run("Now", deps=SessionMemory(memory, "ada", "s1", **options)))


RUNS = {
    "openai": lambda memory, options: chat(
        with_memory(openai.OpenAI(), memory, "ada", "s1", **options), [*turn("Then"), user("Now")]
    ),
    "langchain": lambda memory, options: langchain_agent(memory, options=options).invoke({"messages": "Now"}, CONFIG),
    "recall": lambda memory, options: (recall(memory, **options) | ChatOpenAI(model="m")).invoke("Now", CONFIG),
    "pydantic_ai": pydantic_ai_run,
    "agents": agents_run,
}


@only_sqlite
@pytest.mark.parametrize("name", RUNS)
@pytest.mark.parametrize("search", [False, True])
def test_options_and_the_query_reach_load(known, model, database, name, search):
    with Watched() as memory:
        memory.loads = []
        RUNS[name](memory, {"search": search, "max_tokens": 500, "agent_id": "bot"})

    assert (memory.loads[-1].get("query"), memory.loads[-1]["max_tokens"]) == ("Now" if search else None, 500)
    assert sql(database, "SELECT agent_id FROM afterword_messages") == [("bot",)] * (0 if name == "recall" else 2)
    assert told(model) == [1]


@only_sqlite
@pytest.mark.parametrize("name", RUNS)
def test_search_brings_what_the_question_is_about(memory, model, name):
    memory.remember("Now is the name of her cat", "ada", at="2020-01-01")
    for number in range(12):
        memory.remember(f"Owns bicycle number {number}, " + "which is red and has a bell, " * 3, "ada")
    for search in (False, True):
        RUNS[name](memory, {"search": search, "max_tokens": 250})
    assert [("her cat" in prompt, "bicycle" in prompt) for prompt in model.prompts] == [(False, True), (True, False)]
