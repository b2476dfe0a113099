"""Each adapter on its real library: memory reaches the model, and each message is stored once."""

import asyncio
import json
import re
import runpy
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import agents
import openai
import pydantic_ai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai.messages import ModelRequest, UserPromptPart

import afterword_worker.llm  # noqa: F401  (it keeps litellm from fetching its price list)
from afterword import AsyncMemory, InvalidInput, Memory, StoreUnavailable
from afterword.adapters import litellm as litellm_adapter
from afterword.adapters.langchain import AfterwordMiddleware, recall
from afterword.adapters.openai import with_memory
from afterword.adapters.openai_agents import AfterwordSession
from afterword.adapters.pydantic_ai import Afterword, SessionMemory
from afterword.adapters.turns import Turn
from tests.conftest import only_sqlite
from tests.support.chat import assistant, everything_stored, sql, tool_use, turn, user
from tests.support.chat_provider import ChatProvider, Say
from tests.support.provider import Error, reply

EXAMPLES = Path(__file__).parent.parent / "examples"
HELLO = "Hello there."
LOOP = ["Weather?", "Let me check.", "Sunny", "Let me check.", "Sunny", HELLO]
CONFIG = {"configurable": {"user_id": "ada", "thread_id": "s1"}}
agents.set_tracing_disabled(True)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydantic")  # about the libraries' own types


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


@pytest.fixture
def client(known, model):
    with with_memory(openai.OpenAI(max_retries=0), known, "ada", "s1") as view:
        yield view


def weather() -> str:
    """The weather."""
    return "Sunny"


def looping(model):
    model.says += [Say("Let me check.", "weather")] * 2


def told(model):
    return [prompt.count("location: Turin") for prompt in model.prompts]


def chat(client, messages, **more):
    return client.chat.completions.create(model="m", messages=messages, **more)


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


def test_a_resent_history_with_repeats_examples_and_a_regenerated_answer(client, model, stored):
    history = [{"role": "system", "content": "Be brief."}, *turn("I'm Zed.", "An example.")]
    for said in ("yes", "yes", "no"):
        history.append(user(said))
        history.append(chat(client, iter(history)).choices[0].message)
    model.says.append(Say("Again."))
    chat(client.with_options(timeout=9), history[:-1])

    assert stored() == ["yes", HELLO, "yes", HELLO, "no", HELLO, "Again."]
    assert (told(model), len(history)) == ([1] * 4, 9)
    assert model.calls[1].body["messages"][1] == model.calls[2].body["messages"][1]  # so a provider can cache it


@only_sqlite
def test_an_application_without_a_history_of_its_own(client, model, stored):
    for said in ("I am vegan.", "I eat meat.", "I am vegan."):
        chat(client, [user(said)])
    assert stored()[::2] == ["I am vegan.", "I eat meat.", "I am vegan."]
    assert "I eat meat." in model.prompts[-1]


@only_sqlite
def test_a_failed_call_stores_nothing_and_its_retry_once(client, model, stored):
    model.says.append(Error(500))
    with pytest.raises(openai.InternalServerError):
        chat(client, [user("Hi")])
    assert stored() == []
    chat(client, [user("Hi")])
    client.chat.completions.parse(model="m", messages=[user("Hi")])
    assert stored() == ["Hi", HELLO]


@only_sqlite
@pytest.mark.parametrize("streams", [False, True])
def test_a_tool_loop_over_new_views_with_a_history_that_is_trimmed(known, model, stored, streams):
    looping(model)
    plain, history = openai.OpenAI(), [*turn("Earlier"), user("Weather?")]
    while True:
        client = with_memory(plain, known, "ada", "s1")
        if streams:
            with client.chat.completions.stream(model="m", messages=history) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = chat(client, history).choices[0].message
        if not message.tool_calls:
            break
        history = history[history.index(user("Weather?")) :]
        history += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "Sunny"}]

    assert stored() == LOOP
    assert len(known.load("ada", "s1", include_tools=True).messages) == len(LOOP)


@only_sqlite
@pytest.mark.parametrize("chained", [False, True])
def test_a_tool_loop_on_responses(client, model, stored, chained):
    looping(model)
    items, more = [user("Weather?")], {}
    while (result := client.responses.create(model="m", input=items, instructions="Be brief.", **more)).output[1:]:
        output = {"type": "function_call_output", "call_id": result.output[1].call_id, "output": "Sunny"}
        items, more = (
            ([output], {"previous_response_id": result.id}) if chained else ([*items, *result.output, output], {})
        )

    assert (stored(), told(model)) == (LOOP, [1, 1, 1])
    assert model.calls[0].body["instructions"].startswith("Be brief.\n\n<afterword-memory>")


def stream_of(client, api):
    if api == "chat":
        return chat(client, [user("Hi")], stream=True)
    return client.responses.create(model="m", input="Hi", stream=True)


def has_a_word(event):
    return "Hello" in event.model_dump_json()


