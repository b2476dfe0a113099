"""The HTTP API as an application uses it: results, errors, limits, and its document."""

import inspect
import json
import logging
import os
import re
import socket
import subprocess
import threading
from pathlib import Path

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from afterword import Memory, StoreUnavailable
from afterword.config import ServerSettings
from afterword.store import transfer
from afterword_server import limits
from afterword_server.errors import STATUSES, Refused
from afterword_server.routes.answers import TenantStatus
from tests.conftest import only_postgresql, only_sqlite
from tests.support.chat import sql, turn
from tests.support.http import BROWSER, Api, bearer, fuzz, new_key, serving

MANUAL = (Path(__file__).parent.parent / "docs/http.md").read_text()
JSON = {"Content-Type": "application/json"}


@pytest.fixture
def api(memory):
    with Api(memory) as api:
        yield api


def problem(response):
    assert list(body := response.json()) == ["error"] and list(body["error"]) == ["code", "message"]
    assert body["error"]["code"] == STATUSES[response.status_code][0]
    return response.status_code


def test_any_id_works_and_the_answers_are_the_clients(api):
    for who in ("../a b/ü?#&=+%2F", "李雷", " . "):
        ids = {"user_id": who, "session_id": who}
        headers = bearer(api.admin) | {"Idempotency-Key": "t1"}
        sent = [api.call(headers, "enqueue", messages=turn("yes"), **ids)["stored"] for _ in range(2)]
        assert [*sent, api.call(headers, "enqueue", messages=turn("yes"), turn_id="t2", **ids)["stored"]] == [2, 0, 2]
        api.call(api.admin, "set", user_id=who, field="name", value=who + "!")
        item = api.call(api.admin, "remember", text="Likes tea", user_id=who, id=who, ttl=60)

        assert api.call(api.admin, "get", id=who, user_id=who) == item
        assert api.call(api.admin, "edit", id=who, user_id=who, ttl="never")["expires_at"] is None
        assert api.call(api.admin, "explain", user_id=who) == to_jsonable_python(api.memory.explain(who))
        for more in ({}, {"max_tokens": None, "last_turns": 1}, {"query": "tea"}):
            loaded, own = api.call(api.admin, "load", **ids, **more), api.memory.load(**ids, **more)
            assert (loaded["text"], loaded["messages"]) == (own.text, own.messages) and "Likes tea" in own.text
    assert api.call(api.admin, "enqueue", messages=turn("a"), user_id=7, session_id=1)["stored"] == 2
    assert api.call(api.admin, "load", user_id=7, session_id="1")["messages"] == turn("a")


