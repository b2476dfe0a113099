"""MCP, with the official client over both transports."""

import asyncio
import json
import os
import threading
from contextlib import asynccontextmanager
from urllib.parse import urlencode

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from afterword import Memory
from afterword.store import keys
from afterword.tools import Tools
from afterword_server.mcp import create_server
from afterword_server.running import listen, server_for
from tests.conftest import only_sqlite
from tests.support.cli import _own_logging, run  # noqa: F401
from tests.support.http import Api, bearer, new_key
from tests.support.processes import COMMAND
from tests.support.servers import wait_for

pytestmark = only_sqlite
READING = ["search_memory", "read_profile"]


@pytest.fixture
def api(memory, monkeypatch):
    monkeypatch.setattr("afterword_server.callers.TRUSTED_SECONDS", 0)
    for whose in ({"user_id": "bo"}, {}, {"namespace": "team"}, {"namespace": "board"}):
        memory.remember(f"tea of {next(iter(whose.values()), 'all')}", **whose)
    api = Api(memory)
    with listen("127.0.0.1", 0) as listener:
        api.url, server = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", server_for(api.app)
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        wait_for(lambda: server.started, 30)
        yield api
        server.should_exit = True
        thread.join()


@asynccontextmanager
async def over_http(api, secret, headers=None, mode="auto", **query):
    async with httpx2.AsyncClient(headers=bearer(secret) | (headers or {}), trust_env=False, verify=False) as http:
        transport = streamable_http_client(f"{api.url}?{urlencode(query, doseq=True)}", http_client=http)
        async with Client(transport, mode=mode) as client:
            yield client


def over_stdio(*arguments, **variables):
    command = [*map(str, COMMAND), "mcp", *arguments]
    return Client(StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ) | variables))


