"""`afterword eval`."""

import re
import shlex
import time
from datetime import date
from pathlib import Path
from threading import Event
from typing import Literal

import pytest
from pydantic import BaseModel

from afterword import InvalidInput, UserProfile
from afterword.profile.schema import Schema
from afterword.store import status
from afterword_worker.evaluation import running
from afterword_worker.evaluation.cases import read_cases
from afterword_worker.evaluation.scoring import interval, matches
from tests.conftest import only_sqlite
from tests.support.chat import turn
from tests.support.cli import _own_logging, lines, run  # noqa: F401
from tests.support.provider import MODEL, Error, reply

MOVED = turn("I live in Oslo.") + turn("I moved to Turin. I like chess and opera.")
CASES = [
    {"id": "right", "messages": turn("I'm Ada King."), "profile": {"name": "ada", "diet": {"any_of": ["any", None]}}},
    {"id": "moved", "messages": MOVED, "profile": {"location": "Turin", "interests": ["chess", "opera"]}},
]


def first_word_counts(call):
    places = re.findall("Oslo|Turin", " ".join(call.said))
    return reply(profile={"name": "Ada King", "location": places[:1], "interests": ["chess"]})


def test_it_scores_resumes_and_compares_and_leaves_the_installation_alone(provider, monkeypatch):
    monkeypatch.setenv("AFTERWORD_REDIS_URL", "not even a URL")
    provider.script = first_word_counts
    Path("cases.jsonl").write_bytes(lines(CASES).replace("\n", "\r\n\r\n").encode("utf-8-sig"))
    Path("whole.jsonl").touch()  # as mktemp leaves it
    run("eval", "cases.jsonl", "--limit", "1", "-o", "whole.jsonl")
    with Path("whole.jsonl").open("a") as file:
        file.write('\n{"id":"moved","marks":[{}')  # as a kill leaves it

    found = run("eval", "cases.jsonl", "-o", "whole.jsonl", "--json")

    assert [found[key] for key in ("exactly_right", "precision", "recall", "stale", "calls")] == [1, 0.667, 0.5, 1, 2]
    assert (provider.count, found["fields"]["interests"]["recall"], Path("afterword.db").exists()) == (2, 0.5, False)
    assert re.search(
        r"moved +location +stale +Oslo +Turin +I live in Oslo", run("eval", "cases.jsonl", "-o", "whole.jsonl")
    )
    assert "another each_turn" in run("eval", "cases.jsonl", "--each-turn", "-o", "whole.jsonl", status=2)

    provider.replies = [first_word_counts, first_word_counts]
    provider.script = lambda call: reply(profile={"location": "Turin", "interests": ["chess", "opera"]})
    later = run("eval", "cases.jsonl", "--each-turn", "--json")["run"]
    compared = run("eval", "whole.jsonl", "--compare", later, "--json")
    assert (compared["fixed"], compared["broken"], compared["after"]["calls"]) == (["moved"], [], 3)


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ({"messages": MOVED}, "line 3: expected"),
        ({"messages": MOVED, "profile": {"locaton": "x"}}, "did you mean 'location'"),
        (CASES[0], "used twice"),
        ({"messages": MOVED, "profile": {"name": {"any_of": []}}}, "line 3: the any_of of name is empty"),
    ],
)
def test_a_bad_case_is_refused_before_any_call(provider, case, cause):
    Path("cases.jsonl").write_text(lines([*CASES, case]))
    assert cause in run("eval", "cases.jsonl", status=2) and provider.count == 0


def test_a_model_that_cannot_be_used_gives_no_figure(provider, monkeypatch):
    monkeypatch.setattr(running, "_STUCK_SECONDS", 0.3)
    provider.script = lambda call: Error(401)
    Path("cases.jsonl").write_text(lines(CASES))
    assert "API key" in run("eval", "cases.jsonl", status=1)


