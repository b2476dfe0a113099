"""The agent's tools: bound to one user, within the policy, and no match for what the application stored."""

import asyncio
import json
import runpy
import sys
from pathlib import Path

import agents
import anthropic.types
import jsonschema
import openai
import pydantic_ai
import pytest
from agents.strict_schema import ensure_strict_json_schema
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from pydantic import TypeAdapter

from afterword import AsyncMemory, InvalidInput, Memory, StoreUnavailable
from afterword.adapters import SessionMemory, langchain, openai_agents
from afterword.adapters import pydantic_ai as pydantic_ai_adapter
from afterword.tools import MAX_RESULT_CHARS, Tools
from tests.conftest import only_sqlite
from tests.support.chat import everything_stored, user
from tests.support.chat_provider import Say
from tests.test_adapters import CONFIG, EXAMPLES, model, run_config  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydantic")
READING = ["search_memory", "read_profile", "read_notes"]


@pytest.fixture
def tools(memory):
    return Tools(memory, "ada", "s1", namespace="team", agent_id="bot")


def ok(tools, name, **arguments):
    text, is_error = tools.call(name, arguments)
    assert not is_error, text
    return json.loads(text)


def refused(tools, name, **arguments):
    text, is_error = tools.call(name, arguments)
    assert is_error and text.startswith("Error: "), text
    return text


def found(tools, query, **more):
    return {row["text"]: row for row in ok(tools, "search_memory", query=query, **more)["results"]}


def test_what_the_model_stores_is_marked_found_and_forgotten(tools, memory, database):
    for text in ("Likes green tea", "likes  green tea "):
        stored = ok(tools, "remember", text=text, days=None, scope=None)["remembered"]
    note = ok(tools, "remember", text="Tea order 7 is open", scope="session", days=2)["remembered"]

    assert found(tools, "tea") == {"Likes green tea": stored}
    assert (stored["by"], stored["agent_id"], "until" in stored, "until" in note) == ("agent", "bot", False, True)
    assert [(hit.by, hit.agent_id) for hit in memory.search("tea", "ada")] == [("agent", "bot")]
    assert ok(tools, "read_notes")["notes"] == list(found(tools, "tea", kind="note").values()) == [note]

    later = Tools(memory, "ada", "s2")
    assert (ok(later, "read_notes"), found(later, "tea", kind="note")) == ({"notes": []}, {})
    refused(later, "forget", id=note["id"])
    for row in (stored, note):
        ok(tools, "forget", id=row["id"])
    assert "green" not in everything_stored(database) and "order 7" not in everything_stored(database)


@only_sqlite
def test_a_repeat_with_another_end_changes_the_memory(tools, memory):
    rows = [ok(tools, "remember", text="On leave", days=days)["remembered"] for days in (None, 3, None)]
    assert (["until" in row for row in rows], len(memory.memories("ada").items)) == ([False, True, False], 1)


@only_sqlite
def test_the_model_reaches_only_what_the_application_bound(tools, memory):
    others = [
        memory.remember("tea of bo", "bo", by="agent"),
        memory.for_tenant("acme").remember("tea of another tenant", "ada", by="agent"),
        memory.remember("tea of the board", namespace="board"),
        memory.remember("tea of the team", namespace="team", by="agent"),
        memory.remember("tea of all"),
        memory.remember("tea of ada", "ada", by="eve@example.com", metadata={"risk": "high"}),
    ]
    rows = found(tools, "tea")
    assert set(rows) == {"tea of the team", "tea of all", "tea of ada"}
    assert all(row["locked"] and "id" not in row for row in rows.values())
    assert "eve" not in str(rows) and "risk" not in str(rows)

    for item in others:
        refused(tools, "forget", id=item.id)
    for name in ("user_id", "tenant", "namespace", "session_id", "agent_id", "by", "checked"):
        assert f"no argument {name!r}" in refused(tools, "remember", text="x", **{name: "bo"})
    assert found(tools, "tea x") == rows and memory.get(others[0].id, "bo")


def test_forgetting_stops_at_what_the_application_stored_or_pinned(app):
    profile = {"name": "Ada", "location": "Turin", "interests": ["chess", "rowing"]}
    app.say("I'm Ada, from Turin. I like chess and rowing.", profile=profile)
    app.memory.pin("ada", "location")
    app.memory.set("ada", "occupation", "Engineer")
    app.memory.remember("Won the chess prize", "ada")
    tools = Tools(app.memory, "ada", "s1")
    rows = ok(tools, "read_profile")["profile"]
    assert [row["field"] for row in rows if row.get("locked")] == ["location", "occupation"]
    assert ok(tools, "read_notes")["summary"] == app.memory.load("ada", "s1").summary

    (message,) = found(tools, "rowing", kind="message").values()
    before = app.memory.load("ada", "s1")
    attempts = [{"field": "location"}, {"field": "occupation"}, {"field": "interests", "value": "chess"}]
    for arguments in [*attempts, {"id": message["id"]}]:
        assert "the application has stored or pinned" in refused(tools, "forget", **arguments)
    assert app.memory.load("ada", "s1") == before

    ok(tools, "forget", field="interests", value="rowing")
    assert app.memory.profile("ada")["interests"] == ["chess"]
    assert "rowing" not in everything_stored(app.database)