async def call(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    return result.content[0].text if result.is_error else json.loads(result.content[0].text)


async def names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


async def teas(client):
    return {row["text"] for row in (await call(client, "search_memory", query="tea"))["results"]}


async def use_every_tool(connection, memory, user, agent_id):
    memory.set(user, "name", "Ada")
    async with connection as client:
        hints = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
        assert [name for name, hint in hints.items() if hint.read_only_hint] == [*READING, "read_notes"]
        assert [name for name, hint in hints.items() if hint.destructive_hint] == ["forget"]

        stored = (await call(client, "remember", text="Likes 绿茶 and tea"))["remembered"]
        note = (await call(client, "remember", text="Order 7 is open", scope="session"))["remembered"]
        item = memory.get(stored["id"], user)
        assert (item.text, item.by, item.agent_id) == ("Likes 绿茶 and tea", "agent", agent_id)
        assert item.text in await teas(client)
        assert (await call(client, "read_notes"))["notes"] == [note]
        assert (await call(client, "read_profile"))["profile"][0]["value"] == "Ada"
        assert "no argument 'user_id'" in await call(client, "read_profile", user_id="bo")
        assert "nothing was forgotten" in await call(client, "forget", field="name")
        assert await call(client, "forget", id=stored["id"]) == {"forgotten": True}
    assert memory.get(stored["id"], user) is None


def test_stdio_for_a_user(memory, caplog):
    connection = over_stdio("--user", "ada", "--session", "s1", "--tenant", "acme")
    asyncio.run(use_every_tool(connection, memory.for_tenant("acme"), "ada", "mcp"))
    assert not caplog.records  # the client logs each line that is not the protocol's


def test_stdio_with_a_token_until_it_is_revoked(api, memory):
    token = api.token("ada", agent_id="desk", namespaces=["team"], rights=["read"])

    async def use():
        async with over_stdio(AFTERWORD_TOKEN=token) as client:
            assert (await names(client), await teas(client)) == (READING, {"tea of all", "tea of team"})
            memory._database.write(keys.revoke, None, api.admin)
            assert "revoked" in await call(client, "read_profile")
            with pytest.raises(MCPError, match="revoked"):
                await client.list_tools()

    asyncio.run(use())


def test_the_command_says_what_is_missing(memory):
    key = new_key(memory)
    assert "--user" in run("mcp", status=2)
    assert "--user" in run("mcp", "--token", key, status=1)
    assert "unknown, revoked" in run("mcp", "--token", "", "--user", "ada", status=1)
    assert "leave out --tenant" in run("mcp", "--token", key, "--user", "ada", "--tenant", "acme", status=2)
    assert "'nope'" in run("mcp", "--user", "ada", "--spec", "nope", status=2)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_http_with_a_token_and_with_a_key(api, memory, mode):
    token, key = api.token("ada", agent_id="desk"), new_key(memory, "read", "write", name="crm", tenant="acme")
    asyncio.run(use_every_tool(over_http(api, token, mode=mode, session_id="s1"), memory, "ada", "desk"))
    headers = {"X-Afterword-User": "a/b 爱".encode(), "X-Afterword-Session": "s1"}
    asyncio.run(use_every_tool(over_http(api, key, headers, mode), memory.for_tenant("acme"), "a/b 爱", "crm"))


def test_each_request_gets_what_its_own_secret_allows(api, memory):
    agent = api.token("ada", agent_id="desk", namespaces=["team", "board"])
    every = [*READING, "remember", "forget"]
    cases = [
        (api.admin, {"user_id": "bo", "namespace": "team"}, every, {"bo", "all", "team"}),
        (api.admin, {"user_id": "ada", "read_only": "true"}, READING, {"all"}),
        (new_key(memory, "read"), {"user_id": "bo"}, READING, {"bo", "all"}),
        (new_key(memory, tenant="acme"), {"user_id": "bo"}, every, set()),
        (agent, {"without": "forget"}, every[:-1], {"all", "team", "board"}),
        (agent, {"namespace": "team"}, every, {"all", "team"}),
        (api.token("bo"), {}, every, {"bo"}),
    ]

    async def check(secret, query, tools, seen):
        async with over_http(api, secret, **query) as client:
            assert (await names(client), await teas(client)) == (tools, {f"tea of {name}" for name in seen})
            if "remember" not in tools:
                assert "no tool 'remember'" in await call(client, "remember", text="x")

    async def together():
        await asyncio.gather(*(check(*case) for case in cases))

    asyncio.run(together())


def test_refusals_have_their_http_status(api, memory):
    def status(secret, headers=None, **query):
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "read_profile"}}
        sent = (bearer(secret) if secret else {}) | {"Accept": "application/json, text/event-stream"} | (headers or {})
        return httpx2.post(api.url, json=body, params=query, headers=sent, trust_env=False, verify=False).status_code

    token = api.token("ada", agent_id="desk")
    assert (status(token), status(None, user_id="ada"), status(api.admin)) == (200, 401, 422)
    assert status(token, user_id="bo") == status(token, {"X-Afterword-User": "bo"}) == 403
    assert status(token, namespace="board") == status(token, {"Origin": "https://example.com"}) == 403
    assert status(new_key(memory, "write"), user_id="ada") == 403
    assert status(api.admin, {"X-Afterword-User": "bo"}, user_id="ada") == status(api.admin, user_id="") == 422
    assert status(token, readonly="1") == status(token, spec="nope") == status(token, without="forgot") == 422
    memory._database.write(keys.revoke, None, api.admin)
    assert status(token) == 401


def test_an_outage_does_not_name_the_database(database, tmp_path):
    async def use():
        async with Client(create_server(lambda _: Tools(Memory(f"sqlite:///{tmp_path}"), "ada"))) as client:
            return await call(client, "read_profile")

    assert asyncio.run(use()) == "Error: memory is unavailable for now; go on without it"


def test_forget_goes_by_a_spec_that_only_the_workers_declare(api, app):
    app.start('[specs.crm]\nread_only = ["name"]')
    app.memory.set("ada", "name", "Ada", spec="crm")

    async def use():
        async with over_http(api, api.admin, user_id="ada", spec="crm") as client:
            stored = (await call(client, "remember", text="Likes tea"))["remembered"]
            assert await call(client, "forget", id=stored["id"]) == {"forgotten": True}
            assert "nothing was forgotten" in await call(client, "forget", field="name")

    asyncio.run(use())
