"""The session for OpenAI's Agents SDK."""

import asyncio
from contextlib import suppress

import agents
import openai
import pytest

from afterword.adapters.openai_agents import AfterwordSession
from tests.conftest import only_sqlite
from tests.support.adapters import HELLO, LOOP, looping, told, weather
from tests.support.adapters import known as known
from tests.support.adapters import model as model
from tests.support.adapters import stored as stored
from tests.support.chat import assistant, everything_stored, turn, user
from tests.support.chat_provider import Say
from tests.support.provider import Error

agents.set_tracing_disabled(True)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydantic")  # about the libraries' own types


def run_config(**more):
    provider = agents.OpenAIProvider(
        openai_client=openai.AsyncOpenAI(max_retries=0), use_responses=more.pop("new", True)
    )
    return agents.RunConfig(model="m", model_provider=provider, tracing_disabled=True, **more)


@only_sqlite
@pytest.mark.parametrize("new", [True, False], ids=["responses", "chat"])
def test_the_agents_sdk(known, model, stored, new):
    agent, session = agents.Agent("A", tools=[agents.function_tool(weather)]), AfterwordSession(known, "ada", "s1")

    async def talk():
        more = {"session": session, "run_config": run_config(new=new)}
        await agents.Runner.run(agent, "Weather?", **more)
        model.says.append(Error(400))
        for _ in range(2):
            with suppress(openai.BadRequestError):
                await agents.Runner.run(agent, "yes", **more)
        _ = [event async for event in agents.Runner.run_streamed(agent, "yes", **more).stream_events()]

    looping(model)
    asyncio.run(talk())
    assert isinstance(session, agents.Session)
    assert (stored(), told(model)) == ([*LOOP, "yes", HELLO, "yes", HELLO], [1] * 6)
    assert model.prompts[-1].count("Sunny") == 2


@only_sqlite
def test_the_agents_sdk_resumes_after_an_approval(known, model, stored):
    agent = agents.Agent("A", tools=[agents.function_tool(weather, needs_approval=True)])

    async def talk():
        more = {"session": AfterwordSession(known, "ada", "s1"), "run_config": run_config()}
        result = await agents.Runner.run(agent, "Weather?", **more)
        (state := result.to_state()).approve(result.interruptions[0])
        await agents.Runner.run(agent, state, **more)

    model.says.append(Say("Let me check.", "weather"))
    asyncio.run(talk())
    assert stored() == ["Weather?", "Let me check.", "Sunny", HELLO]
    assert len(known.load("ada", "s1", include_tools=True).messages) == 4


def test_a_session_is_trimmed_and_cleared(memory, database):
    async def use(session):
        await session.add_items([*turn("first"), *turn("second", "Wrong.")])
        assert await session.get_items(1) == [assistant("Wrong.")]
        assert [await session.pop_item(), await session.pop_item()] == [assistant("Wrong."), user("second")]
        await session.add_items(turn("second", "Right."))
        assert await session.get_items() == [*turn("first"), *turn("second", "Right.")]
        await session.clear_session()
        assert (await session.get_items(), await session.pop_item()) == ([], None)

    asyncio.run(use(AfterwordSession(memory, "ada", "s1")))
    assert "second" not in everything_stored(database)


def test_the_agents_session_stores_a_retried_question_once_and_a_repeated_one_again(memory, stored):
    card = "My card is 4111 1111 1111 1111"

    async def run(*steps):
        session = AfterwordSession(memory, "ada", "s1")
        await session.get_items()
        for items in steps:
            await session.add_items(items)

    for steps in (
        [[user(card)]],
        [[user(card)], [assistant("Ok")]],
        [[user("a"), user("b")]],
        [[user("a"), user("b")]],
    ):
        asyncio.run(run(*steps))
    for _ in range(2):
        asyncio.run(run([user("yes")], [assistant("Ok")]))
    assert stored()[1:] == ["Ok", "a", "b", "yes", "Ok", "yes", "Ok"]