def test_a_call_that_ends_during_a_look_at_the_status_is_counted(provider, monkeypatch):
    is_looking, load = Event(), status.load

    def after_the_commit(*arguments):
        while (found := load(*arguments)).pending:
            is_looking.set()
            time.sleep(0.01)
        return found

    monkeypatch.setattr(status, "load", after_the_commit)
    provider.script = lambda call: is_looking.wait(30) and reply()
    Path("cases.jsonl").write_text(lines(CASES[:1]))
    assert run("eval", "cases.jsonl", "--json")["calls"] == 1


def test_the_example_in_the_docs(provider):
    provider.script = lambda call: reply(profile={"name": "Ada", "location": "Turin"})
    case, commands = re.findall(r"```\w+\n(.*?)```", (Path(__file__).parent.parent / "docs/eval.md").read_text(), re.S)
    Path("cases.jsonl").write_text(case)
    assert all("1 of 1" in run(*shlex.split(line)[1:]) for line in commands.splitlines())


def test_ids_and_labels_as_a_table_writes_them():
    profile = {"name": " ", "diet": {"any_of": ["vegan", ""]}}
    Path("cases.jsonl").write_text(lines({"id": id, "messages": MOVED, "profile": profile} for id in (7.0, None, 0)))
    cases = read_cases(Path("cases.jsonl"), Schema.of(UserProfile))
    assert [(case.id, case.labels) for case in cases] == [(id, {"diet": [["vegan", None]]}) for id in "720"]


class Order(BaseModel):
    budget: float | None = None
    floors: list[int] = []
    member: bool | None = None
    since: date | None = None
    price: Literal["cheap", "dear"] | None = None
    customer: UserProfile | None = None


def labels_of(profile, **options):
    Path("cases.jsonl").write_text(lines([{"messages": MOVED, "profile": profile}]))
    return read_cases(Path("cases.jsonl"), Schema.of(Order, **options))[0].labels


def test_a_label_is_read_in_its_fields_type():
    given = {"budget": "1200.50", "floors": [" 07"], "member": "Yes", "since": "2026-03"}
    wanted = {"budget": 1200.5, "floors": 7, "member": True, "since": "2026-03", "price": "Cheap"}
    labels = labels_of(given | {"price": {"any_of": ["inexpensive", "Cheap"]}})
    assert labels == {name: [[label]] for name, label in wanted.items()}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("profile", "cause"),
    [
        ({"budget": "1,200"}, "budget can never be '1,200'; it is a number"),
        ({"member": "n/a"}, "it is true or false"),
        ({"since": "01/03/2026"}, "it is a date, such as 2026-03-01"),
        ({"price": "inexpensive"}, "it is one of cheap, dear"),
        ({"customer": "Ada"}, "customer has fields of its own"),
    ],
)
def test_a_label_that_nothing_can_meet_is_refused(profile, cause, dynamic):
    with pytest.raises(InvalidInput, match=f"line 1: .*{cause}"):
        labels_of(profile, dynamic=dynamic)


def test_a_label_is_met_by_its_other_spellings_and_by_no_other_number():
    met = [(3, 3.0), (3.0, 3), (3, "3"), (True, "TRUE"), ("Zoë King", " zoe\u0308\xa0king ")]
    unmet = [(13, "3"), (3.5, "3"), (30, 3), (1, True), (None, "null")]
    assert [pair for pair in met + unmet if matches(*pair)] == met


def test_the_interval_is_wilsons():
    assert (interval(5, 20), interval(0, 10)) == ((0.112, 0.469), (0, 0.277))


@only_sqlite
@pytest.mark.parametrize(("prices", "shown"), [("", "price unknown"), ("input_price = 0\noutput_price = 0", "$0.0000")])
def test_an_unknown_price_is_told_from_a_free_model(app, prices, shown):
    app.start(f'[models."{MODEL}"]\n{prices}').say("Hi")
    Path("cases.jsonl").write_text(lines(CASES[:1]))
    assert shown in run("status")
    assert shown in run("eval", "cases.jsonl")


def test_the_example_cases_run(provider):
    provider.script = lambda call: reply()
    found = run("eval", str(Path(__file__).parent.parent / "examples/cases.jsonl"), "--json")
    assert (found["conversations"], found["exactly_right"], found["recall"]) == (16, 2, 0)