@only_sqlite
def test_every_method_of_the_client_is_a_route_with_its_arguments_and_is_in_the_manual(api):
    document = api.app.openapi()
    operations = {own["operationId"]: own for path in document["paths"].values() for own in path.values()}
    methods = {name for name in dir(Memory) if name[0] != "_"} - {"close", "for_tenant", "import_file"}
    assert methods - operations.keys() == set()
    for name in methods:
        taken = {parameter["name"] for parameter in operations[name].get("parameters", ())}
        if body := operations[name].get("requestBody"):
            model = body["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
            taken |= document["components"]["schemas"][model]["properties"].keys()
        assert inspect.signature(getattr(Memory, name)).parameters.keys() - taken <= {"self", "by", "to", "all_tenants"}
    names = [*(path.rpartition("/")[2] for path in document["paths"]), *ServerSettings.model_fields]
    assert [name for name in names if not re.search(rf"[`/]{name}`|^{name} =", MANUAL, re.M)] == []
    assert "HTTPValidationError" not in json.dumps(document) and api.http.get("/docs").status_code == 404


@only_sqlite
def test_lists_come_in_pages_and_flush_says_why_it_waited(api):
    for number in range(5):
        api.memory.remember(f"Fact {number}", "ada")
    for name in ("history", "memories"):
        pages = [api.call(api.admin, name, user_id="ada", limit=2)]
        while cursor := pages[-1]["next"]:
            pages.append(api.call(api.admin, name, user_id="ada", limit=2, cursor=cursor))
        assert [len(page["items"]) for page in pages] == [2, 2, 1]
        assert sorted(re.findall(r"Fact \d", json.dumps(pages))) == [f"Fact {number}" for number in range(5)]

    for number in range(3):
        api.memory.set("ada", "name", f"Ada {number}")
        api.memory.set("ada", "diet", f"Diet {number}")
    first = api.call(api.admin, "history", user_id="ada", field="name", limit=2)
    last = api.call(api.admin, "history", user_id="ada", field="name", limit=2, cursor=first["next"])
    assert [item["value"] for item in first["items"] + last["items"]] == ["Ada 0", "Ada 1", "Ada 2"]
    assert last["next"] is None and api.status(api.admin, "history", user_id="ada", cursor="2") == 422

    api.memory.enqueue(turn("Hi"), "ada", "s1")
    late = api.send(api.admin, "flush", user_id="ada", timeout=0.05)
    assert (late.status_code, late.json()["error"]["code"]) == (409, "flush_timeout") and "no worker" in late.text
    assert api.call(api.admin, "flush", user_id="bob") == {"flushed": True}


@only_sqlite
def test_errors_have_one_shape_and_logs_hold_no_text(api, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "afterword")
    key = bearer(api.admin)

    def post(content, path="/v1/load", headers=JSON):
        return problem(api.http.post(path, content=content, headers=key | headers))

    assert post('{"zanzibar') == problem(api.http.get("/v1/profile?user_id=%FF", headers=key)) == 400
    assert problem(api.send("zanzibar", "me")) == problem(api.send({"Authorization": "Basic zanzibar"}, "me")) == 401
    assert post("{}", "/v1/zanzibar") == problem(api.send(api.admin, "export", user_id="zanzibar")) == 404
    assert problem(api.http.get("/v1/load", headers=key)) == 405
    assert post("[" * 100_000) == post(iter([b" " * 2**20] * 17)) == 413
    assert post("user_id=zanzibar", headers={}) == 415
    assert post('{"user": "zanzibar"}') == post('{"user_id": "a", "spec": "zanzibar"}') == post("") == 422
    assert post(r'{"user_id": "\ud800"}') == post('{"user_id": "a", "max_tokens": 1e30}') == 422
    assert problem(api.send(api.token("ada"), "remember", text="x" * 2**20)) == 413
    assert post(r'{"text": "a", "user_id": "a", "metadata": {"\ud800": NaN}}', "/v1/remember") == 422
    assert problem(api.send(api.admin, "export", user_id="")) == 422  # and not the whole tenant
    assert problem(api.send(api.admin, "remember", text="a", user_id="a", at=20260301)) == 422
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MAX_IN_FLIGHT", 1)
        with (counted := limits.InFlight()).one_of("a"), counted.one_of("b"), pytest.raises(Refused):
            counted.one_of("a").__enter__()
        assert api.status(api.admin, "me") == api.status(api.admin, "me") == 200
    assert api.http.post("/v1/load", content='{"user_id": "a"}'.encode("utf-8-sig"), headers=key | JSON).is_success
    halved = r'{"user_id": "a", "session_id": "s", "messages": {"role": "user", "content": "[[\ud83d"}}'
    assert api.http.post("/v1/enqueue", content=halved, headers=key | JSON).json()["stored"] == 1

    for error, status in ((RuntimeError("zanzibar"), 500), (StoreUnavailable("db.internal is away"), 503)):
        with monkeypatch.context() as patch:
            patch.setattr(Memory, "explain", lambda *_, error=error, **__: (_ for _ in ()).throw(error))
            response = api.send(api.admin, "explain", user_id="zanzibar")
        assert problem(response) == status and str(error) not in response.text
    logged = str([vars(record) for record in caplog.records if record.name.startswith("afterword")])
    assert "zanzibar" not in logged and api.admin not in logged
    assert "RuntimeError at" in logged and "'route': '/v1/explain'" in logged


@only_sqlite
def test_rates_are_for_each_key_and_user_and_failures_shut_nobody_out(database):
    rates = "key_requests_per_second = 1\nuser_requests_per_second = 0.4\nfailed_sign_ins_per_minute = 2"
    Path("afterword.toml").write_text(f"[server]\n{rates}")
    with Memory() as memory, Api(memory) as api:
        first, second, bobs = (api.token(who, new_key(memory)) for who in ("ada", "ada", "bob"))
        assert [api.status(token, "me") for token in (first, first, second, bobs)] == [200, 200, 429, 200]
        assert [api.status(BROWSER, "sign-in", secret="wrong"), api.status("wrong", "me")] == [401, 401]
        refused = api.send(BROWSER, "sign-in", secret="wrong")
        assert problem(refused) == 429 and 20 < int(refused.headers["Retry-After"]) <= 30
        assert [api.status(api.admin, "me") for _ in range(2)] == [200, 429]


@given(st.lists(st.floats(0, 1), max_size=60), st.integers(1, 5))
def test_a_rate_admits_its_burst_and_no_more_than_its_rate(gaps, burst):
    rate, now, admitted = limits.Rate(4, burst), 1000.0, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "monotonic", lambda: now)
        for gap in [0] * burst + gaps:
            now += gap
            try:
                rate.take("key")
                admitted.append(now)
            except Refused as refused:
                assert len(admitted) >= burst and refused.retry_after <= 0.2501
    assert all(len(admitted) - index <= burst + (now - at) * 4 + 1e-6 for index, at in enumerate(admitted))


