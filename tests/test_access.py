"""Who gets through to what. The routes come from the OpenAPI document, so a new one is tested without being listed."""

import io
import json
import time
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from afterword import Memory
from afterword.store import fleet, keys
from tests.conftest import only_sqlite
from tests.support.chat import everything_stored, sql, turn
from tests.support.http import BROWSER, Api, bearer, new_key

OPEN = {"/health", "/v1/sign-in"}
ENDS_THE_CALLER = ("/v1/sign-out", "/v1/erase", "/v1/erase-tenant")
# Arguments by name. They aim at what `fill` stores, and none has the word that must not leak.
AIMED = {
    "user_id": "ada",
    "session_id": "s1",
    "namespace": "team",
    "id": "own",
    "field": "name",
    "value": "Changed",
    "name": "Acme",
    "other": "Initech",
    "source": "Acme",
    "query": "tea",
    "version": 1,
    "messages": turn("Changed"),
}


@pytest.fixture
def api(database):
    Path("afterword.toml").write_text(
        "[server]\nuser_requests_per_second = 1000\nfailed_sign_ins_per_minute = 1000\n"
        '[specs.default]\nread_only = ["occupation"]\n[specs.second]'
    )
    with Memory() as memory, Api(memory) as api:
        yield api


def fill(memory):
    memory.enqueue(turn("I drink zanzibar tea."), "ada", "s1")
    memory.set("ada", "name", "zanzibar")
    for whose, id in (({"user_id": "ada"}, "own"), ({"namespace": "team"}, "own"), ({}, "all")):
        memory.remember("zanzibar tea", id=id, entities=["Acme", "Initech"], **whose)
        memory.add_entity("Acme", description="zanzibar tea", **whose)


def stored(memory):
    memory.export(to=(file := io.StringIO()))
    return file.getvalue()


