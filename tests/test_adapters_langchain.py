"""The LangChain middleware."""

import asyncio
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from afterword import InvalidInput
from afterword.adapters.langchain import AfterwordMiddleware
from tests.conftest import only_sqlite
from tests.support.adapters import CONFIG, HELLO, LOOP, looping, told, weather
from tests.support.adapters import known as known
from tests.support.adapters import model as model
from tests.support.adapters import stored as stored
from tests.support.chat import turn, user
from tests.support.chat_provider import Say

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydantic")  # about the libraries' own types


def langchain_agent(memory, *others, options=None, **more):
    middleware = [*others, AfterwordMiddleware(memory, **options or {})]
    return create_agent(ChatOpenAI(model="m"), [weather], middleware=middleware, system_prompt="Be brief.", **more)


@only_sqlite
def test_langchain_with_a_checkpointer(known, model, stored):
    agent = langchain_agent(known, checkpointer=InMemorySaver())
    looping(model)
    agent.invoke({"messages": [user("Weather?")]}, CONFIG)
    list(agent.stream({"messages": [user("yes")]}, CONFIG, stream_mode="messages"))
    state = asyncio.run(agent.ainvoke({"messages": [user("yes")]}, CONFIG))

    assert (stored(), told(model)) == ([*LOOP, "yes", HELLO, "yes", HELLO], [1] * 5)
    assert "Turin" not in str(state)


@only_sqlite
def test_langchain_takes_the_user_from_the_context_and_needs_one(known, model, stored):
    @dataclass
    class Who:
        user_id: str
        session_id: str

    agent = langchain_agent(known, context_schema=Who)
    with pytest.raises(InvalidInput, match="this run has no user_id"):
        agent.invoke({"messages": [user("Hi")]})
    agent.invoke({"messages": [user("a")]}, context=Who("ada", "s1"))
    agent.invoke({"messages": [*turn("a", HELLO), user("b")]}, context=Who("ada", "s1"))
    agent.invoke({"messages": [user("c")]}, context=Who("bob", "s1"))
    langchain_agent(known, options={"user_id": "bob"}).invoke({"messages": [user("d")]}, CONFIG)

    assert (stored()[::2], told(model)) == (["a", "b", "c", "d"], [1, 1, 0, 0])


@only_sqlite
def test_a_question_that_langchain_summarises_away_is_kept_and_the_summary_is_not(known, model, stored):
    summaries = SummarizationMiddleware(ChatOpenAI(model="m"), trigger=("messages", 3), keep=("messages", 2))
    model.says += [Say("Let me check.", "weather"), Say("The user is Zed.")]
    state = langchain_agent(known, summaries).invoke({"messages": [user("Weather?")]}, CONFIG)

    assert "Zed" in state["messages"][0].text
    assert stored() == ["Weather?", "Let me check.", "Sunny", HELLO]


@only_sqlite
def test_the_steps_that_langchain_summarises_away_are_kept(known, model, stored):
    writer = FakeListChatModel(responses=["A summary"])
    summaries = SummarizationMiddleware(writer, trigger=("messages", 5), keep=("messages", 2))
    model.says += [Say(f"Step {number}", "weather") for number in range(4)]
    langchain_agent(known, summaries).invoke({"messages": [user("Go")]}, CONFIG)
    assert stored() == ["Go", *(text for number in range(4) for text in (f"Step {number}", "Sunny")), HELLO]