TEXTS = st.text('[]{}"\\aé')


@given(st.recursive(TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=8))
def test_depth_is_counted_without_parsing(value):
    def deep(node):
        inner = node.values() if isinstance(node, dict) else node
        return 0 if isinstance(node, str) else 1 + max(map(deep, inner), default=0)

    assert limits.depth(json.dumps(value).encode()) == deep(value)


@only_sqlite
def test_an_export_streams_and_a_failure_breaks_it(memory, monkeypatch):
    memory.enqueue([m for n in range(30) for m in turn(f"{n} " + "words " * 8000)], "ada", "s1")
    headers, rows, go_on = bearer(new_key(memory)), transfer._rows, threading.Event()

    def failing(*arguments):
        yield from rows(*arguments)
        assert go_on.wait(20)
        raise StoreUnavailable("away")

    with serving(memory) as url:
        Path("whole.jsonl").write_bytes(httpx.get(f"{url}/v1/export", headers=headers).content)
        assert memory.for_tenant("copy").import_file("whole.jsonl")["message"] == 60
        monkeypatch.setattr(transfer, "_rows", failing)
        with httpx.stream("GET", f"{url}/v1/export", headers=headers) as response:
            lines = response.iter_lines()
            assert next(lines) == '{"format":"afterword","version":1}'
            go_on.set()
            with pytest.raises(httpx.RemoteProtocolError):
                list(lines)


@only_sqlite
def test_an_offer_of_http2_is_passed_over_and_an_endless_header_cut_off(memory):
    headers = bearer(new_key(memory)) | {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c"}
    with serving(memory) as url:
        assert httpx.post(f"{url}/v1/load", json={"user_id": "ada"}, headers=headers).is_success
        with socket.create_connection(("127.0.0.1", httpx.URL(url).port)) as endless, pytest.raises(ConnectionError):
            endless.sendall(b"GET /health HTTP/1.1\r\nLong: " + b"a" * 2**25)


@only_sqlite
def test_the_manuals_examples_run(memory):
    examples = dict(re.findall(r"^```(sh|ts)\n(.*?)^```", MANUAL, re.M | re.S))
    # Before 22, Node takes no types.
    Path("example.mjs").write_text(re.sub(r"(?<=afterword)<[^(]*>|: (string|object|Promise<T>)", "", examples["ts"]))
    with serving(memory) as url:
        environment = os.environ | {"URL": url, "KEY": new_key(memory, "read", "write")}
        shown = [
            subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout
            for command in (["sh", "-ec", examples["sh"]], ["node", "example.mjs"])
        ]
    assert "I live in Turin." in shown[0] and "I live in Turin." in Path("ada.jsonl").read_text()
    assert "I like tea." in shown[1] and memory.explain("team/Zoë").values[0].by == "user"


@only_sqlite
def test_the_status_of_failed_work_has_the_shapes_of_the_document(api, database):
    api.memory.enqueue(turn("Hi"), "ada", "s1")
    sql(database, "UPDATE afterword_work SET error = 'refused' WHERE seq = 1")
    sql(database, "INSERT INTO afterword_rejects VALUES ('job', 'default', NULL, '{}', 'unreadable', 1)")
    sql(database, "INSERT INTO afterword_usage VALUES (1, 'default', 'default', 'm', 'w', 1, 1, 1, 0.5)")
    status, shape = api.call(api.admin, "status"), TypeAdapter(TenantStatus)
    assert [len(status[name]) for name in ("delays", "failures", "usage")] == [1, 2, 1]
    assert shape.dump_python(shape.validate_python(status)) == status


@only_postgresql
def test_schemathesis_finds_no_failure_and_no_answer_outside_the_document(memory):
    # With no worker a flush would wait, and the tenant's erasure would take the key along.
    left_out = ["--exclude-path", "/v1/flush", "--exclude-path", "/v1/erase-tenant"]
    with serving(memory) as url:
        done = fuzz(url, key := new_key(memory), "--max-examples", "3", "--phases", "fuzzing", *left_out)
        assert done.returncode == 0, done.stdout[-4000:]
        assert httpx.get(f"{url}/v1/me", headers=bearer(key)).is_success
