"""What time does: expiry, old values, and the retention of messages."""

import time
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import BaseModel

from afterword import Ttl
from afterword_worker import Worker
from tests.support.chat import contents, sql, turn
from tests.support.servers import wait_for

SECOND = 1 / 86400


class Traveller(BaseModel):
    name: str | None = None
    hotel: Annotated[str | None, Ttl(days=7)] = None
    plans: Annotated[list[str], Ttl(days=7)] = []


def ago(days):
    return {"at": datetime.now(UTC) - timedelta(days=days)}


def view(app):
    return sql(app.database, "SELECT CAST(profile AS TEXT) FROM afterword_current_profiles")[0][0]


def test_a_field_expires_unless_it_is_confirmed_or_pinned(app):
    app.start(schema=Traveller)
    filled = {"name": "Ada", "hotel": "Ritz", "plans": ["museum", "opera"]}
    assert app.say("Ada, at the Ritz, for the museum and the opera.", options=ago(10), profile=filled) == {
        "name": "Ada"
    }

    assert app.say("Still the opera.", options=ago(5), profile={"plans": ["opera"]}) == {
        "name": "Ada",
        "plans": ["opera"],
    }
    assert "Ritz" not in app.provider.calls[1].user
    plan = app.memory.explain("ada").values[1]
    assert plan.expires_at - plan.confirmed_at == timedelta(days=7)
    assert app.memory.profile("ada", as_of=ago(9)["at"]) == filled
    app.memory.pin("ada", "plans")
    assert app.memory.explain("ada").values[1].expires_at is None


def test_an_expired_value_leaves_every_read_at_once_with_no_worker(app):
    app.start(ttl_days=1).memory.set("ada", "name", "Ada", pin=True)
    assert app.say("I'm in Turin.", options=ago(1 - 10 * SECOND), summary="In Turin.", profile={"location": "Turin"})[
        "location"
    ]
    app.stop()

    time.sleep(max(app.memory.explain("ada").values[1].expires_at.timestamp() - time.time(), 0) + 0.05)

    context = app.memory.load("ada", "s1", last_turns=0)
    assert (context.profile, context.summary, "Turin" in context.text) == ({"name": "Ada"}, None, False)
    assert (view(app), sql(app.database, "SELECT * FROM afterword_current_summaries")) == (None, [])
    app.start(ttl_days=1)
    assert "Turin" not in wait_for(lambda: view(app))


def test_nothing_expires_by_default_and_old_values_show_their_date(app):
    app.say(
        "I live in Turin and like chess.",
        options={"at": "2019-05-04"},
        profile={"location": "Turin", "interests": ["chess"]},
    )

    assert app.say("I like golf.", profile={"interests": ["golf"]}) == {
        "location": "Turin",
        "interests": ["chess", "golf"],
    }
    assert (
        "- location: Turin (as of 2019-05-04)\n- interests: chess (as of 2019-05-04); golf\n"
        in app.memory.load("ada").text
    )
    assert [value.value for value in app.memory.explain("ada").values if value.stale] == ["Turin", "chess"]


def test_retention_deletes_only_digested_messages_and_keeps_what_they_taught(app):
    app.start("[specs.default]\nretention_days = 30\n[specs.archive]\n")
    app.say("I'm Ada.", options=ago(40), profile={"name": "Ada"})
    app.memory.enqueue(turn("Archived."), "ada", "s1", spec=["default", "archive"], **ago(40))
    app.say("Recent.", options=ago(20))
    app.stop()
    app.memory.enqueue(turn("Undigested."), "ada", "s1", **ago(40))

    with Worker():
        wait_for(lambda: len(app.memory.load("ada", "s1").messages) < 8)

    assert contents(app.memory.load("ada", "s1").messages)[::2] == ["Archived.", "Recent.", "Undigested."]
    assert app.memory.explain("ada").values[0].quote == "I'm Ada."
