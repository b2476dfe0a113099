"""`afterword import` of Mem0's memories."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner

from afterword_worker.cli import main
from tests.conftest import only_sqlite
from tests.support.chat import everything_stored, turn
from tests.support.cli import _own_logging, lines, run  # noqa: F401

AT = "2024-07-20T01:30:36.275141-07:00"
TEA = {"id": "892db2ae", "memory": "Likes 绿茶", "hash": "1a27", "metadata": {"source": "app"}, "created_at": AT}
TEA |= {"updated_at": None, "user_id": "Ada L", "agent_id": "bot", "run_id": "r1", "categories": ["food"]}
CAT = {"id": "77", "memory": "Has a cat", "metadata": None, "created_at": AT, "updated_at": AT, "user_id": "Ada L"}
CAT |= {"categories": None, "expiration_date": "2999-01-01", "structured_attributes": {"day": 20}}
RELATIONS = [
    {"source": "ada_l", "relationship": "works_at", "target": "acme_corp"},
    {"source": "tom", "relationship": "is_cat_of", "destination": "user_id:_ada_l"},
]


def camel(record):
    return {key[0] + key.title().replace("_", "")[1:]: value for key, value in record.items()}


FILES = {
    "list": json.dumps([TEA, CAT]),
    "results": json.dumps({"results": [TEA, CAT]}, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
    "memories": json.dumps({"memories": [TEA, CAT]}, ensure_ascii=False).encode("utf-16"),
    "lines": lines([TEA, CAT]) + "\n",
    "pages": lines({"count": 2, "next": None, "previous": None, "results": [record]} for record in (TEA, CAT)),
    "list of pages": json.dumps([{"results": [TEA]}, {"results": []}, {"results": [CAT]}]),
    "typescript": json.dumps({"results": [camel(TEA), camel(CAT)]}),
}


def imported(data, *arguments, status=0):
    Path("mem0.json").write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())
    result = run("import", "mem0.json", "--json", *arguments, status=status)
    return {name: value for name, value in result.items() if value}


def texts(memory, user="Ada L", **options):
    return sorted(item.text for item in memory.memories(user, **options).items)


@only_sqlite
@pytest.mark.parametrize("name", FILES)
def test_every_shape_reads_the_same(memory, name):
    data = FILES[name] if isinstance(FILES[name], bytes) else FILES[name].encode()
    assert imported(data) == {"memories": 2}
    tea, cat = (memory.get(f"mem0_{record['id']}", "Ada L") for record in (TEA, CAT))
    assert (tea.kind, tea.text, tea.at, tea.by) == ("fact", "Likes 绿茶", datetime.fromisoformat(AT), "mem0")
    assert (tea.topics, tea.agent_id, tea.metadata) == (["food"], "bot", {"source": "app", "run_id": "r1"})
    assert (tea.expires_at, cat.metadata) == (None, {})
    assert abs(cat.expires_at - datetime(2999, 1, 2, tzinfo=UTC)).total_seconds() < 1

    piped = CliRunner().invoke(main, ["import", "-"], input=data)
    assert (piped.exit_code, piped.output) == (0, "Imported from Mem0: memories 0, duplicates 2.\n")


def test_a_second_import_adds_nothing_and_a_later_export_its_changes(memory, database):
    export = {"results": [TEA, CAT, {"memory": "Has no id", "user_id": "Ada L"}], "relations": RELATIONS}
    assert imported(export) == {"memories": 3, "relations": 2}
    assert texts(memory, kinds="relation") == ["tom is cat of user", "user works at acme corp"]
    memory.edit("mem0_77", "Has two cats", user_id="Ada L")
    before = everything_stored(database)
    assert (imported(export), everything_stored(database)) == ({"duplicates": 5}, before)

    later = [record | {"memory": "Changed", "updated_at": "2025-01-01T00:00:00Z"} for record in (TEA, CAT)]
    assert imported(later) == {"updated": 1, "duplicates": 1}
    assert imported(later + export["results"]) == {"duplicates": 5}
    assert texts(memory) == ["Changed", "Has no id", "Has two cats"]


@only_sqlite
def test_a_memory_without_a_user_is_never_shared(memory):
    export = {"results": [{"id": n, "memory": f"m{n}", "user_id": user} for n, user in enumerate([None, "", 7])]}
    export["relations"] = RELATIONS[:1]
    errors = imported(export, "--tenant", "acme", status=2)["errors"]
    assert [error["place"].rpartition(" ")[2] for error in errors] == ["results[0]", "results[1]", "relations[0]"]
    assert "--user" in errors[0]["error"] and "several users" in errors[2]["error"]

    imported(export["results"], "--tenant", "acme", "--user", "bo")
    acme = memory.for_tenant("acme")
    assert [texts(acme, user) for user in (None, "bo", "7")] == [[], ["m0", "m1"], ["m2"]]


@only_sqlite
def test_bad_records_are_reported_by_position_and_the_others_go_in(memory):
    Path("afterword.toml").write_text('[specs.default.policy]\nnever = ["health"]')
    faults = [{"memory": ""}, {"created_at": "soon"}, {"metadata": [1]}, {"categories": [1]}, {"memory": "Has asthma"}]
    link = {"source": "ada_l", "relationship": "has", "target": "asthma", "user_id": "Ada L"}
    text = lines([7, *(TEA | fault for fault in faults), link, TEA | {"expiration_date": "2024-08-01"}])
    result = imported(f'{text}{{"memory": \n{lines([CAT])}'.encode(), status=2)
    assert [error["place"] for error in result.pop("errors")] == [f"mem0.json, line {n}" for n in [*range(1, 8), 9]]
    assert (result, texts(memory)) == ({"memories": 1, "expired": 1, "bad": 8}, ["Has a cat"])


@only_sqlite
def test_other_files_get_one_message_and_a_lone_page_a_notice(database):
    for text in (json.dumps(turn("Hi") * 200), "role,text\nuser,Hi", ""):
        Path("other").write_text(text)
        (message,) = run("import", "other", status=2).splitlines()
        assert "afterword ingest" in message
    assert "cannot be read" in run("import", "absent", status=2)
    assert imported({"results": []}) == {}
    Path("page.json").write_text(json.dumps({"count": 250, "next": "?page=2", "results": [TEA]}))
    assert "1 of 250 memories" in run("import", "page.json")
