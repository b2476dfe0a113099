"""Redis and SQL going away, as the agent and the worker see it."""

import asyncio
import os
import signal
from pathlib import Path

import pytest
import redis
import trustme

from afterword import AsyncMemory, InvalidInput, Memory, StoreUnavailable, UserProfile
from afterword_worker import Worker
from tests.conftest import only_sqlite, started
from tests.support import servers
from tests.support.chat import sql, turn
from tests.support.provider import reply
from tests.support.servers import free_port, wait_for
from tests.test_fleet import Hold


def outages(memory):
    return memory.status().workers[0]["outages"]


def test_redis_restarts_empty_with_turns_pending(redis_server, app):
    app.start(quiet_seconds=1)
    app.memory.enqueue(turn("before"), "ada", "s1")
    redis_server.stop()
    assert app.memory.enqueue(turn("during"), "bo", "s1").stored == 2

    wait_for(lambda: not app.memory.status().pending and "redis" in outages(app.memory))
    redis_server.start()
    wait_for(lambda: not outages(app.memory))
    with Memory() as memory:
        memory.enqueue(turn("after"), "cy", "s1")

    wait_for(lambda: not app.memory.status().pending and not redis_server.client().zcard("afterword:queue"))
    assert sorted(call.said for call in app.provider.calls) == [["after"], ["before"], ["during"]]


@only_sqlite
def test_a_silent_redis_delays_one_enqueue_and_not_each(redis_server, memory, caplog):
    redis_server.process.send_signal(signal.SIGSTOP)

    assert all(memory.enqueue(turn(f"m{number}"), "ada", "s1") for number in range(20))
    assert caplog.text.count("Redis did not answer") == 1


@only_sqlite
def test_rediss_checks_the_host_name_and_honours_the_urls_options(app, tmp_path):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(cert := tmp_path / "server.pem")
    tls = ["--tls-port", str(port), "--tls-cert-file", cert, "--tls-key-file", cert, "--tls-auth-clients", "no"]

    def connects(host, options):
        url = f"rediss://:p%40ss@{host}:{port}/0?{options}"
        keys = redis.Redis("127.0.0.1", port=server.port, password="p@ss")
        keys.flushall()
        with Memory(redis_url=url) as memory:
            memory.enqueue(turn("Hi"), "ada", "s1")
            by_client = bool(keys.zcard("afterword:queue"))
            with Worker(redis_url=url):
                wait_for(lambda: keys.exists("afterword:queue:health-check") or outages(memory))
                assert by_client == (not outages(memory))
        return by_client

    with started(servers.Redis, *tls, "--requirepass", "p@ss") as server:
        assert connects("localhost", f"ssl_ca_certs={ca}")
        assert not connects("127.0.0.1", f"ssl_ca_certs={ca}")
        assert not connects("localhost", "")
        assert connects("127.0.0.1", f"ssl_ca_certs={ca}&ssl_check_hostname=false")
        assert connects("127.0.0.1", "ssl_cert_reqs=none")


def test_a_stopped_database_raises_a_typed_error_and_a_restart_goes_unnoticed(own_postgres):
    with Memory(own_postgres.url().replace("afterword@", "afterword:hunter2@")) as memory:
        memory.enqueue(turn("one"), "ada", "s1")
        own_postgres.stop()
        own_postgres.start()
        assert memory.enqueue(turn("two"), "ada", "s1").stored == 2

        own_postgres.stop()
        for call in (lambda: memory.enqueue(turn("three"), "ada", "s1"), lambda: memory.load("ada"), memory.flush):
            with pytest.raises(StoreUnavailable, match=r"PostgreSQL at 127\.0\.0\.1") as caught:
                call()
            assert "hunter2" not in str(caught.value)


def test_a_silent_database_times_out(own_postgres):
    Path("afterword.toml").write_text("database_timeout_seconds = 2")
    with Memory(own_postgres.url()) as memory:
        memory.load("ada")
        ((backend,),) = sql(own_postgres.url(), "SELECT pid FROM pg_stat_activity WHERE application_name = 'afterword'")
        os.kill(backend, signal.SIGSTOP)
        try:
            with pytest.raises(StoreUnavailable, match="no answer within 2 s"):
                memory.enqueue(turn("Hi"), "ada", "s1")
        finally:
            os.kill(backend, signal.SIGCONT)
        assert memory.enqueue(turn("Hi"), "ada", "s1").stored == 2


def test_a_reply_outwaits_a_database_outage(own_postgres, provider):
    provider.script = hold = Hold(lambda call: reply())
    with Memory(own_postgres.url()) as memory, Worker(own_postgres.url()):
        memory.enqueue(turn("Hi"), "ada", "s1", final=True)
        assert hold.reached.wait(20)
        own_postgres.stop()
        hold.open.set()
        wait_for(lambda: not provider.in_flight)
        own_postgres.start()

        memory.flush("ada")
        assert (memory.load("ada", "s1").summary, len(provider.calls)) == ("They talked.", 1)


@pytest.mark.parametrize("missing", ["server", "database", "folder"])
def test_best_effort_never_raises_for_an_outage(request, missing):
    url = {"server": f"postgresql://x@127.0.0.1:{free_port()}/x", "folder": "sqlite:///no/such/folder/x.db"}.get(
        missing
    )
    url = url or request.getfixturevalue("postgres").url("absent")

    with Memory(url, schema=UserProfile, best_effort=True) as memory:
        context = memory.load("ada", "s1")
        assert not memory.enqueue(turn("Hi"), "ada", "s1")
        assert not memory.flush("ada")
        assert (context.degraded, context.profile, context.text) == (True, UserProfile(), "")
        with pytest.raises(InvalidInput):
            memory.enqueue(turn("Hi"), "", "s1")
    assert asyncio.run(AsyncMemory(url, best_effort=True).flush("ada")) is False