@only_sqlite
def test_a_read_only_field_is_locked(app):
    app.say("I'm Ada.", profile={"name": "Ada"})
    tools = Tools(app.start('[specs.default]\nread_only = ["name"]').memory, "ada")
    assert "nothing was forgotten" in refused(tools, "forget", field="name")
    assert [row["locked"] for row in ok(tools, "read_profile")["profile"]] == [True]


@only_sqlite
def test_a_learned_fact_is_forgotten_with_its_words(app):
    app.say("I breed axolotls.", facts=[{"text": "Breeds axolotls", "quote": "I breed axolotls"}])
    tools = Tools(app.memory, "ada")
    (fact,) = found(tools, "axolotls", kind="fact").values()
    assert "by" not in fact and ok(tools, "forget", id=fact["id"])
    assert "axolotl" not in everything_stored(app.database)


@only_sqlite
def test_a_message_can_be_forgotten_before_it_is_digested(tools, memory):
    for session in ("a/b", "c"):
        memory.enqueue([user(f"My locker is in {session}", id="1")], "ada", session)
    ok(tools, "forget", id=found(tools, "locker")["My locker is in a/b"]["id"])
    assert list(found(tools, "locker")) == ["My locker is in c"]


@only_sqlite
def test_the_policy_holds_for_facts_and_notes(database):
    Path("afterword.toml").write_text('[specs.default.policy]\nnever = ["health"]')
    with Memory() as memory:
        for scope in ("user", "session"):
            assert "(health)" in refused(Tools(memory, "ada", "s1"), "remember", text="Has asthma", scope=scope)
        ok(Tools(memory, "ada"), "remember", text="Her card is 4111 1111 1111 1111")
    assert "asthma" not in everything_stored(database) and "4111 1111" not in everything_stored(database)


@only_sqlite
def test_smaller_sets(memory):
    assert Tools(memory, "ada", "s1", read_only=True).names == READING
    assert Tools(memory, "ada", without=["forget"]).names == ["search_memory", "read_profile", "remember"]
    assert "no tool 'remember'" in refused(Tools(memory, "ada", read_only=True), "remember", text="x")
    assert "no argument 'scope'" in refused(Tools(memory, "ada"), "remember", text="x", scope="session")
    for arguments in ({"user_id": None}, {"user_id": "ada", "without": ["forgot"]}):
        with pytest.raises(InvalidInput):
            Tools(memory, **arguments)


@only_sqlite
@pytest.mark.parametrize(
    ("name", "arguments", "hint"),
    [
        ("search", "{}", "search_memory"),
        ("search_memory", '{"query": "tea"', "one JSON object"),
        ("search_memory", "", "query: Field required"),
        ("search_memory", {"query": "tea", "limit": 99}, "limit: Input should be less than or equal to 20"),
        ("search_memory", {"query": "tea", "since": "last week"}, "since is not a time"),
        ("remember", {"text": "x" * 2000}, "at most 1500 characters"),
        ("remember", {"text": "x", "scope": "shared"}, "'user' or 'session'"),
        ("forget", {}, "either id, or field"),
        ("forget", {"field": "nmae"}, "'name'"),
    ],
)
def test_a_bad_call_is_told_what_to_do(tools, memory, name, arguments, hint):
    memory.set("ada", "name", "Ada")
    text, is_error = tools.call(name, arguments)
    assert is_error and hint in text


SHARED = Tools(Memory("sqlite://", embedder="none"), "ada", "s1")
TEXTS = st.text(st.characters() | st.sampled_from("\0\ud800"), max_size=9) | st.sampled_from(["message:s1/1", "name"])
VALUES = st.recursive(st.none() | st.integers() | st.floats() | TEXTS, st.lists, max_leaves=2)


@given(st.data(), st.sampled_from(SHARED.definitions))
def test_no_arguments_make_a_tool_raise(data, tool):
    arguments = data.draw(st.fixed_dictionaries({}, optional=dict.fromkeys(tool.arguments.model_fields, VALUES)))
    text, is_error = SHARED.call(tool.name, json.dumps(arguments))
    assert text.encode().startswith(b"Error: " if is_error else b"{")


@only_sqlite
def test_results_are_bounded(tools, memory):
    for number in range(20):
        for session in (None, "s1"):
            memory.remember(f"tea {number} " + '"' * 3000, "ada", session)
    memory.set("ada", "name", "Ada")
    memory.set("ada", "interests", [f"topic {number} " + "x" * 300 for number in range(50)])
    for name, arguments in zip(READING, [{"query": "tea", "limit": 20}, {}, {}], strict=True):
        text = tools.call(name, arguments).text
        assert MAX_RESULT_CHARS / 2 < len(text) <= MAX_RESULT_CHARS and json.loads(text)["left_out"]
    assert "Ada" in tools.call("read_profile").text


