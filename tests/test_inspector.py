"""The inspector in headless Chromium. One server and one browser serve all tests, each of which has its own tenant."""

import json
import re
import time
from contextlib import ExitStack
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import combinations
from pathlib import Path
from threading import Thread
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from afterword_worker import Worker
from afterword_worker.testing import ScriptedMemory
from tests.conftest import unavailable
from tests.support.browser import chromium
from tests.support.chat import sql, turn, user
from tests.support.http import new_key, serving
from tests.support.provider import Error, reply
from tests.support.servers import Missing, wait_for

TABS = ("Profile", "Facts", "Entities", "Sessions", "Timeline", "Search", "Context")
SHOP = {
    "address": {"type": "object", "properties": {"city": {"type": "string"}}},
    "scores": {"type": "object", "additionalProperties": {"type": "integer"}},
    "floors": {"type": "array", "items": {"type": "integer"}},
    "pets": {"type": "array", "items": {"type": "object", "properties": {"name": {"type": "string"}}}},
    "account": {"type": "integer"},
    "member": {"type": "boolean"},
    "plan": {"enum": ["free", "gold"]},
}
pytestmark = pytest.mark.timeout(120)
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspector")
    (folder / "shop.json").write_text(json.dumps({"type": "object", "properties": SHOP}))
    (config := folder / "afterword.toml").write_text('[specs.default]\n[specs.shop]\nschema = "shop.json"')
    with ExitStack() as stack:
        try:
            browser = stack.enter_context(chromium())
        except Missing as missing:
            unavailable(str(missing))
        memory = stack.enter_context(ScriptedMemory(config=config))
        context = browser.new_context(reduced_motion="reduce", viewport={"width": 1024, "height": 600})
        yield memory, stack.enter_context(serving(memory)), context


class Visit:
    def __init__(self, memory, url, page):
        self.memory, self.url, self.page = memory.for_tenant(uuid4().hex), url, page
        self.errors, self.requests = [], []
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", lambda line: line.type in ("error", "warning") and self.errors.append(line.text))
        page.on("request", lambda request: self.requests.append(request.url))
        self.main, self.dialog, self.panel = (page.locator(each) for each in ("main", "dialog.ask", "dialog.panel"))

    def learn(self, said, profile=None, who="ada", session="s1", **reply):
        self.memory.reply(profile, **reply)
        self.memory.enqueue(turn(said), who, session)
        self.memory.flush(who)

    def key(self, *rights):
        return new_key(self.memory, *rights, name="ann", tenant=self.memory.tenant)

    def token(self, who):
        headers = {"Authorization": f"Bearer {self.key()}"}
        return self.page.request.post(f"{self.url}/v1/tokens", data={"user_id": who}, headers=headers).json()["token"]

    def open(self, path="", secret=None):
        self.page.goto(f"{self.url}/#secret={secret or self.key()}")
        expect(self.page.get_by_role("button", name="Sign out")).to_be_visible()
        if path:
            self.go(path)

    def go(self, path):
        self.page.goto(f"{self.url}/#/{path}")

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).first.click()

    def tab(self, name):
        self.follow(name)
        expect(self.page).to_have_title(f"{name} · Afterword")

    def press(self, name):
        self.main.get_by_role("button", name=name, exact=True).first.click()

    def confirm(self, name):
        self.dialog.get_by_role("button", name=name).click()
        expect(self.dialog).to_have_count(0)

    def refused(self, status):
        """The browser logs each refusal as an error."""
        assert self.errors and all(f"status of {status}" in error for error in self.errors)
        self.errors.clear()


@pytest.fixture
def visit(stage):
    """Every test also shows that the console stays clean, and that no request leaves the server's origin."""
    memory, url, context = stage
    context.clear_cookies()
    visit = Visit(memory, url, context.new_page())
    yield visit
    visit.page.close()
    assert visit.errors == []
    assert visit.requests and [each for each in visit.requests if not each.startswith(f"{url}/")] == []


@pytest.fixture
def ada(visit):
    visit.learn("I live in Oslo.", {"location": "Oslo"}, session="s0")
    visit.learn(
        "Good morning. I live in Turin now. I like chess and opera. My dog Pico is afraid of thunder.",
        {"location": "Turin", "interests": ["chess", "opera"], "name": "Nobody"},
        summary="A move to Turin.",
        facts=[{"text": "Pico is afraid of thunder"}],
        entities=[{"name": "Pico", "type": "pet"}],
        relations=[{"source": "Pico", "relation": "dog of", "target": "user"}],
    )
    return visit