def requests(api, tenant="default"):
    """For each route: its needed arguments alone, then with the user, and with the namespace where it takes one."""
    document = api.app.openapi()
    for path, verbs in sorted(document["paths"].items(), key=lambda pair: pair[0] in ENDS_THE_CALLER):
        for verb, operation in verbs.items():
            asked = [parameter for parameter in operation.get("parameters", ()) if parameter["in"] == "query"]
            known, needed = {p["name"] for p in asked}, [p["name"] for p in asked if p["required"]]
            if body := operation.get("requestBody"):
                name = body["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
                schema = document["components"]["schemas"][name]
                known, needed = set(schema["properties"]), schema.get("required", [])
            needed = [*needed, *["field"] * (path == "/v1/forget")]
            for more in [[], *([name] for name in ("user_id", "namespace") if name in known - set(needed))]:
                values = {name: (AIMED | {"tenant": tenant}).get(name, "tea") for name in [*needed, *more]}
                values |= {"timeout": 0} if "timeout" in known else {}
                if path not in OPEN:
                    yield path, values, {"method": verb, "url": path, "json" if body else "params": values}


def test_no_route_lets_a_stranger_through(api):
    fill(memory := api.memory)
    revoked = new_key(memory, name="old")
    of_revoked, expired = api.token("ada", revoked), new_key(memory, seconds=0.001)
    memory._database.write(keys.revoke, None, "old")
    api.app.state.callers.look_again()
    link = memory._database.write(keys.create, "link", "default", "admin", ["admin"], 60)[0]
    strangers = [{}, *map(bearer, (revoked, of_revoked, expired, link)), BROWSER | {"Cookie": f"afterword={api.admin}"}]
    before, seen = stored(memory), set()
    other, tokens = (
        new_key(memory, tenant="other"),
        {agent: api.token("bob", agent_id=agent) for agent in (None, "bot")},
    )

    for path, values, request in requests(api, "other"):
        for headers in strangers if path not in seen else ():
            assert api.http.request(**request, headers=headers).status_code == 401, path
        seen.add(path)
        if path in ENDS_THE_CALLER:
            other, tokens = (
                new_key(memory, tenant="other"),
                {agent: api.token("bob", agent_id=agent) for agent in tokens},
            )
        neighbour = api.http.request(**request, headers=bearer(other))
        assert neighbour.status_code in (200, 404, 422) and "zanzibar" not in neighbour.text, path
        for agent, token in tokens.items():
            response = api.http.request(**request, headers=bearer(token))
            assert response.status_code in ((403,) if "user_id" in values else (200, 403, 404, 422)), path
            assert "zanzibar" not in response.text or (agent and '"namespace":""' in response.text), (path, values)
            assert '"namespace":"team"' not in response.text and '"id":"own"' not in response.text, (path, values)

    assert seen == set(api.app.openapi()["paths"]) - OPEN and len(seen) > 30
    memory.erase("bob", scrub=False)
    assert stored(memory) == before
    assert [api.http.post("/mcp", json={}, headers=headers).status_code for headers in strangers] == [401] * 6


@only_sqlite
def test_those_requests_work_for_the_owner_and_change_nothing_without_write(api):
    """Or the test above would pass on requests that are merely malformed."""
    fill(api.memory)
    before, reader, worked = stored(api.memory), bearer(new_key(api.memory, "read")), set()
    for *_, request in requests(api):
        api.http.request(**request, headers=reader)
    assert stored(api.memory) == before
    blind = bearer(new_key(api.memory, "shared:other"))
    let = {path for path, _, request in requests(api) if api.http.request(**request, headers=blind).status_code == 200}
    assert let == {"/v1/me", "/v1/sign-out"}

    fill(owner := api.memory.for_tenant("own"))
    for path, _, request in requests(api, "own"):
        if path not in worked:
            if not owner.get("own", "ada") or not owner.entity("Initech", "ada"):
                fill(owner)
            owner.set("ada", "name", "Ada")
            if api.http.request(**request, headers=bearer(new_key(owner, tenant="own"))).status_code == 200:
                worked.add(path)
    assert worked == set(api.app.openapi()["paths"]) - OPEN


@only_sqlite
def test_shared_memory_is_written_by_namespace(api):
    def allowed(*rights):
        key = new_key(api.memory, *rights)
        places = [{"user_id": "ada"}, {"namespace": "a:b/c"}, {"namespace": "other"}, {"namespace": ""}]
        return [api.status(key, "remember", text="Tea", **place) == 200 for place in places]

    assert allowed("write") == [True, False, False, False]
    assert allowed("shared:a:b/c") == [False, True, False, False]
    assert allowed("shared:") == [False, False, False, True]
    assert allowed("Shared:*") == [False, True, True, True]
    assert api.status(api.admin, "remember", text="Tea") == api.status(api.admin, "remember", text="T", user="a") == 422


@only_sqlite
def test_a_token_has_no_more_than_its_key(api):
    fill(api.memory)
    reader = new_key(api.memory, "read", seconds=60)
    token = api.call(reader, "tokens", user_id="ada", seconds=3600)

    assert (token["rights"], token["expires_at"]) == (["read"], api.call(reader, "me")["expires_at"])
    assert api.status(reader, "tokens", user_id="ada", rights=["write"]) == 403
    assert api.status(api.admin, "tokens", user_id="ada", rights=["admin"]) == 422
    assert api.status(api.admin, "tokens", user_id="ada", namespaces=["team"]) == 422
    assert api.status(token["token"], "clear", user_id="ada", field="name") == 403
    assert api.status(token["token"], "tokens", user_id="ada") == 403

    agent = api.token("ada", agent_id="bot", namespaces=["team"])
    hits = api.call(agent, "search", query="tea", user_id="ada", namespace="team")["items"]
    assert {hit["namespace"] for hit in hits} == {None, "", "team"}
    assert api.status(agent, "load", user_id="ada", namespace="other") == 403
    assert {api.status(agent, name, user_id="ada") for name in ("export", "erase")} == {403}
    assert api.status(agent, "delete", user_id="ada", id="own") == 403


def test_a_revoked_key_ends_within_a_second_with_all_that_came_of_it(api):
    key = new_key(api.memory, name="old")
    token, brief = api.token("ada", key), api.token("bob", seconds=1)
    browser = TestClient(api.app, headers=BROWSER)
    browser.post("/v1/sign-in", json={"secret": token})

    def statuses():
        return [*(api.status(secret, "me") for secret in (key, token, brief)), browser.get("/v1/me").status_code]

    assert statuses() == [200] * 4
    assert not any(secret[-40:] in everything_stored(api.memory._settings.database_url) for secret in (key, token))
    grant = api.memory._database.write(keys.revoke, None, key)
    late = api.memory._database.write(keys.issue, grant, 60)[0]  # as a server would that has not noticed yet
    time.sleep(1.01)
    assert [*statuses(), api.status(late, "me")] == [401] * 5


def test_an_end_user_views_corrects_exports_and_erases_their_own(api):
    fill(memory := api.memory)
    memory.remember("Staff only: tea margins")
    token = api.token("ada")

    seen = [api.call(token, "load", user_id="ada", query=query) for query in (None, "tea")]
    seen += [api.call(token, "search", query="tea"), api.call(token, "memories", namespace="", user_id="ada")]
    assert all("zanzibar" in json.dumps(one) and "Staff" not in json.dumps(one) for one in seen)
    assert "Staff" in api.call(api.admin, "load", user_id="ada")["text"]
    assert api.status(token, "get", id="all") == 404

    api.call(token, "set", user_id="ada", field="name", value="Ada", pin=True)
    assert api.call(token, "edit", id="own", text="Coffee")["by"] == "user"
    api.call(api.admin, "set", user_id="ada", field="location", value="Turin")
    assert {value.field: value.by for value in memory.explain("ada").values} == {"name": "user", "location": "app"}
    assert api.status(api.admin, "set", user_id="ada", field="name", value="X", by="user") == 422

    exported = api.send(token, "export").text
    kinds = {json.loads(line).get("type") for line in exported.splitlines()}
    assert kinds == {None, "user", "session", "message", "work", "change", "end"} and "Staff" not in exported
    assert api.call(token, "erase", user_id="ada")["counts"]["messages"] == 2
    assert api.status(token, "me") == 401
    Path("ada.jsonl").write_text(exported)
    memory.import_file("ada.jsonl")
    assert memory.load("ada").profile == {"name": "Ada", "location": "Turin"}


def test_an_end_user_leaves_the_applications_pins_and_read_only_fields(api):
    token = api.token("ada")
    api.call(token, "set", user_id="ada", field="name", value="Ada", pin=True)
    api.call(api.admin, "pin", user_id="ada", field="name")
    api.call(api.admin, "set", user_id="ada", field="occupation", value="nurse")

    for field in ("name", "occupation"):
        tries = [api.status(token, name, user_id="ada", field=field) for name in ("clear", "pin", "unpin", "forget")]
        assert [*tries, api.status(token, "set", user_id="ada", field=field, value="X")] == [403] * 5
    api.call(token, "set", user_id="ada", field="name", value="Ada", spec="second")
    assert api.status(token, "forget", user_id="ada", field="name", spec="second") == 403  # it would go in both
    assert api.status(token, "rollback", user_id="ada", version=0) == 403
    for name, more in (("set", {"value": "Oslo", "pin": True}), ("unpin", {}), ("forget", {})):
        api.call(token, name, user_id="ada", field="location", **more)
    assert api.memory.profile("ada") == {"name": "Ada", "occupation": "nurse"}


@only_sqlite
def test_an_admin_sees_nothing_of_other_tenants(api, database):
    report = {"specs": ["default"], "in_flight": 77, "outages": {"redis": "at redis.internal"}, "embedder": None}
    api.memory._database.write(fleet.beat, "box.internal", report | {"paused": [{"model": "m", "cause": "acme"}]}, 60)
    sql(database, "INSERT INTO afterword_usage VALUES (1, 'acme', 'default', 'm', 'w', 1, 1, 1, 1)")
    api.memory.for_tenant("acme").enqueue(turn("Hi"), "ada", "s1")

    status = api.call(api.admin, "status")

    assert (status["pending"], status["usage"]) == (0, [])
    assert status["workers"] == [
        {"id": status["workers"][0]["id"], "specs": ["default"], "paused": ["m"], "outages": ["redis"]}
    ]
    assert "internal" not in json.dumps(status) and "acme" not in api.send(api.admin, "export").text
    assert (
        api.status(api.admin, "status", all_tenants=True) == api.status(api.admin, "erase-tenant", tenant="acme") == 422
    )

    other = new_key(api.memory, tenant="acme")
    assert api.call(other, "erase-tenant", tenant="acme")["counts"]["keys"] == 1
    assert (api.status(other, "me"), api.status(api.admin, "me")) == (401, 200)


def test_a_link_signs_one_browser_in_and_no_other_site_can_use_that(api):
    link = api.memory._database.write(keys.create, "link", "default", "ann", ["admin"], 60)[0]
    browser, edit = TestClient(api.app), {"user_id": "ada", "field": "name", "value": "Ada"}
    assert browser.post("/v1/sign-in", json={"secret": link}).status_code == 403

    response = browser.post("/v1/sign-in", json={"secret": link}, headers=BROWSER)

    cookie = response.headers["set-cookie"].lower()
    assert "httponly" in cookie and "samesite=strict" in cookie and link not in cookie
    assert api.status(BROWSER, "sign-in", secret=link) == api.status(browser.cookies["afterword"], "me") == 401
    others = [{"Origin": "http://other.test"}, {"Origin": "http://testserver:81"}, {"Origin": "null"}]
    for headers in [{}, *(BROWSER | more for more in [*others, {"Sec-Fetch-Site": "same-site"}])]:
        assert browser.post("/v1/set", json=edit, headers=headers).status_code == 403
        assert browser.get("/v1/export", headers=headers).status_code == 403
    assert browser.post("/mcp", json={}, headers=BROWSER).status_code == 401
    asking = {"Origin": "http://other.test", "Access-Control-Request-Method": "POST"}
    assert not any(name.startswith("access-control") for name in browser.options("/v1/set", headers=asking).headers)
    assert response.headers["x-frame-options"] == "DENY"

    assert browser.post("/v1/set", json=edit, headers=BROWSER | {"Origin": "http://testserver"}).status_code == 200
    assert api.memory.history("ada")[0].by == "ann"
    kept = BROWSER | {"Cookie": f"afterword={browser.cookies['afterword']}"}
    assert api.status(kept, "me") == 200
    assert browser.post("/v1/sign-out", headers=BROWSER).json() == {"signed_out": True}
    assert (api.status(kept, "me"), dict(browser.cookies)) == (401, {})


@only_sqlite
def test_an_allowed_origin_may_send_a_token_and_never_the_cookie(database):
    Path("afterword.toml").write_text('[server]\nallowed_origins = ["https://app.test"]')
    with Memory() as memory, Api(memory) as api:

        def preflight(header, origin="https://app.test"):
            asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": header}
            return api.http.options("/v1/load", headers=asked | {"Origin": origin})

        allowed = preflight("authorization,content-type")
        assert allowed.status_code == 200 and "access-control-allow-credentials" not in allowed.headers
        assert preflight("x-afterword").status_code == preflight("authorization", "https://b.test").status_code == 400


@only_sqlite
def test_nothing_comes_out_by_a_side_door(api):
    fill(api.memory)
    api.memory.enqueue({"role": "system", "content": "discount code"}, "ada", "s1")
    token, writer = api.token("ada"), new_key(api.memory, "write")
    assert api.call(writer, "edit", id="own", user_id="ada")["text"] == ""
    exported = api.send(token, "export").text
    assert "zanzibar" in exported and "discount" not in exported
    widened = api.send(api.admin, "rebuild?user_id=ada")
    assert widened.status_code == 422

    store = api.memory._database
    cookie, _ = store.write(keys.sign_in, token)
    store.write(keys.revoke, None, token)
    assert store.read(keys.find, keys.digest(cookie)) is None