@only_sqlite
@pytest.mark.parametrize("api", ["chat", "responses"])
class TestStreams:
    def test_read_to_the_end(self, client, model, stored, api):
        assert any([has_a_word(event) for event in stream_of(client, api)])  # noqa: C419
        assert (stored(), told(model)) == (["Hi", HELLO], [1])

    def test_closed_early(self, client, stored, api):
        with stream_of(client, api) as stream:
            next(filter(has_a_word, stream))
        stream.close()
        assert (stored(), stream.response.is_closed) == (["Hi", "Hello"], True)

    def test_dropped_or_broken_and_asked_again(self, client, model, stored, api):
        model.says += [Say(HELLO), Say(HELLO, breaks=True)]
        next(filter(has_a_word, stream_of(client, api)))
        with pytest.raises(openai.APIError), stream_of(client, api) as stream:
            list(stream)
        assert stored() == ["Hi"]
        list(stream_of(client, api))
        assert stored() == ["Hi", HELLO]

    def test_awaited(self, known, model, stored, api):
        async def talk():
            async with AsyncMemory() as memory, openai.AsyncOpenAI() as plain:
                first, second, third, fourth = (with_memory(plain, memory, "ada", name) for name in "1234")
                _ = [event async for event in await stream_of(first, api)]
                stream = await stream_of(second, api)
                await anext(event async for event in stream if has_a_word(event))
                await stream.close()
                if api == "chat":
                    await chat(third, [user("Hi")])
                    async with fourth.chat.completions.stream(model="m", messages=[user("Hi")]) as helper:
                        return (await helper.get_final_completion()).choices[0].message.content
                await third.responses.create(model="m", input="Hi")
                async with fourth.responses.stream(model="m", input="Hi") as helper:
                    return (await helper.get_final_response()).output_text

        assert asyncio.run(talk()) == HELLO
        assert (stored(), told(model)) == (["Hi", HELLO, "Hi", "Hello", "Hi", HELLO, "Hi", HELLO], [1] * 4)


@only_sqlite
@pytest.mark.parametrize("routed", [False, True])
def test_litellm(known, model, stored, routed):
    import litellm

    name = "openai/gpt-4o-mini"
    inner = litellm.Router([{"model_name": name, "litellm_params": {"model": name}}]) if routed else litellm
    llm = litellm_adapter.with_memory(inner, known, "ada", "s1")

    async def awaited():
        await llm.acompletion(model=name, messages=[user("e")])
        _ = [chunk async for chunk in await llm.acompletion(model=name, messages=[user("f")], stream=True)]
        _ = [event async for event in await llm.aresponses(model=name, input="g", stream=True)]
        async with await llm.acompletion(model=name, messages=[user("h")], stream=True) as stream:
            await anext(chunk async for chunk in stream if has_a_word(chunk))

    llm.completion(name, [user("a")])
    list(llm.completion(model=name, messages=[user("b")], stream=True))
    llm.responses(model=name, input="c")
    list(llm.responses(model=name, input="d", stream=True))
    asyncio.run(awaited())

    assert stored() == [*(text for said in "abcdefg" for text in (said, HELLO)), "h", "Hello"]
    assert told(model) == [1] * 8


@only_sqlite
def test_a_turns_id_gives_nothing_away(known, model, database):
    for name in ("ada", "bob"):
        chat(with_memory(openai.OpenAI(), known, name, "s1"), [user("Hi")])
    one, other = (key.split(":") for (key,) in sql(database, "SELECT DISTINCT turn_id FROM afterword_messages"))
    assert set(one) & set(other) == {"ask"}
    assert told(model) == [1, 0]


def test_an_outage_raises_before_the_model_is_paid_unless_memory_is_best_effort(model, tmp_path):
    (tmp_path / "folder.db").mkdir()
    url = f"sqlite:///{tmp_path}/folder.db"
    with pytest.raises(StoreUnavailable):
        chat(with_memory(openai.OpenAI(), Memory(url), "ada", "s1"), [user("Hi")])
    assert model.calls == []
    answer = chat(with_memory(openai.OpenAI(), Memory(url, best_effort=True), "ada", "s1"), [user("Hi")])
    assert answer.choices[0].message.content == HELLO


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


@only_sqlite
@pytest.mark.parametrize("content", ["I am Bob.", ["I am Bob."]])
def test_what_a_pydantic_ai_tool_adds_is_stored_with_its_result(known, model, stored, content):
    def page():
        return pydantic_ai.ToolReturn("Fetched", content=content)

    model.says.append(Say("Let me check.", "page"))
    agent = pydantic_ai.Agent("openai:m", tools=[page], capabilities=[Afterword()])
    asyncio.run(agent.run("Read it", deps=SessionMemory(known, "ada", "s1")))
    assert stored() == ["Read it", "Let me check.", "Fetched\nI am Bob.", HELLO]


@pytest.mark.parametrize("size", [2, 3, 9])
def test_a_window_of_the_users_messages_stores_each_once(client, stored, size):
    asked = ["one", "two", "three", "two", "five"]
    for end in range(1, 6):
        window = [user(text) for text in asked[:end][-size:]]
        list(chat(client, window, stream=True))
        chat(client, window)  # a retry
    assert stored() == [text for question in asked for text in (question, HELLO)]


@only_sqlite
def test_the_steps_that_langchain_summarises_away_are_kept(known, model, stored):
    writer = FakeListChatModel(responses=["A summary"])
    summaries = SummarizationMiddleware(writer, trigger=("messages", 5), keep=("messages", 2))
    model.says += [Say(f"Step {number}", "weather") for number in range(4)]
    langchain_agent(known, summaries).invoke({"messages": [user("Go")]}, CONFIG)
    assert stored() == ["Go", *(text for number in range(4) for text in (f"Step {number}", "Sunny")), HELLO]