def test_each_view_shows_what_is_remembered_and_why(ada):
    page = ada.page
    ada.open()
    assert "secret" not in page.url
    ada.follow("ada")
    ada.follow("Turin")
    expect(ada.panel.locator("mark")).to_have_text("I live in Turin now.")
    assert "Turin" not in page.url
    page.reload()
    expect(ada.panel.locator(".bubble").first).to_contain_text("Good morning.")
    page.go_back()
    expect(ada.panel).to_be_hidden()

    ada.tab("Facts")
    ada.follow("Pico is afraid of thunder")
    expect(ada.panel.locator("mark")).to_have_text("My dog Pico is afraid of thunder.")
    ada.tab("Entities")
    expect(page.locator(".graph text")).to_have_text(["dog of", "ada", "Pico"])
    ada.tab("Sessions")
    expect(ada.main.get_by_role("listitem").first).to_contain_text("A move to Turin.")
    ada.tab("Timeline")
    expect(page.locator(".change", has_text="Location")).to_contain_text(["Turin", "Oslo"])
    expect(page.locator(".change", has_text="Nobody")).to_contain_text("Dropped")
    ada.tab("Search")
    page.get_by_label("Search for").fill("morning")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Good morning").click()
    expect(page.locator(".talk [aria-current]")).to_contain_text("Good morning.")
    ada.tab("Context")
    assert page.locator("pre").text_content() == ada.memory.load("ada").text


def test_editing_and_pinning_by_keyboard_alone(ada):
    page, keys = ada.page, ada.page.keyboard
    ada.open("users/ada")
    page.get_by_role("link", name="Turin").press("Enter")
    expect(ada.panel.get_by_role("heading", name="Turin")).to_be_focused()
    keys.press("Escape")
    expect(page.get_by_role("link", name="Turin")).to_be_focused()
    for key in ("Tab", "Enter", "ControlOrMeta+a", *"Lyon", "Enter"):
        keys.press(key)
    expect(page.get_by_role("link", name="Lyon")).to_be_visible()
    expect(page.get_by_label("Edit Location")).to_be_focused()
    keys.press("Tab")
    keys.press("Space")
    expect(page.get_by_label("Pin Location")).to_have_attribute("aria-pressed", "true")
    assert ada.memory.explain("ada").pins == ["location"]
    assert ada.memory.history("ada", "location")[-1].by == "ann"

    ada.press("Edit Location")
    page.get_by_label("Value").fill("x" * 3000)
    keys.press("Enter")
    expect(ada.dialog.get_by_role("alert")).to_contain_text("longer than 2,000 characters")
    ada.refused(422)
    page.get_by_label("Value").fill("Nice")
    page.get_by_label("Pin it").uncheck()
    ada.confirm("Save")
    ada.press("Edit Interests")
    page.get_by_label("Values").fill("opera\n\n sailing, mostly ")
    ada.confirm("Save")
    assert ada.memory.load("ada").profile == {"location": "Nice", "interests": ["opera", "sailing, mostly"]}
    assert ada.memory.explain("ada").pins == []

    ada.tab("Timeline")
    ada.press("Restore the profile of version 1")
    ada.confirm("Restore")
    assert ada.memory.load("ada").profile == {"location": "Oslo"}


def test_each_kind_of_field_is_edited_as_its_type(visit):
    page = visit.page
    fields = {
        "Address › city": ("address.city", "Oslo", "Lyon"),
        "Scores › maths": ("scores.maths", 3, "4"),
        "Floors": ("floors", [1], "1\n2"),
        "Pets": ("pets", [{"name": "Pico"}], '{"name":"Pico"}\n{"name": "Rex"}'),
    }
    for name, value in [*(each[:2] for each in fields.values()), ("account", 2**60 + 1), ("member", True)]:
        visit.memory.set("ada", name, value, spec="shop")
    visit.open("users/ada")
    page.get_by_label("Spec").select_option("shop")
    for label, (_, _, typed) in fields.items():
        visit.press(f"Edit {label}")
        visit.dialog.get_by_role("textbox").fill(typed)
        visit.confirm("Save")
    visit.press("Edit Account")
    visit.confirm("Save")
    visit.press("Edit Member")
    visit.dialog.get_by_role("combobox").select_option("No")
    visit.confirm("Save")
    visit.press("Add a value")
    visit.dialog.get_by_role("combobox").last.select_option("gold")
    visit.confirm("Save")
    assert visit.memory.profile("ada", spec="shop") == {
        "address": {"city": "Lyon"},
        "scores": {"maths": 4},
        "floors": [1, 2],
        "pets": [{"name": "Pico"}, {"name": "Rex"}],
        "account": 2**60 + 1,
        "member": False,
        "plan": "gold",
    }
    visit.follow("name: Rex")
    expect(visit.panel).to_contain_text("Entered by ann")


