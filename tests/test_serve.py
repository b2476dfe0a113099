"""`afterword serve` as a process, and `afterword keys`."""

import json
import re

import httpx
import pytest
from click.testing import CliRunner

from afterword import ConfigError
from afterword.store import keys
from afterword_server.running import listen
from afterword_worker.cli import main
from tests.conftest import only_sqlite
from tests.support.chat import turn
from tests.support.http import BROWSER, ServerProcess, bearer
from tests.support.provider import MODEL, reply
from tests.support.servers import free_port, wait_for


def run(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stderr if status else result.stdout


def test_keys_are_created_listed_and_revoked(memory):
    assert "no keys" in run("keys", "list")
    secret = run("keys", "create", "crm").strip()
    second = run("keys", "create", "crm", "--tenant", "acme", "--right", "Shared:Sales", "--days", "2", "--json")
    link = run("keys", "link", "--url", "https://memory.test/")

    listed = run("keys", "list", "--json")
    assert [(key["tenant"], key["kind"], key["rights"], bool(key["expires_at"])) for key in listed] == [
        ("default", "key", ["read", "write"], False),
        ("acme", "key", ["shared:Sales"], True),
        ("default", "link", ["admin"], True),
    ]
    assert link.startswith("https://memory.test/#secret=aw_link_") and "aw_" not in run("keys", "list")
    assert "did you mean 'write'" in run("keys", "create", "x", "--right", "wirte", status=2)
    assert "choose another" in run("keys", "create", "User", status=2)
    assert second["id"] in run("keys", "revoke", "crm", status=2)
    assert secret not in run("keys", "revoke", secret, "--tenant", "acme", status=2)

    assert memory._database.read(keys.find, keys.digest(secret))
    run("keys", "revoke", secret)
    assert not memory._database.read(keys.find, keys.digest(secret))
    assert run("keys", "revoke", "crm", "--json")["id"] == second["id"]


@only_sqlite
def test_one_command_is_a_whole_memory_service(database, provider):
    provider.script = lambda call: reply(profile={"location": "Zanzibar"})
    with ServerProcess("--model", MODEL, AFTERWORD_MODEL="") as server, httpx.Client(base_url=server.url) as http:
        wait_for(lambda: "keys create" in server.log)
        secret, http.headers = re.search(rf"{server.url}/#secret=(\w+)", server.log)[1], BROWSER
        assert http.get("/v1/me").status_code == 401
        assert http.post("/v1/sign-in", json={"secret": secret}).json()["rights"] == ["admin"]

        http.post(
            "/v1/enqueue", json={"user_id": "zanzibar", "session_id": "s", "messages": turn("I live in Zanzibar.")}
        )
        assert http.post("/v1/flush", json={}, timeout=30).status_code == 200
        assert http.get("/v1/profile?user_id=zanzibar").json() == {"location": "Zanzibar"}

        server.terminate()
        assert server.wait(20) == 0
        assert '"stopped"' in server.log and "zanzibar" not in server.log.lower() and "Traceback" not in server.log


@only_sqlite
def test_on_a_platform_it_takes_the_port_prints_no_link_and_serves_without_a_model(database):
    with ServerProcess(PORT=str(port := free_port())) as server:
        assert httpx.get(f"{server.url}/health").json() == {"status": "ok"}
        assert f"http://0.0.0.0:{port}" in server.log and "nothing is digested" in server.log
        assert "#secret" not in server.log and "afterword keys create" in server.log
        key = bearer(run("keys", "create", "app").strip())
        assert httpx.post(f"{server.url}/v1/load", json={"user_id": "ada"}, headers=key).json()["profile"] == {}


def test_a_port_that_is_taken_is_said_plainly():
    with listen("127.0.0.1", 0) as taken, pytest.raises(ConfigError, match=r"cannot listen on 127.* see --host"):
        listen(*taken.getsockname())
