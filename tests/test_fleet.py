"""Many workers on one store: order, fairness, fencing, takeover and shutdown."""

import signal
import threading
import time
from contextlib import ExitStack

import pytest

from afterword import Memory
from afterword.config import load_settings
from afterword.store import batches, leases, specs
from afterword.store.database import open_database
from afterword_worker import Worker
from tests.conftest import only_postgresql, started
from tests.support import servers
from tests.support.chat import sql, turn, user
from tests.support.processes import WorkerProcess
from tests.support.provider import Error, reply
from tests.support.servers import wait_for


def learns_what_was_said(call):
    return reply(profile={"interests": call.said})


class Hold:
    """A script that keeps calls waiting until it is opened."""

    def __init__(self, then=learns_what_was_said):
        self.reached, self.open, self.then = threading.Event(), threading.Event(), then

    def __call__(self, call):
        self.reached.set()
        self.open.wait(60)
        return self.then(call)


def applied(database):
    return sql(database, "SELECT count(*) FROM afterword_changes WHERE dropped IS NULL")[0][0]


def test_the_same_job_reaching_two_workers_is_applied_once(redis_server, app):
    app.provider.script = hold = Hold()
    with Worker(), Worker():
        app.memory.enqueue(turn("chess"), "ada", "s1", final=True)
        for _ in range(10):
            app.memory.flush("ada", timeout=0)
        wait_for(lambda: hold.reached.is_set() and not redis_server.client().zcard("afterword:queue"))
        hold.open.set()
        app.memory.flush("ada")

    assert (len(app.provider.calls), applied(app.database)) == (1, 1)


def test_eight_sessions_and_an_edit_at_the_same_moment_all_survive(app):
    hobbies = ["chess", "golf", "rowing", "judo", "baking", "opera", "surfing", "bonsai"]
    app.provider.script = hold = Hold()
    with Worker(), Worker(), Worker():
        for hobby in hobbies:
            app.memory.enqueue(turn(hobby), "ada", hobby, final=True)
        assert hold.reached.wait(20)
        app.memory.set("ada", "name", "Ada")
        hold.open.set()
        app.memory.flush("ada")

    profile = app.memory.load("ada").profile
    assert (profile["name"], sorted(profile["interests"])) == ("Ada", sorted(hobbies))
    assert app.provider.most_in_flight == 1


def test_turns_during_a_run_after_one_and_after_a_failed_one_are_digested(redis_server, app, impatient):
    app.provider.script = learns_what_was_said
    app.provider.replies.append(hold := Hold())
    app.start().memory.enqueue(turn("first"), "ada", "s1", final=True)
    assert hold.reached.wait(20)
    app.memory.enqueue(turn("during"), "ada", "s1", final=True)
    hold.open.set()
    wait_for(lambda: not app.memory.status().pending)
    app.provider.replies.append(Error(500))
    app.memory.enqueue(turn("after"), "ada", "s1", final=True)
    wait_for(lambda: not app.provider.replies)
    app.memory.enqueue(turn("failed"), "ada", "s1", final=True)

    wait_for(lambda: not app.memory.status().pending)
    assert app.memory.load("ada").profile == {"interests": ["first", "during", "after", "failed"]}
    assert applied(app.database) == 4


def test_hundreds_of_calls_are_in_flight_on_a_small_pool(app):
    app.provider.script = hold = Hold()
    for number in range(200):
        app.memory.enqueue(user("chess"), f"u{number}", "s1", final=True)

    app.start(pool_size=2)
    wait_for(lambda: app.provider.in_flight == 200, 60)
    if app.database.startswith("postgresql"):
        mine = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name > ''"
        assert sql(app.database, mine)[0][0] <= 2 + 1  # the worker's pool, and the client's one connection
    hold.open.set()

    app.memory.flush()
    assert applied(app.database) == 200


def test_live_work_goes_first_and_tenants_take_turns(app):
    for number in range(6):
        app.memory.for_tenant("a").enqueue(user("import"), f"i{number}", "s1", final=True, bulk=True)
        app.memory.for_tenant("b").enqueue(user("big"), f"u{number}", "s1", final=True)
    for number in range(2):
        app.memory.for_tenant("c").enqueue(user("small"), f"u{number}", "s1", final=True)

    Worker(concurrency=1).run(burst=True)

    order = [call.said[0] for call in app.provider.calls]
    assert order == ["big", "small"] * 2 + ["big"] * 4 + ["import"] * 6