def test_forgetting_export_and_erasure_are_confirmed(ada):
    page, memory = ada.page, ada.memory
    ada.open("users/ada")
    ada.press("Forget Location")
    expect(ada.dialog).to_contain_text("cannot be undone")
    page.keyboard.press("Enter")  # which is Cancel
    expect(ada.dialog).to_have_count(0)
    assert memory.load("ada").profile["location"] == "Turin"
    ada.press("Forget Location")
    page.get_by_label("Only “Turin”").check()
    ada.confirm("Forget")
    expect(page.get_by_role("link", name="Oslo")).to_be_visible()

    ada.tab("Facts")
    ada.follow("Pico is afraid of thunder")
    ada.panel.get_by_role("button", name="Forget").click()
    ada.confirm("Forget")
    expect(ada.main).to_contain_text("No facts")
    expect(ada.panel).to_be_hidden()
    ada.go("users/ada/sessions/s1")
    expect(page.locator(".talk")).to_contain_text("I live in [forgotten] now.")
    ada.press("Forget session")
    ada.confirm("Forget")
    expect(page.locator(".whole")).to_have_text(["s0"])
    assert memory.load("ada").profile == {"location": "Oslo"}

    with page.expect_download() as download:
        ada.press("Export")
    download.value.save_as(download.value.suggested_filename)
    ada.press("Erase")
    ada.dialog.get_by_role("button", name="Erase").click()
    assert memory.users().items
    page.get_by_label("to confirm").fill("erase")
    ada.confirm("Erase")
    expect(ada.main).to_contain_text("Nobody is here yet")
    memory.import_file("ada.jsonl")
    assert memory.load("ada").profile == {"location": "Oslo"}


def test_markup_shows_as_text_and_fits_a_phone(visit):
    text = "<img src=x onerror=alert(1)></main><b>bold</b>"
    who, page = f"{text}/../?#%2F+{'W' * 90}", visit.page
    visit.learn(f"I live in {text}.", {"location": text}, who, text, summary=text)
    visit.memory.remember(text, who, topics=text, by=text)
    visit.memory.relate("user", text, text, who)
    visit.memory.remember(text, namespace=text)
    page.set_viewport_size({"width": 375, "height": 700})

    def check(shown=text):
        expect(visit.main).to_contain_text(shown)
        assert page.locator("img, b").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    visit.open()
    check(who)
    visit.follow(who)
    visit.follow(text)
    expect(visit.panel.locator("mark")).to_contain_text(text)
    visit.panel.get_by_label("Close").click()
    for tab in TABS:
        visit.tab(tab)
        if tab == "Search":
            page.get_by_label("Search for").fill(f"{text} (*")
            visit.press("Search")
        place = page.locator(".split")
        expect(place).to_contain_text("img src=x" if tab == "Context" else text)  # the block has its own escapes
        check()
    visit.follow("Shared memory")
    visit.follow(text)
    expect(page.locator(".text")).to_have_text(text)
    check()
    for view in ("Operations", "Users"):
        visit.tab(view)
        check(view)


def test_another_origin_can_change_nothing_in_a_signed_in_browser(ada):
    """Another port of the same host is the hard case, since the browser sends the cookie from there."""

    form = (
        f"<form method=post enctype=text/plain action='{ada.url}/v1/erase'>"
        """<input name='{"user_id": "ada", "scrub": "' value='"}'><button>Go</button></form>"""
    )
    send = """([url, options]) => fetch(`${url}/v1/clear`, {method: "POST", credentials: "include", ...options,
        body: '{"user_id": "ada", "field": "location"}'}).then((answer) => answer.type, () => "blocked")"""
    whole = {"headers": {"Content-Type": "application/json", "X-Afterword": "1"}}
    ada.open()
    before = ada.memory.history("ada")

    Path("index.html").write_text(f"<iframe src='{ada.url}/#/users/ada'></iframe>{form}")
    other = ada.page.context.new_page()  # it goes with the browser: closing a page that has just navigated can hang
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as site:
        Thread(target=site.serve_forever, args=[0.02], daemon=True).start()
        other.goto(f"http://127.0.0.1:{site.server_port}")
        site.shutdown()
        tries = [other.evaluate(send, [ada.url, options]) for options in (whole, whole | {"mode": "no-cors"}, {})]
        assert tries == ["blocked"] * 3
        assert not other.frames[1].url.startswith(ada.url)
        with other.expect_response("**/v1/erase") as answer:
            other.get_by_role("button").click()
        assert answer.value.status == 403  # and not 401, so the cookie did come along

    assert ada.memory.history("ada") == before
    ada.page.evaluate(send, [ada.url, whole])  # the very request counts when the inspector sends it
    assert "location" not in ada.memory.load("ada").profile