def test_an_outage_is_never_an_empty_memory(tmp_path):
    url = f"sqlite:///{tmp_path}"  # a folder
    with pytest.raises(StoreUnavailable):
        Tools(Memory(url), "ada").call("read_profile")
    assert "unavailable" in refused(Tools(Memory(url, best_effort=True), "ada"), "search_memory", query="tea")


def test_the_schemas_are_what_the_sdks_take():
    TypeAdapter(list[openai.types.chat.ChatCompletionFunctionToolParam]).validate_python(SHARED.openai())
    TypeAdapter(list[openai.types.responses.FunctionToolParam]).validate_python(SHARED.openai_responses())
    TypeAdapter(list[anthropic.types.ToolParam]).validate_python(SHARED.anthropic())
    for tool in SHARED.definitions:
        jsonschema.Draft202012Validator.check_schema(tool.schema(strict=True))
        assert ensure_strict_json_schema(tool.schema(strict=True)) == tool.schema(strict=True)
    search = SHARED.definitions[0]
    jsonschema.validate(dict.fromkeys(search.schema()["properties"]) | {"query": "tea"}, search.schema(strict=True))
    jsonschema.validate({"query": "tea"}, search.schema())


@only_sqlite
def test_each_sdks_call_gets_its_own_answer(tools, memory, model):  # noqa: F811
    model.says += [Say(tool="remember", arguments='{"text": "Likes tea"}')] * 2
    with openai.OpenAI() as client:
        chat = client.chat.completions.create(model="m", messages=[user("Hi")], tools=tools.openai())
        (item,) = client.responses.create(model="m", input="Hi", tools=tools.openai_responses()).output
    (call,) = chat.choices[0].message.tool_calls
    block = anthropic.types.ToolUseBlock(type="tool_use", id="toolu_1", name="remember", input={"text": "Likes tea"})
    text = tools.call("remember", block.input).text
    answers = [
        {"role": "tool", "tool_call_id": call.id, "content": text},
        {"type": "function_call_output", "call_id": item.call_id, "output": text},
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": text, "is_error": False},
    ]

    async def awaited():
        async with AsyncMemory() as own:
            return [await Tools(own, "ada", "s1").adispatch(given.model_dump()) for given in (call, item, block)]

    assert [tools.dispatch(given) for given in (call, item, block)] == asyncio.run(awaited()) == answers
    with pytest.raises(InvalidInput, match="not this ChatCompletion"):
        tools.dispatch(chat)


def with_langchain(memory, awaited=False, **options):
    agent = create_agent(ChatOpenAI(model="m"), langchain.tools(memory, agent_id="bot", namespace="team", **options))
    return (
        asyncio.run(agent.ainvoke({"messages": "Hi"}, CONFIG)) if awaited else agent.invoke({"messages": "Hi"}, CONFIG)
    )


def with_pydantic_ai(memory, **options):
    agent = pydantic_ai.Agent("openai:m", tools=pydantic_ai_adapter.tools(**options))
    asyncio.run(agent.run("Hi", deps=SessionMemory(memory, "ada", "s1", agent_id="bot", namespace="team")))


def with_agents(memory, **options):
    session = openai_agents.AfterwordSession(memory, "ada", "s1", agent_id="bot", namespace="team")
    agent = agents.Agent("A", tools=openai_agents.tools(**options))
    asyncio.run(agents.Runner.run(agent, "Hi", session=session, context=session, run_config=run_config()))


def with_langchain_awaited(memory, **options):
    with_langchain(memory, awaited=True, **options)


@only_sqlite
@pytest.mark.parametrize("run", [with_langchain, with_langchain_awaited, with_pydantic_ai, with_agents])
def test_the_frameworks_get_the_same_tools(memory, model, run):  # noqa: F811
    memory.remember("The team drinks coffee", namespace="team")
    extras = [{"user_id": "bo"}, {"self": 1, "ctx": 1}, {"config": {"configurable": {"user_id": "bo"}}}, {}]
    model.says += [Say(tool="remember", arguments=json.dumps({"text": "Likes tea"} | extra)) for extra in extras]
    model.says += [Say(tool="search_memory", arguments='{"query": "coffee"}'), Say(tool="read_profile")]
    run(memory)
    assert model.prompts[-1].count("Error: remember has no argument") == 3
    assert "The team drinks coffee" in model.prompts[-1] and r"{\"profile\":[]}" in model.prompts[-1]
    assert [(item.text, item.by, item.agent_id) for item in memory.memories("ada").items] == [
        ("Likes tea", "agent", "bot")
    ]

    run(memory, read_only=True)
    assert sorted(tool.get("function", tool)["name"] for tool in model.calls[-1].body["tools"]) == sorted(READING)


@only_sqlite
def test_the_example_runs_its_tools(memory, model, monkeypatch):  # noqa: F811
    model.says.append(Say(tool="remember", arguments='{"text": "Wants answers in Italian"}'))
    monkeypatch.setattr(sys, "argv", ["", "Remember that I want Italian."])
    for _ in range(2):
        runpy.run_path(str(EXAMPLES / "with_tools.py"))
    assert ": Wants answers in Italian" in model.prompts[-1]
