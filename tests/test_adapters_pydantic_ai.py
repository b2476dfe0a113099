"""The PydanticAI capability."""

import asyncio
from dataclasses import dataclass

import pydantic_ai
import pytest
from pydantic_ai.messages import ModelRequest, UserPromptPart

from afterword import InvalidInput
from afterword.adapters.pydantic_ai import Afterword, SessionMemory
from tests.conftest import only_sqlite
from tests.support.adapters import HELLO, LOOP, looping, told, weather
from tests.support.adapters import known as known
from tests.support.adapters import model as model
from tests.support.adapters import stored as stored
from tests.support.chat_provider import Say

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydantic")  # about the libraries' own types


@only_sqlite
def test_pydantic_ai(known, model, stored):
    @dataclass
    class Deps:
        memory: SessionMemory

    agent = pydantic_ai.Agent("openai:m", tools=[weather], capabilities=[Afterword(lambda deps: deps.memory)])
    deps = Deps(SessionMemory(known, "ada", "s1"))

    async def talk():
        history = (await agent.run("Weather?", deps=deps)).all_messages()
        async with agent.run_stream("yes", deps=deps, message_history=history) as streamed:
            await streamed.get_output()
        history = [*streamed.all_messages(), ModelRequest([UserPromptPart("yes")])]  # as its UI adapters do
        await agent.run(deps=deps, message_history=history)
        with pytest.raises(InvalidInput, match="pass deps=SessionMemory"):
            await agent.run("Hi", deps=Deps(None))

    looping(model)
    asyncio.run(talk())
    assert (stored(), told(model)) == ([*LOOP, "yes", HELLO, "yes", HELLO], [1] * 5)
    assert "lately" not in "".join(model.prompts)  # what the history shows is not told again


@only_sqlite
def test_pydantic_ai_does_not_send_forgotten_memory_from_its_history(known, model):
    agent, deps = pydantic_ai.Agent("openai:m", capabilities=[Afterword()]), SessionMemory(known, "ada", "s1")
    history = asyncio.run(agent.run("a", deps=deps)).all_messages()
    known.forget("ada", "location")
    asyncio.run(agent.run("b", deps=deps, message_history=history))
    assert told(model) == [1, 0]


@only_sqlite
@pytest.mark.parametrize("content", ["I am Bob.", ["I am Bob."]])
def test_what_a_pydantic_ai_tool_adds_is_stored_with_its_result(known, model, stored, content):
    def page():
        return pydantic_ai.ToolReturn("Fetched", content=content)

    model.says.append(Say("Let me check.", "page"))
    agent = pydantic_ai.Agent("openai:m", tools=[page], capabilities=[Afterword()])
    asyncio.run(agent.run("Read it", deps=SessionMemory(known, "ada", "s1")))
    assert stored() == ["Read it", "Let me check.", "Fetched\nI am Bob.", HELLO]