def test_an_end_users_token_opens_only_their_own_page(ada):
    page = ada.page
    ada.learn("I live in Quito.", {"location": "Quito"}, "bob")
    ada.memory.remember("The margin is 40 percent.")
    ada.memory.set("ada", "diet", "vegan", pin=True)
    ada.open(secret=ada.token("ada"))
    expect(ada.main).to_contain_text("What is remembered about you")
    expect(page.get_by_role("navigation", name="Main")).to_have_count(0)
    expect(page.get_by_label(re.compile("^Edit "))).to_have_count(2)  # and none for the application's pin
    for tab in TABS:
        ada.tab(tab)
        expect(ada.main).not_to_contain_text(re.compile("Quito|margin|could not be loaded"))
    for path in ("users", "users/bob", "shared/", "operations"):
        ada.go(path)
        expect(page).to_have_title("No such page · Afterword")
        ada.follow("Go to the start")
        expect(page).to_have_title("Profile · Afterword")
    ask = "(path) => fetch(path, {headers: {'X-Afterword': '1'}}).then((answer) => answer.status)"
    bobs = [f"{name}?user_id=bob" for name in ("sessions", "timeline")] + ["transcript?user_id=bob&session_id=s1"]
    for path in ("users", "namespaces", "activity", "timeline?namespace=", *bobs):
        assert page.evaluate(ask, f"v1/{path}") == 403, path
    ada.refused(403)

    ada.press("Edit Location")
    page.get_by_label("Value").fill("Lyon")
    ada.confirm("Save")
    assert (ada.memory.history("ada")[-1].value, ada.memory.history("ada")[-1].by) == ("Lyon", "user")
    ada.press("Erase")
    page.get_by_label("to confirm").fill("Erase")
    ada.confirm("Erase")
    expect(ada.main).to_contain_text("Your memory is erased")
    assert [each.user_id for each in ada.memory.users().items] == ["bob"]


def test_signing_in_and_the_controls_that_a_key_gets(ada):
    page = ada.page
    ada.memory.remember("Open from nine.")
    ada.memory.remember("Invoices are monthly.", namespace="billing")
    ada.go("users/ada")
    page.get_by_label("Key or token").fill("wrong")
    ada.press("Sign in")
    expect(page.get_by_role("alert")).to_contain_text("unknown")
    ada.refused(401)
    page.get_by_label("Key or token").fill(ada.key("read", "shared:billing"))
    ada.press("Sign in")
    expect(page.get_by_role("link", name="Turin")).to_be_visible()
    expect(ada.main.get_by_role("button")).to_have_text(["Export"])
    expect(page.get_by_role("navigation", name="Main").get_by_role("link")).to_have_text(["Users", "Shared memory"])

    ada.follow("Shared memory")
    ada.follow("Everyone")
    expect(page.locator(".text")).to_have_text(["Open from nine."])
    expect(ada.main.get_by_role("button")).to_have_count(0)
    ada.go("shared/billing")
    ada.press("Edit this fact")
    page.get_by_label("Text").fill("Invoices are weekly.")
    ada.confirm("Save")
    expect(page.locator(".text")).to_have_text(["Invoices are weekly."])
    page.get_by_label("Sign out").click()
    expect(page).to_have_title("Sign in · Afterword")


