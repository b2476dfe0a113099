"""Export and import."""

import hashlib
import io
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from afterword import InvalidInput, Memory
from afterword.store import transfer
from afterword.store.tables import metadata
from afterword_worker import Worker
from tests.conftest import only_sqlite
from tests.support.chat import everything_stored, tool_use, turn, user
from tests.support.provider import reply

FIRST = [user("I'm Zoë, in Oslo.\u2028", id="m1"), *tool_use("c", "result")]


@pytest.fixture
def filled(app):
    options = {"at": "2020-01-01T09:00:00+09:00", "metadata": {"run": 1.5}, "agent_id": "bot"}
    app.say(FIRST, options=options, profile={"name": "Zoë", "location": "Oslo", "diet": "invented"})
    app.say([user("I moved to Quito.", id="m2")], profile={"location": "Quito"})
    app.say("I'm Bo.", who="bo", profile={"name": "Bo"})
    app.stop()
    app.memory.forget("ada", "location", "Quito")
    app.memory.set("ada", "interests", ["chess"], pin=True, by="ann")
    app.memory.enqueue(turn("I'm a nurse."), "ada", "s2")
    app.memory.for_tenant("acme").enqueue(turn("Elsewhere."), "ada", "s1")
    app.memory.erase("cy")
    return app.memory


def records(memory, **options):
    """An export without the ids that only its own database knows."""
    memory.export(to=(text := io.StringIO()), all_tenants=True, **options)
    rows = map(json.loads, text.getvalue().split("\n")[1:-2])
    return [
        {key: value for key, value in row.items() if key not in ("id", "owner", "session", "message")} for row in rows
    ]


def test_a_round_trip_loses_nothing_and_moves_between_databases(
    filled, database, postgres, provider, tmp_path, monkeypatch
):
    monkeypatch.setattr(transfer, "_USERS", 2)
    other = postgres.new_database() if database.startswith("sqlite") else f"sqlite:///{tmp_path}/other.db"
    filled.export(to="all.jsonl", all_tenants=True)

    with Memory(other) as moved:
        moved.for_tenant("shifts-the-ids").enqueue(turn("x"), "x", "x")
        moved.for_tenant("shifts-the-ids").erase_tenant()
        assert moved.import_file("all.jsonl", all_tenants=True)["user"] == 3

        kept = [row for row in records(moved) if row["type"] != "erasure" or row in records(filled)]
        assert kept == records(filled)
        for view in (
            lambda m: m.load("ada", "s1", include_tools=True),
            lambda m: m.history("ada"),
            lambda m: m.explain("ada"),
        ):
            assert view(moved) == view(filled)
        assert moved.enqueue([*FIRST, user("I moved to Quito.", id="m2")], "ada", "s1").stored == 0
        provider.script = lambda call: reply(profile={"occupation": "nurse"})
        Worker(other).run(burst=True)
        moved.forget("ada", message_id="m1")
        assert moved.load("ada").profile == {"occupation": "nurse", "interests": ["chess"]}


def test_every_table_is_exported_or_can_be_made_again():
    exported = {table.name for table in [*transfer.OWNED.values(), *transfer.SHARED.values()]}
    others = {"users", "profiles", "queue", "workers", "calls", "entries", "state", "keys", "samples"}
    assert set(metadata.tables) - exported == {f"afterword_{name}" for name in others}


def test_one_user_is_exported_alone_and_imported_into_another_tenant(filled):
    filled.export("ada", to="ada.jsonl")
    text = Path("ada.jsonl").read_text()
    assert not any(word in text for word in ("I'm Bo", "Elsewhere", "Quito"))
    Path("ada.jsonl").write_bytes(text.replace("\n", "\r\n\r\n").encode("utf-8-sig"))

    filled.for_tenant("copy").import_file("ada.jsonl")

    assert filled.for_tenant("copy").load("ada", "s1") == filled.load("ada", "s1")
    with pytest.raises(InvalidInput, match="nothing is stored for the user 'nobody'"):
        filled.export("nobody", to="ada.jsonl")
    assert Path("ada.jsonl").read_bytes().endswith(b"\r\n")


def resealed(lines):
    return [
        *lines[:-1],
        json.dumps({"type": "end", "sha256": hashlib.sha256("".join(lines[1:-1]).encode()).hexdigest()}),
    ]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: lines[:-3], "is cut short"),
        (lambda lines: [*lines[:-1], lines[-1][:20]], "is cut short"),
        (lambda lines: lines[:4] + lines[5:], "checksum does not match"),
        (lambda lines: [line.replace("Oslo", "Osl0") for line in lines], "checksum does not match"),
        (lambda lines: [lines[0].replace("1", "2"), *lines[1:]], "version 2, and this release reads 1"),
        (lambda lines: lines[1:], "not an export of Afterword"),
        (lambda lines: [], "not an export of Afterword"),
        (lambda lines: resealed([*lines[:-1], '{"type":"message","owner":99}', ""]), "not a valid record"),
    ],
)
def test_a_damaged_file_is_refused_and_changes_nothing(filled, database, damage, message):
    filled.export("ada", to="ada.jsonl")
    Path("ada.jsonl").write_text("\n".join(damage(Path("ada.jsonl").read_text().split("\n")[:-1])))
    before = everything_stored(database)

    with pytest.raises(InvalidInput, match=message):
        filled.for_tenant("copy").import_file("ada.jsonl")

    assert everything_stored(database) == before


@only_sqlite
def test_an_import_does_not_overwrite_a_user(filled, database):
    filled.export(to="all.jsonl")
    filled.erase("ada")
    before = everything_stored(database)

    with pytest.raises(InvalidInput, match="the user 'bo' of the tenant 'default' is here already"):
        filled.import_file("all.jsonl")

    assert everything_stored(database) == before


@only_sqlite
def test_an_export_goes_through_a_link_or_into_a_pipe_and_replaces_neither(filled):
    Path("link").symlink_to("real")
    os.mkfifo("pipe")

    filled.export("bo", to="link")
    with ThreadPoolExecutor() as threads:
        piped = threads.submit(Path("pipe").read_text)
        filled.export("bo", to="pipe")

    assert piped.result() == Path("real").read_text() != ""
    assert Path("link").is_symlink()
    assert Path("pipe").is_fifo()
