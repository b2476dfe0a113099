"""Producers that have only Redis."""

import asyncio
import json
import pickle
import secrets
import time
from pathlib import Path

import arq
import pytest
from arq.connections import RedisSettings

from afterword import Memory
from afterword.store import rejects
from afterword_worker import Worker
from tests.conftest import only_postgresql
from tests.support.chat import contents, sql, turn
from tests.support.servers import wait_for

JOB = {"messages": turn("Hi"), "user_id": "ada", "session_id": "s1"}


def produce(server, *jobs, function="enqueue", serializer=json.dumps):
    async def send():
        settings = RedisSettings.from_dsn(server.url)
        pool = await arq.create_pool(settings, job_serializer=serializer, default_queue_name="afterword:queue")
        for job in jobs:
            await pool.enqueue_job(function, **job)
            await asyncio.sleep(0.002)
        await pool.aclose()

    asyncio.run(send())


def drained(server):
    return wait_for(lambda: not server.client().zcard("afterword:queue") and not server.client().keys("arq:*"))


def test_a_plain_arq_job_is_stored_as_enqueue_would_store_it(redis_server, app):
    job = JOB | {"tenant": "acme", "final": True, "agent_id": "bot", "metadata": {"run": 1}, "_job_id": "j1"}
    app.start()
    for _ in range(2):  # delivered twice
        produce(redis_server, job)
        drained(redis_server)

    acme = app.memory.for_tenant("acme")
    assert wait_for(lambda: acme.load("ada", "s1").summary)
    assert acme.load("ada", "s1").messages == turn("Hi")


def test_a_backlog_of_jobs_keeps_its_order_with_several_workers(redis_server, app):
    said = [f"m{number}" for number in range(250)]
    produce(redis_server, *(JOB | {"messages": {"role": "user", "content": text}} for text in said))

    with Worker(), Worker(), Worker():
        drained(redis_server)

    assert contents(app.memory.load("ada", "s1", max_tokens=None).messages) == said


def test_burst_takes_the_jobs_that_wait_in_redis(redis_server, app):
    produce(redis_server, JOB)
    Worker().run(burst=True)
    assert app.memory.load("ada", "s1").summary == "They talked."


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("unpickled").absolute(),)


def test_malformed_jobs_are_listed_as_failed_and_block_nothing(redis_server, app):
    produce(redis_server, JOB | {"metadata": Touch()}, serializer=pickle.dumps)
    produce(redis_server, JOB, function="remember")
    produce(redis_server, {"user_id": "ada"}, JOB | {"sesion": 1}, JOB | {"messages": [{"role": "robot"}]})
    produce(redis_server, JOB | {"_job_id": "gone"}, JOB | {"spec": "later"}, JOB | {"session_id": "good"})
    produce(redis_server, JOB | {"_job_id": "hash"}, {"_job_id": secrets.token_hex(3000)})
    redis_server.client().delete("arq:job:gone", "arq:job:hash")
    redis_server.client().hset("arq:job:hash", "f", "enqueue")

    app.start()
    drained(redis_server)

    state = app.memory.status()
    assert (state.failed, state.pending) == (9, 2)
    errors = "\n".join(failure["error"] for failure in state.failures)
    for cause in ("not JSON", "'remember'", "no messages", "'sesion'", "'robot'", "expired", "unknown spec 'later'"):
        assert cause in errors
    assert not Path("unpickled").exists()

    app.start("[specs.later]")
    assert (app.memory.retry(), app.memory.status().failed) == (2, 8)


def push(server, job_id, score, said, **head):
    job = json.dumps({"f": "enqueue", "k": JOB | {"messages": turn(said)}} | head)
    server.client().pipeline().set(f"arq:job:{job_id}", job).zadd("afterword:queue", {job_id: score}).execute()


def test_a_job_without_a_time_is_dated_by_its_score_against_an_erasure(redis_server, app):
    before = time.time() * 1000 - 1000
    app.memory.erase("ada")
    push(redis_server, "old", before, "erased")
    push(redis_server, "unreadable", before, "erased too", et=10**400)
    push(redis_server, "undated", 0, "new")

    app.start()
    drained(redis_server)

    assert (app.memory.load("ada", "s1").messages, app.memory.status().failed) == (turn("new"), 0)


@pytest.mark.parametrize("erased_after", ["listed", "kept_at"])
@only_postgresql
def test_a_retry_that_meets_an_erasure_brings_nothing_back(redis_server, app, monkeypatch, erased_after):
    def read_and_erase(*arguments):
        found = read(*arguments)
        app.memory.erase("ada")
        return found

    produce(redis_server, JOB | {"spec": "later"})
    app.start()
    drained(redis_server)
    app.start("[specs.later]")
    read = getattr(rejects, erased_after)
    monkeypatch.setattr(rejects, erased_after, read_and_erase)

    assert app.memory.retry() == 0
    assert sql(app.database, "SELECT id FROM afterword_users") == []


@pytest.mark.usefixtures("provider")
def test_a_job_outlives_a_database_outage_and_its_own_expiry(redis_server, own_postgres):
    with Memory(own_postgres.url()) as memory, Worker(own_postgres.url()):
        own_postgres.stop()
        produce(redis_server, JOB | {"_job_id": "j1", "_expires": 30})
        wait_for(lambda: redis_server.client().ttl("arq:job:j1") == -1)
        own_postgres.start()

        drained(redis_server)
        assert memory.load("ada", "s1").messages == turn("Hi")