def test_the_operator_sees_a_failed_batch_and_retries_it(visit, provider, impatient):
    page, memory = visit.page, visit.memory
    provider.script = lambda call: Error(400) if "Turin" in call.user else reply()
    with Worker(memory.database_url):
        memory.enqueue(user("I live in Turin."), "ada", "s1", final=True)
        wait_for(lambda: memory.status().failed)
        visit.open("operations")
        expect(page.locator(".figures .number")).to_have_text(["0", "0 s", "1", "1"])
        provider.script = lambda call: reply(profile={"location": "Turin"})
        visit.press("Retry")
        expect(visit.main).to_contain_text("Nothing has failed.")
        wait_for(lambda: memory.load("ada").profile == {"location": "Turin"})
    page.reload()
    expect(visit.main).to_contain_text("No worker is alive")
    tokens = page.get_by_role("figure").filter(has_text="Tokens")
    expect(tokens.locator(".column:not([height='0'])")).to_have_count(2)
    tokens.get_by_role("img").press("ArrowLeft")
    expect(tokens.locator("output")).to_have_text(re.compile(r": [1-9].* in, [1-9].* out$"))


@pytest.mark.parametrize(
    ("costs", "summary", "today"),
    [
        ({"priced": 0.5}, "$0.50 in all", ": $0.50"),
        ({"novel": 0}, "The price of novel is unknown", ": no known cost"),
        ({"priced": 0.5, "novel": 0}, "At least $0.50; the price of novel is unknown", ": at least $0.50"),
    ],
)
def test_an_unknown_price_is_not_shown_as_nothing(visit, costs, summary, today):
    used = "INSERT INTO afterword_usage VALUES (:day, :tenant, 'default', :model, 'w', 1, 9, 9, :cost)"
    for model, cost in costs.items():
        sql(
            visit.memory.database_url,
            used,
            day=time.time() // 86400,
            tenant=visit.memory.tenant,
            model=model,
            cost=cost,
        )
    visit.open("operations")
    chart = visit.page.get_by_role("figure").filter(has_text="US dollars")
    expect(chart.locator("output")).to_have_text(summary)
    chart.get_by_role("img").press("ArrowLeft")
    expect(chart.locator("output")).to_contain_text(today)


def test_long_lists_page_and_the_back_button_keeps_the_place(visit):
    page = visit.page
    for number in range(60):
        visit.memory.enqueue(user("Hi"), f"user{number:02}", "s1")
    visit.open()
    expect(page.locator(".whole")).to_have_count(50)
    visit.press("Show more")
    visit.follow("user59")
    expect(visit.main).to_contain_text("1 message not digested yet")
    page.go_back()
    expect(page.get_by_role("link", name="user59")).to_be_in_viewport()

    page.route("**/v1/users?*", lambda route: route.fulfill(status=503, body="Down"), times=1)
    page.get_by_role("searchbox").fill("USER5")
    expect(page.get_by_role("alert")).to_contain_text("status 503")
    visit.refused(503)
    visit.press("Try again")
    expect(page.locator(".whole")).to_have_count(10)
    assert page.url.endswith("#/users?prefix=USER5")


def test_no_names_overlap_in_a_drawing(visit):
    """The drawing is given entities directly, since storing hundreds would take longer than all the other tests."""
    visit.open()
    draw = """async ([entities, width]) => {
        const {graph} = await import(new URL("graph.js", document.scripts[0].src));
        const frame = graph(entities, "Ada", () => ({href: "#"}));
        frame.style.width = `${width}px`;
        document.body.replaceChildren(frame);
        while (!frame.firstChild) await new Promise(requestAnimationFrame);
        return [...frame.querySelectorAll(".node rect, .link:not(.cross) text")].map((each) => {
            const {left, right, top, bottom} = each.getBoundingClientRect();
            return [left, right, top, bottom];
        });
    }"""
    expect(visit.main).to_contain_text("Nobody is here yet")
    for size, width in [(9, 1150), (40, 1900), (200, 1150), (200, 340)]:
        names = [f"{('Al', '東京大学先端科学技術研究センター', 'Acme Holdings ' * 9)[n % 3]}{n}" for n in range(size)]
        ends = [("user" if n < 5 else names[n * n % (n - 1) // 2], names[n]) for n in range(size - 3)]
        links = [
            {"id": n, "source": source, "relation": "knows of " * (1 + n % 4), "target": target}
            for n, (source, target) in enumerate(ends)
        ]
        entities = [{"name": name, "relations": links[n : n + 1]} for n, name in enumerate(names)]
        boxes = visit.page.evaluate(draw, [entities, width])
        assert len(boxes) == size + 1 + len(links) and min(box[0] for box in boxes) >= 0
        assert [
            (a, b) for a, b in combinations(boxes, 2) if a[0] < b[1] > b[0] < a[1] and a[2] < b[3] > b[2] < a[3]
        ] == []