def test_a_commit_under_a_lost_lease_writes_nothing(app):
    app.start().stop()
    app.memory.enqueue(turn("chess"), "ada", "s1", final=True)
    store = open_database(load_settings())
    spec = store.read(specs.published)["default"]
    stale = store.write(leases.claim, ["default"], "", -1)
    backlog = store.read(batches.read, stale, spec, 1000)
    assert store.write(leases.claim, ["default"], "", 30)
    assert store.write(leases.claim, ["default"], "", 30) is None

    with pytest.raises(leases.LeaseLost):
        store.write(
            batches.commit, stale, spec, spec.schema, backlog, batches.Outcome(backlog.rows, summary="Stale."), None
        )
    store.close()

    context = app.memory.load("ada", "s1")
    assert (context.pending, context.summary) == (2, None)


def test_a_lease_is_renewed_during_a_long_call(app):
    app.provider.script = lambda call: time.sleep(9) or reply()
    with Worker(lease_seconds=5), Worker(lease_seconds=5):
        app.memory.enqueue(turn("Hi"), "ada", "s1")
        app.memory.flush("ada")
    assert len(app.provider.calls) == 1


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_frozen_workers_user_is_taken_over(app, blow):
    app.provider.replies.append(hold := Hold(lambda call: reply("From the first.", profile={"name": "chess"})))
    app.provider.script = learns_what_was_said
    with WorkerProcess(lease_seconds=2) as first:
        app.memory.enqueue(turn("chess"), "ada", "s1", final=True)
        assert hold.reached.wait(60), first.log
        first.send_signal(blow)
        if blow == signal.SIGSTOP and app.database.startswith("sqlite"):
            # Frozen inside a write, it would hold SQLite's one lock. Freeze it between two.
            while not is_unlocked(app.database):
                first.send_signal(signal.SIGCONT)
                time.sleep(0.05)
                first.send_signal(blow)
        app.start().memory.flush("ada", timeout=30)
        hold.open.set()
        if blow == signal.SIGSTOP:
            first.send_signal(signal.SIGCONT)
            wait_for(lambda: "lease lost" in first.log)

    context = app.memory.load("ada", "s1")
    assert (context.profile, context.summary, applied(app.database)) == ({"interests": ["chess"]}, "They talked.", 1)


def is_unlocked(url):
    try:
        sql(f"{url}?timeout=0.2", "DELETE FROM afterword_calls")
    except Exception:
        return False
    return True


@only_postgresql
def test_sigterm_finishes_the_calls_in_flight_and_takes_no_more(app):
    app.provider.script = hold = Hold()
    with WorkerProcess() as worker:
        app.memory.enqueue(turn("chess"), "ada", "s1", final=True)
        assert hold.reached.wait(60), worker.log
        worker.terminate()
        wait_for(lambda: "draining" in worker.log)
        app.memory.enqueue(turn("golf"), "bo", "s1", final=True)
        hold.open.set()
        assert worker.wait(25) == 0

    state = app.memory.status()
    assert (app.memory.load("ada").profile, state.pending, state.workers) == ({"interests": ["chess"]}, 2, [])


def test_a_call_that_outlasts_the_drain_is_pending_again_at_once(app, monkeypatch):
    monkeypatch.setattr("afterword_worker.engine.DRAIN_SECONDS", 0.2)
    app.provider.replies.append(hold := Hold())
    app.start(lease_seconds=600).memory.enqueue(turn("chess"), "ada", "s1", final=True)
    assert hold.reached.wait(20)

    app.start().memory.flush("ada", timeout=20)

    hold.open.set()
    assert app.memory.load("ada", "s1").summary == "They talked."


def test_it_works_behind_pgbouncers_transaction_pooling(postgres, provider, monkeypatch):
    provider.script = learns_what_was_said
    with started(servers.PgBouncer, postgres) as bouncer, ExitStack() as stack:
        monkeypatch.setenv("AFTERWORD_DATABASE_URL", bouncer.new_database())
        monkeypatch.setenv("AFTERWORD_DATABASE_SCHEMA", "memory")
        memory = stack.enter_context(Memory())
        for _ in range(2):
            stack.enter_context(Worker(quiet_seconds=0))
        for number in range(60):
            memory.enqueue(turn(f"hobby{number}"), f"u{number % 6}", "s1")
        memory.flush()

        assert [len(memory.load(f"u{number}").profile["interests"]) for number in range(6)] == [10] * 6
        assert not any(worker["outages"] for worker in memory.status().workers)
