"""Setting up the database, sharing it, and reading it without Python."""

import json
import os
import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from afterword import Memory, StoreVersionError
from afterword.config import load_settings
from afterword.store import migrate, migrations
from afterword.store.database import open_database
from afterword.store.tables import metadata
from tests.conftest import only_postgresql
from tests.support.chat import sql, turn


def test_the_migrations_build_the_tables_that_the_code_uses(database):
    store = open_database(load_settings())

    def same_type(context, found, declared, *_):
        return False if declared.name == "value" else None  # JSON, which SQLite is told to keep as text

    def differences(connection):
        options = {"version_table": migrate.VERSION_TABLE, "compare_type": same_type}
        options["include_name"] = lambda name, *_: (
            not (name or "").startswith(("afterword_terms", "afterword_signatures"))
        )
        return compare_metadata(MigrationContext.configure(connection, opts=options), metadata)

    partial_indexes = {("remove_index", "afterword_work_failed"), ("remove_index", "afterword_messages_kept")}
    assert {(kind, item.name) for kind, item in store.read(differences)} == partial_indexes
    scripts = ScriptDirectory(migrations.__path__[0])
    assert tuple(script.revision for script in scripts.walk_revisions())[::-1] == migrate.REVISIONS
    store.close()


def test_an_empty_database_sets_itself_up_when_several_processes_start_at_once(database):
    code = (
        "import sys, afterword, alembic.command; print(flush=True); sys.stdin.readline();"
        "afterword.Memory().enqueue({'role': 'user', 'content': sys.argv[1]}, 'ada', 's1')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, "-c", code, str(number)], **pipes) for number in range(5)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        os.write(process.stdin.fileno(), b"\n")

    assert [process.communicate(timeout=60)[1] for process in processes] == [b""] * 5
    assert sql(database, "SELECT count(*) FROM afterword_messages") == [(5,)]


def test_a_database_from_a_newer_release_is_refused(memory, database):
    memory.load("ada")
    sql(database, "UPDATE afterword_alembic_version SET version_num = '9999'")

    with Memory() as newcomer, pytest.raises(StoreVersionError, match=r"newer release.*upgrade the afterword package"):
        newcomer.enqueue(turn("Hi"), "ada", "s1")


def test_it_shares_a_database_with_an_application(database):
    sql(database, "CREATE TABLE alembic_version (version_num TEXT)")
    sql(database, "INSERT INTO alembic_version VALUES ('theirs')")
    sql(database, "CREATE TABLE users (id INTEGER)")

    with Memory(database.replace("postgresql://", "postgres://")) as memory:
        assert memory.enqueue(turn("Hi"), "ada", "s1").stored == 2

    assert sql(database, "SELECT * FROM alembic_version") == [("theirs",)]
    assert all(name.startswith("afterword_") for name in metadata.tables)


@only_postgresql
def test_a_postgresql_schema_can_be_named(app, monkeypatch):
    monkeypatch.setenv("AFTERWORD_DATABASE_SCHEMA", "Memory")

    assert app.start("").say("I'm Ada.", profile={"name": "Ada"}) == {"name": "Ada"}

    schemas = "SELECT DISTINCT table_schema FROM information_schema.tables WHERE table_name LIKE 'afterword%'"
    assert sql(app.database, schemas) == [("Memory",)]
    assert sql(app.database, 'SELECT profile FROM "Memory".afterword_current_profiles') == [({"name": "Ada"},)]
    assert app.memory.status().usage[0]["calls"] == 1


def test_the_views_give_current_profiles_and_summaries(app):
    app.say("I'm Ada.", summary="Hello.", options={"at": "2026-01-02T03:04:05Z"}, profile={"name": "Ada"})

    profiles = sql(app.database, "SELECT tenant, user_id, spec, CAST(profile AS TEXT) FROM afterword_current_profiles")
    summaries = sql(
        app.database,
        "SELECT tenant, user_id, session_id, spec, summary FROM afterword_current_summaries "
        "WHERE last_message_at = '2026-01-02T03:04:05Z' AND updated_at > last_message_at",
    )

    assert [(*row[:3], json.loads(row[3])) for row in profiles] == [("default", "ada", "default", {"name": "Ada"})]
    assert summaries == [("default", "ada", "s1", "default", "Hello.")]


def test_a_client_survives_a_fork(database):
    code = """
import os, afterword
memory = afterword.Memory()
def send(who):
    for number in range(30):
        memory.enqueue({"role": "user", "content": str(number)}, who, "s1")
send("before")
child = os.fork()
send(f"after {bool(child)}")
os._exit(os.waitstatus_to_exitcode(os.wait()[1]) if child else 0)
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
    assert sql(database, "SELECT count(*) FROM afterword_messages") == [(90,)]
